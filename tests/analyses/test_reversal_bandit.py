"""The analysis of the reversal bandit."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pdo_fit as pf

pytestmark = pytest.mark.slow


def test_the_authors_learner_is_dual_rate_in_other_coordinates(analysis, shared):
    script = analysis("reversal_bandit")
    trials, z = script.first_people(shared / "data/zorowitz2023_reversal", 2), {"z1": 0.6, "z2": 0.3, "z3": -0.4}
    values = dict(
        zip(["beta", "rate_positive", "rate_negative"], map(float, script.natural(**z).values()), strict=True)
    )
    assert values == pytest.approx({"beta": 6, "rate_positive": 0.4602, "rate_negative": 0.7580}, abs=2e-4)
    expected = pf.Model(script.TASK, "dual_rate").log_likelihood(trials, initial_value=0.5, **values)
    np.testing.assert_allclose(script.AUTHORS.log_likelihood(trials, **z), expected)


def test_a_gap_is_counted_in_both_errors_and_the_rounding(analysis):
    draws = np.random.default_rng(0).normal(1.3, 1e-6, (2, 50, 1))
    posterior = xr.Dataset(
        dict.fromkeys(["z1", "z2", "z3"], (("chain", "draw", "participant"), draws)), {"participant": ["a"]}
    )
    theirs = {"mean": 12.0, "sd": 4.0, "ess": 96.0}
    published = pd.DataFrame({f"{name}_{key}": [theirs[key]] for name in ("beta", "eta_p", "eta_n") for key in theirs})
    fit = SimpleNamespace(idata=SimpleNamespace(posterior=posterior))
    table = analysis("reversal_bandit").beside_the_authors(fit, published.assign(participant="a"))
    assert table["z"][0] == pytest.approx(1 / np.sqrt(16 / 96 + 1 / 12), rel=1e-4)
