import numpy as np
import pytest
from paths import random_task

import pdo_fit as pf


def sizes(task, **values):
    return [len(level) for level in pf.solve(task, **values)._graph.levels]


def test_equal_beliefs_merge():
    assert sizes(pf.tasks.tmaze()) == [1, 3]


def test_beliefs_near_certainty_stay_apart():
    # After t moves the cues' lead runs from -t to t, and either arm may have settled the side.
    assert sizes(pf.tasks.tmaze(horizon=20), cue_validity=0.8) == [1] + [2 * t + 3 for t in range(1, 20)]


def test_a_long_trial_is_worth_what_a_recursion_on_the_lead_says():
    beta, horizon = 0.9, 12

    def worth(left, moves, memo={}):  # noqa: B006
        if moves == 0:
            return 0.0
        if (key := (round(np.arctanh(np.clip(2 * left - 1, -1 + 1e-15, 1 - 1e-15)), 4), moves)) not in memo:
            says_left = 0.8 * left + 0.2 * (1 - left)
            settled = worth(1.0, moves - 1)
            cue = says_left * worth(0.8 * left / says_left, moves - 1)
            cue += (1 - says_left) * worth(0.2 * left / (1 - says_left), moves - 1)
            q = [
                worth(left, moves - 1),
                beta * (5 * left - 4) + settled,
                beta * (1 - 5 * left) + settled,
                cue - beta * 0.3,
            ]
            memo[key] = np.log(np.mean(np.exp(q)))
        return memo[key]

    policy = pf.solve(pf.tasks.tmaze(horizon=horizon), beta=beta, cue_validity=0.8, cue_cost=0.3)
    assert policy.value == pytest.approx(worth(0.5, horizon) / beta, abs=1e-8)


@pytest.mark.slow
def test_a_graph_past_the_limit_is_refused():
    with pytest.raises(pf.InputError, match="1,000,000 decision nodes"):
        pf.solve(random_task(0, horizon=60, history_utility=False))
