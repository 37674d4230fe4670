"""A simulated study is read back in the order in which it was played."""

import numpy as np
import pandas as pd
import pytest
from bandit import TASK

import pdo_fit as pf
from pdo_fit.studies.sizes import resized

RESTARTING, RUNNING_ON, RUNNING_BACK = [1, 2, 3, 1, 2, 3], [1, 2, 3, 4, 5, 6], [4, 5, 6, 1, 2, 3]
TRUTH = pd.DataFrame({"participant": ["p1", "p2"], "beta": 1.0})


@pytest.mark.parametrize(
    ("listed", "numbers", "played"),
    [
        (["B", "A"], RESTARTING, ["A", "B"]),
        (["10", "2"], RESTARTING, ["2", "10"]),
        (["2024-02-01", "2024-01-31"], RESTARTING, ["2024-01-31", "2024-02-01"]),
        (["saline", "drug"], RESTARTING, ["saline", "drug"]),
        (["B", "A"], RUNNING_ON, ["B", "A"]),
        (["A", "B"], RUNNING_BACK, ["B", "A"]),
        (["B", "A"], None, ["B", "A"]),
    ],
)
def test_sessions_are_played_in_the_order_in_which_they_are_read(listed, numbers, played):
    design = pd.DataFrame({"session": np.repeat(listed, 3)})
    if numbers:
        design["trial"] = numbers
        assert set(resized(design, 2)["session"]) == {played[0]}
    simulated = pf.Model(TASK).simulate(design, truth=TRUTH, seed=1).choices
    assert list(simulated["session"]) == list(np.repeat(played, 3)) * 2
    read = pf.read_choices(simulated, TASK).table
    for name in ("participant", "session", "trial", "action_2"):
        assert list(read[name]) == list(simulated[name])
