"""Conditions that are arrays, and an `ends` that names a condition."""

import cloudpickle
import jax
import numpy as np
import pandas as pd
import pytest

import pdo_fit as pf


def _doors(**more):
    declared = {
        "horizon": 3,
        "conditions": {"prize": pf.Condition(0.0, required=True, shape=2), "turns": pf.Condition(3.0)},
        "utility": lambda prize: prize[:, None, None],
    }
    return pf.Task(
        actions=["left", "right"],
        observations=["heads", "tails"],
        initial=[1],
        transition=[[[1]]] * 2,
        observation=[[[0.5, 0.5]]] * 2,
        **declared | more,
    )


def _one_move(prize_1, prize_2):
    return np.logaddexp(prize_1, prize_2) - np.log(2)


def test_functions_receive_the_numbered_conditions_as_one_array():
    task = _doors()
    assert list(task.conditions) == ["prize_1", "prize_2", "turns"]
    for same in (task, cloudpickle.loads(cloudpickle.dumps(task))):
        assert pf.solve(same, prize_1=1, prize_2=3).value == pytest.approx(3 * _one_move(1, 3))
    assert jax.grad(lambda prize: pf.solve(task, prize_2=prize).value)(0.0) == pytest.approx(1.5)
    drawn = task.with_prior_policy(lambda prize: -prize)
    assert pf.solve(drawn, "habit", prize_1=np.log(3)).probabilities()["left"] == pytest.approx(0.25)


def test_two_axes():
    task = _doors(conditions={"pay": pf.Condition(0.0, shape=(2, 2))}, utility=lambda pay: pay[:, None])
    assert list(task.conditions) == ["pay_1_1", "pay_1_2", "pay_2_1", "pay_2_2"]
    assert pf.solve(task, pay_1_2=4, pay_2_2=2).value == pytest.approx(3 * _one_move(2, 1))


def test_an_array_is_read_from_columns_and_may_say_what_is_on_offer():
    task = _doors(available=lambda prize: {"left": prize[0] >= 0, "right": True}, horizon=1)
    table = pd.DataFrame(
        {"participant": 1, "prize_1": [1, -1], "prize_2": 2, "action_1": "right", "observation_1": "heads"}
    )
    np.testing.assert_allclose(pf.Model(task).log_likelihood(table), [2 - np.logaddexp(1, 2), 0])
    with pytest.raises(pf.InputError, match="prize_2"):
        pf.Model(task).log_likelihood(table.drop(columns="prize_2"))


def test_faulty_declarations():
    for shape in (0, 1.5, (2, -1), "2", 10**9):
        with pytest.raises(pf.InputError, match="shape"):
            pf.Condition(0.0, shape=shape)
    with pytest.raises(pf.InputError, match="prize_1"):
        _doors(conditions={"prize": pf.Condition(0.0, shape=2), "prize_1": pf.Condition(0.0)})
    with pytest.raises(pf.InputError, match="prize already has another meaning"):
        _doors(parameters={"prize": pf.Parameter(0.0)})


def test_a_trial_ends_where_its_condition_says():
    task = _doors(ends=lambda step, turns, observation: observation == "tails" or step >= turns)
    for turns, expected_moves in ((1, 1), (2, 1.5), (3, 1.75)):
        assert pf.solve(task, prize_1=2, turns=turns).value == pytest.approx(expected_moves * _one_move(2, 0))

    design = pd.DataFrame({"prize_1": 1, "prize_2": 0, "turns": [1, 2, 3], "repeats": 20})
    trials = pf.Model(task).simulate(design, participants=1, seed=1).choices
    assert (trials["action_2"].notna() == (trials["turns"] > 1) & (trials["observation_1"] == "heads")).all()
    with pytest.raises(pf.InputError, match="the trial has ended"):
        pf.read_choices(trials.assign(turns=1), task)


def test_an_if_on_a_condition_in_ends_is_explained():
    with pytest.raises(pf.InputError, match=r"(?s)`ends` failed.*many trials at once"):
        pf.solve(_doors(ends=lambda step, turns: bool(step >= turns)))
