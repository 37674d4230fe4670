"""The population's density is SciPy's, and is that of the draws that are made from it."""

import numpy as np
import pytest
from bandit import setup_of, study
from scipy import stats

import pdo_fit as pf
from pdo_fit.model import population
from pdo_fit.model.hierarchy import prior_draws
from pdo_fit.model.regression import Block


def test_the_participants_density_is_scipys_and_fits_the_draws():
    free = dict.fromkeys(["beta", "habit_ask", "habit_risky"], pf.Free())
    regression = setup_of(study(), free, correlate=["beta", "habit_risky"]).regression
    draws = prior_draws(regression, np.random.default_rng(0), 2_000)
    participants, effects = population.of_draws(regression, draws), draws.individual.swapaxes(0, 1)
    found = participants.log_density(effects)
    correlations, (one, other) = np.eye(3), np.ravel(regression.blocks[0].members)
    for i in range(3):
        correlations[one, other] = correlations[other, one] = draws.correlations[i, 0]
        normal = stats.multivariate_normal(cov=correlations * np.outer(draws.sds[i], draws.sds[i]))
        np.testing.assert_allclose(found[i], normal.logpdf(draws.individual[i].T))
    squared_distances = 2 * (participants.log_density(0 * effects) - found)
    assert stats.kstest(squared_distances.ravel(), stats.chi2(3).cdf).pvalue > 1e-3


def test_a_groupings_density_is_scipys():
    effects, sds = np.random.default_rng(0).normal(size=7), np.array([0.5, 0.5, 2.0, 2.0, 3.0, 3.0])
    correlations = np.array([[1, 0.6], [0.6, 1]])
    blocks, factors = [Block("litter", ((1, 2), (5, 6)))], [np.linalg.cholesky(correlations)]
    pairs = stats.multivariate_normal(cov=correlations * np.outer([0.5, 3], [0.5, 3]))
    expected = pairs.logpdf(effects[[[1, 5], [2, 6]],]).sum() + stats.norm.logpdf(effects[3:5], 0, 2).sum()
    assert population.log_density_of_groupings(blocks, factors, effects, sds) == pytest.approx(expected)
