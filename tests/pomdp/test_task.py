import jax
import numpy as np
import pytest

import pdo_fit as pf

ARRAYS = {
    "initial": [0.5, 0.5],
    "transition": [np.eye(2)] * 2,
    "observation": [np.eye(2)] * 2,
    "utility": [[[0, 1]], [[2, 0]]],
}


def task(**changes):
    return pf.Task(**{"actions": ["a", "b"], "observations": ["x", "y"], "horizon": 1, **ARRAYS, **changes})


def test_one_move_is_a_softmax():
    policy = pf.solve(pf.Task.from_arrays(*ARRAYS.values(), 1), beta=3, habit_a1=-0.5)
    assert policy.probabilities([])["a1"] == pytest.approx(1 / (1 + np.exp(-(3 * 0.5 - 0.5))))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"initial": [0.5, 0.6]}, "add up to 1"),
        ({"transition": np.eye(2)}, r"\[action, state, state\]"),
        ({"utility": [1, 2]}, "utility must have the axes"),
        ({"utility": [[[np.inf, 0]]]}, "finite"),
        ({"horizon": 0}, "horizon"),
        ({"actions": ["a", "A"]}, "differ"),
        ({"utility": lambda prise: [[[0, prise]]], "conditions": {"prize": pf.Condition(1)}}, "Did you mean 'prize'"),
        ({"parameters": {"gain": 1.0}}, "Parameter"),
        ({"parameters": {"beta": pf.Parameter(1.0)}}, "already has a parameter"),
        ({"available": lambda: []}, "offers no action"),
        ({"available": lambda on: ["a"] if on else ["b"], "conditions": {"on": pf.Condition(1, "binary")}}, "dict"),
    ],
)
def test_a_faulty_task_is_explained(changes, message):
    with pytest.raises(pf.InputError, match=message):
        pf.solve(task(**changes))


def test_numpy_on_a_parameter_is_explained():
    risky = task(utility=lambda gain: np.array([[[0, gain]]]), parameters={"gain": pf.Parameter(1.0)})
    with pytest.raises(pf.InputError, match=r"jax\.numpy"):
        jax.grad(lambda gain: pf.solve(risky, gain=gain).value)(1.0)


def test_values_outside_the_support_are_refused():
    with pytest.raises(pf.InputError, match=r"punishment_size .* negative"):
        pf.solve(pf.tasks.tmaze(), punishment_size=-4)


def test_the_animal_maze_has_its_closed_form():
    maze = pf.tasks.tmaze(terminal_arms=True, wait=False, revisit_cue=False, punishment_size=0)
    policy = pf.solve(maze, beta=2, cue_cost=0.1)
    cue, arm = np.exp(-0.2) * (np.exp(2) + 1) / 2, np.exp(1)
    assert policy.probabilities([]) == pytest.approx(
        dict(zip(maze.actions, np.array([0, arm, arm, cue]) / (cue + 2 * arm), strict=True))
    )
    assert policy.probabilities([("cue", "cue_left")])["cue"] == 0
    with pytest.raises(pf.InputError, match="over"):
        policy.probabilities([("left", "reward")])


def test_the_agent_believes_the_true_cue_validity_unless_told_otherwise():
    def first_move(**values):
        return pf.solve(pf.tasks.tmaze(), **values).probabilities([])

    assert first_move(cue_validity=0.7) == first_move(cue_validity=0.9, believed_cue_validity=0.7) != first_move()


def test_the_cue_bandit_has_its_closed_form():
    def worth(risky):
        return np.log((np.exp(0.5 * 6) + np.exp(0.5 * risky - 0.2)) / (1 + np.exp(-0.2)))

    values = {"beta": 0.5, "habit_ask": 0.3, "habit_risky": -0.2}
    odds = np.exp(0.3 - 0.5 + (worth(9.6) + worth(2.4)) / 2 - worth(6))
    assert pf.solve(pf.tasks.cue_bandit(), **values).probabilities([])["ask"] == pytest.approx(odds / (1 + odds))
    assert pf.solve(pf.tasks.cue_bandit(), can_ask=0, **values).probabilities([])["stay"] == 1
