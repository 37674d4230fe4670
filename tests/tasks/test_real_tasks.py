"""Whole public files, against the log-likelihoods of an independent implementation."""

import pandas as pd
import pytest

import pdo_fit as pf


@pytest.mark.parametrize(
    "name",
    [
        "space_adventure",
        pytest.param("information_sampling", marks=pytest.mark.slow),
        pytest.param("observe_or_bet", marks=pytest.mark.slow),
    ],
)
def test_the_log_likelihood_of_a_whole_file(shared, subtests, name):
    rows = pd.read_csv(shared / "reference/real_tasks.csv").query("task == @name")
    task = getattr(pf.tasks, name)()
    data = pf.read_choices(shared / rows["file"].iloc[0], task)
    assert len(rows) >= 4
    for row in rows.itertuples():
        with subtests.test(f"{row.agent} {row.settings}"):
            settings = {key: float(value) for key, value in (each.split("=") for each in row.settings.split())}
            found = pf.Model(task, row.agent).log_likelihood(data, **settings).sum()
            assert found == pytest.approx(row.loglik, rel=1e-9)
