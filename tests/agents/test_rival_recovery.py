import numpy as np
import pandas as pd
import pytest
from expected import OF_SMALL_STUDIES, warned
from paths import random_task

import pdo_fit as pf

BANDIT = pf.tasks.cue_bandit(), {"cue_cost": [0, 1, 3], "repeats": 150}
MAZE = (
    pf.tasks.tmaze(terminal_arms=True),  # without waiting, every first move would tell as much as any other
    {"cue_cost": [0, 0.5, 1], "punishment_size": [1, 0, 2], "repeats": 150},
)
RANDOM = random_task(1, 2, first_observation=True, history_utility=False), {"repeats": [450]}


@pytest.mark.slow
@warned(*OF_SMALL_STUDIES)
@pytest.mark.filterwarnings("ignore:This is an approximate fit")
@pytest.mark.parametrize(
    ("agent", "study", "fixed", "varied", "shared"),
    [
        ("expected_value", RANDOM, {"habit_a1": 0, "habit_a2": 0}, "beta", {}),
        ("efe", BANDIT, {"lookahead": 2, "habit_ask": 0, "habit_risky": 0}, "beta", {"curiosity": 2.0}),
        (
            "sophisticated",
            MAZE,
            {"habit_left": 0, "habit_right": 0, "habit_cue": 0, "loss_aversion": 1, "cost_sensitivity": 1},
            "beta",
            {"curiosity": 2.0},
        ),
        ("habit", BANDIT, {}, "habit_ask", {"habit_risky": -0.5}),
    ],
)
def test_each_agent_is_recovered(agent, study, fixed, varied, shared):
    (task, design), values = study, np.geomspace(0.3, 2.5, 10)
    truth = pd.DataFrame({"participant": list("abcdefghij"), varied: values, **shared})
    model = pf.Model(task, agent, {**fixed, **dict.fromkeys(shared, pf.Free("1"))})
    choices = model.simulate(pd.DataFrame(design), truth=truth, seed=1).choices
    fit = model.fit(choices, method="map", draws=400, seed=1, progress=False)

    people = fit.participants().query("parameter == @varied")
    assert np.corrcoef(people["mean"], values)[0, 1] > 0.9
    assert (np.abs(people["mean"] - values) < 4 * people["sd"]).all()
    typical = fit.population().query("kind == 'median'").set_index("parameter")
    for name, value in shared.items():
        assert abs(typical["mean"][name] - value) < 4 * typical["sd"][name] < 1
    assert np.isfinite(fit.decompose()["mean"]).all()
