"""A built-in task's options, through the decorator that registers it."""

import inspect
import json
from typing import Literal
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import pdo_fit as pf
from pdo_fit.pomdp.library import TASKS, built_in_task


@pytest.fixture
def wager():
    with patch.dict(TASKS):

        @built_in_task
        def wager(frame: "Literal['gain', 'loss']" = "gain", horizon: int = 1, doubled: bool = False) -> pf.Task:
            size = {"gain": 1, "loss": -1}[frame] * (2 if doubled else 1)
            return pf.Task(
                name="wager",
                actions=["pass", "bet"],
                observations=["done"],
                horizon=horizon,
                initial=[1],
                transition=np.ones((2, 1, 1)),
                observation=np.ones((2, 1, 1)),
                utility=lambda stake: [[[0]], [[size * stake]]],
                conditions={"stake": pf.Condition(1.0)},
            )

        yield wager


def test_options_and_conditions_reach_the_task(wager):
    assert pf.tasks.built_in("wager") is wager
    assert list(inspect.signature(wager).parameters) == ["frame", "horizon", "doubled", "conditions"]
    policy = pf.solve(wager("loss", doubled=True, stake=0.5))
    assert policy.probabilities()["bet"] == pytest.approx(1 / (1 + np.e))


def test_equal_options_give_one_task_and_can_be_stored(wager):
    task = wager(np.str_("loss"), np.int64(2), doubled=1)
    assert task is wager(frame="loss", horizon=2, doubled=True)
    assert task is not wager("gain", 2, True)
    stored = json.dumps(task.with_settings(stake=2).with_learning(habit=True).compiled.options)
    assert wager(**json.loads(stored)) is task


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame": "los"}, "Unknown frame 'los'. Did you mean 'loss'"),
        ({"frame": 3}, "Choose from: gain, loss"),
        ({"frame": ["gain"]}, "Unknown frame"),
        ({"doubled": "yes"}, "doubled must be true or false"),
        ({"horizon": [2]}, "horizon must be a whole number"),
        ({"horizon": 1.5}, "whole number"),
        ({"fram": "loss"}, "Unknown condition 'fram'"),
    ],
)
def test_a_faulty_option_is_explained(wager, options, message):
    with pytest.raises(pf.InputError, match=message):
        wager(**options)


def test_a_text_option_can_be_set_on_the_command_line(wager, command, tmp_path):
    file = tmp_path / "choices.csv"
    pd.DataFrame({"participant": ["a"], "trial": [1], "action_1": ["bet"], "observation_1": ["done"]}).to_csv(
        file, index=False
    )
    ran = command("loglik", file, "--task", "wager", "--set", "frame=loss", "--set", "beta=1")
    assert ran.status == 0, ran.err
    assert f"{-np.log(1 + np.e):.2f}" in ran.out
