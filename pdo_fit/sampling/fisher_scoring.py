"""A Gaussian approximation to the likelihood, found by Fisher scoring inside EM, and used to precondition NUTS."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.fisher import Information, by_effect
from pdo_fit.model.population import NormalPrior, normal_prior
from pdo_fit.model.priors import gaussian
from pdo_fit.model.regression import Draw, Regression, predict

_MOST_ROUNDS = 30
_SETTLED = 0.02  # the largest change, on the link scale, that ends the search
_AVERAGED = 40


class GaussianApproximation(NamedTuple):
    information: Information  # at `mode`
    mode: Draw
    sd_error: np.ndarray  # [sd]: roughly its posterior standard deviation


def approximation_at_mode(conditioned: ConditionedModel) -> GaussianApproximation:
    regression = conditioned.regression
    n_people = len(regression.participants)
    typical_sds, sd_widths = gaussian(regression.sds)
    prior, sds = normal_prior(regression, typical_sds), typical_sds
    group_level, individual = prior.group_level_mean, prior.individual_mean
    size = np.inf

    for round_ in range(_MOST_ROUNDS + 1):
        link_values = predict(regression.owners, regression.design, group_level, individual.T)
        information = by_effect(regression, *conditioned.likelihood.fisher(link_values))
        if size < _SETTLED or round_ == _MOST_ROUNDS:
            break
        prior = normal_prior(regression, sds)
        group_level_step, individual_step, group_level_variance, individual_variance = newton_step(
            information, prior, group_level, individual
        )
        # Steps are capped, and shrink, because the information of a near-perfect chooser vanishes where its score does
        # not.
        cap = 1 / (1 + round_ / 5)
        change = np.abs(predict(regression.owners, regression.design, group_level_step, individual_step.T)).max(axis=0)
        each_change = np.zeros(n_people)
        np.maximum.at(each_change, regression.design_rows["who"].to_numpy(), change)
        moved = np.abs(predict(regression.owners, regression.design, group_level_step, 0 * individual_step.T)).max()
        group_level = group_level + group_level_step * cap / max(moved, cap)
        individual = individual + individual_step * (cap / np.maximum(each_change, max(moved, cap)))[:, None]
        size = change.max()

        # MacKay's form of the EM update settles in a few rounds; half an effect's worth of prior keeps it off zero.
        squares = _by_sd(regression, group_level**2, individual**2)
        learnt = 1 - group_level_variance / prior.group_level_sd**2, 1 - individual_variance / prior.individual_sd**2
        sds = np.sqrt((squares + 0.5 * typical_sds**2) / (_by_sd(regression, *learnt) + 0.5))

    precision = 2 * _by_sd(regression, learnt[0] ** 2, learnt[1] ** 2) / sds**2 + 1 / sd_widths**2
    return GaussianApproximation(
        information, Draw(group_level, individual.T, sds, np.zeros(len(regression.pairs))), precision**-0.5
    )


def approximation_from_draws(conditioned: ConditionedModel, draws: Draw) -> GaussianApproximation:
    """Averaged over `[chain, draw]`. The mode of someone who never errs says nothing of the walls around it."""
    flat = draws.thinned(_AVERAGED)
    regression, count = conditioned.regression, len(flat.sds)
    points = (conditioned.likelihood.fisher(regression.link_values(flat.at(i))) for i in range(count))
    totals = reduce(lambda one, other: (one[0] + other[0], one[1] + other[1]), points)
    information = by_effect(regression, *(total / count for total in totals))
    centre = flat.mean(axis=0)
    return GaussianApproximation(information, centre, np.maximum(flat.sds.std(axis=0), 0.05 * centre.sds))


def _by_sd(regression: Regression, group_level: np.ndarray, individual: np.ndarray) -> np.ndarray:
    """Sum values of the effects, `[group_level]` and `[participant, individual]`, by their standard deviation."""
    which = np.concatenate([regression.group_level_sd_index, regression.individual_sd_index.ravel()])
    values = np.concatenate(
        [group_level[len(regression.coefficients) :], individual.T[: len(regression.individual_sd_index)].ravel()]
    )
    return np.bincount(which, values, len(regression.sds))


def newton_step(
    information: Information, prior: NormalPrior, group_level: np.ndarray, individual: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The Newton steps and posterior variances of the effects, from `group_level` and `individual`."""
    group_level, group_level_sd = group_level - prior.group_level_mean, prior.group_level_sd
    individual, individual_sd = individual - prior.individual_mean, prior.individual_sd
    within = np.linalg.inv(information.individual + np.eye(individual.shape[1]) / individual_sd[:, None] ** 2)
    pull = information.individual_score - individual / individual_sd**2
    carried = within @ information.cross
    absorbed = np.tensordot(information.cross, carried, ((0, 1), (0, 1)))
    covariance = np.linalg.inv(information.group_level + np.diag(group_level_sd**-2) - absorbed)
    group_level_pull = information.group_level_score - group_level / group_level_sd**2
    group_level_step = covariance @ (group_level_pull - np.tensordot(pull, carried))
    individual_step = np.einsum("pde,pe->pd", within, pull) - carried @ group_level_step
    individual_variance = np.einsum("pdd->pd", within) + ((carried @ covariance) * carried).sum(axis=2)
    return group_level_step, individual_step, np.diag(covariance), individual_variance
