"""Whole public files, against the log-likelihoods of an independent implementation."""

import numpy as np
import pandas as pd
import pytest

import pdo_fit as pf


@pytest.mark.parametrize(
    "name",
    [
        "space_adventure",
        "bandit",
        pytest.param("information_sampling", marks=pytest.mark.slow),
        pytest.param("observe_or_bet", marks=pytest.mark.slow),
    ],
)
def test_the_log_likelihood_of_a_whole_file(shared, subtests, name):
    rows = pd.read_csv(shared / "reference/real_tasks.csv").query("task == @name")
    assert len(rows) >= 2
    data = None
    for row in rows.itertuples():
        with subtests.test(f"{row.agent} {row.settings}"):
            settings = {key: float(value) for key, value in (each.split("=") for each in row.settings.split())}
            task = getattr(pf.tasks, name)(**({"arms": int(settings.pop("arms"))} if "arms" in settings else {}))
            data = data or pf.read_choices(shared / row.file, task)
            found = pf.Model(task, row.agent).log_likelihood(data, **settings).sum()
            assert found == pytest.approx(row.loglik, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "error_value"), [(6, 0.0), (26, 1.0)])
def test_working_memory_gives_collinss_log_likelihoods(shared, model, error_value):
    folder, task = shared / "data/collins2012_rlwm", pf.tasks.stimulus_response()
    data = pf.read_choices(pd.read_csv(folder / "choices.csv").query("rt > 0.15"), task)
    hers = pd.read_csv(folder / "published_fits.csv").query("model == @model").set_index("participant")
    names = {"alphaRL": "learning_rate", "stick": "perseveration", "rho": "reliance", "forget": "decay"}
    names |= {"epsilon": "lapse", "biasWM": "error_weight", "K": "capacity"}
    truth = hers[list(names)].rename(columns=names).reset_index()
    logs = pf.Model(task, "working_memory").log_likelihood(data, truth, error_value=error_value)
    ours = pd.Series(np.asarray(logs)).groupby(data.table["participant"]).sum()
    assert len(ours) == 79
    np.testing.assert_allclose(ours[hers.index], hers["log_likelihood"], rtol=0, atol=1e-6)
