import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from expected import OF_SMALL_STUDIES, SOME_REPLICATES, warned
from mazes import MAZE, QUICK, SIX, TWO, choices, crossed, people
from scipy.optimize import minimize

import pdo_fit as pf


def test_the_error_of_a_coin_is_the_binomial_one():
    task = pf.Task.from_arrays([1.0], [[[1.0]]] * 2, [[[1.0]]] * 2, [[[0.0]], [[0.0]]], 1)
    result = pf.Model(task, "habit").design(pd.DataFrame({"repeats": [100]}))
    assert result.standard_errors == pytest.approx({"habit_a1": 2 / np.sqrt(100)})


def test_the_command_names_what_is_confounded(command, tmp_path):
    crossed(50, reward_size=[1.0], punishment_size=[4.0]).to_csv(tmp_path / "cost.csv", index=False)
    crossed(25).to_csv(tmp_path / "all.csv", index=False)
    cost, every = (
        json.loads(command("design", "--design", tmp_path / name, "--json").out) for name in ("cost.csv", "all.csv")
    )
    assert (cost["identified"], [sorted(each) for each in cost["confounded"]]) == (False, [sorted(SIX[:-1])])
    assert (every["identified"], every["confounded"], list(every["standard_errors"])) == (True, [], SIX)


@pytest.mark.slow
def test_predicted_errors_match_the_spread_of_maximum_likelihood(shared):
    design = pd.read_csv(shared / "reference/study/design.csv").assign(repeats=250)
    model, n = pf.Model(MAZE), 300
    result = model.design(design)
    data = pf.read_choices(choices(people(n).assign(**result.at), design), MAZE)

    @jax.jit
    @jax.value_and_grad
    def cost(flat, weights):
        rows = flat.reshape(6, n)
        return -weights @ model.log_likelihood(data, **dict(zip(SIX, [*jnp.exp(rows[:3]), *rows[3:]], strict=True)))

    weights = jnp.ones(len(data))
    found = minimize(
        lambda x: tuple(map(np.asarray, cost(x, weights))),
        np.zeros(6 * n),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 1e-13},
    )
    ratios = np.array([result.standard_errors[name] for name in SIX]) / found.x.reshape(6, n).std(axis=1, ddof=1)
    print("Predicted over simulated errors:", ratios.round(2))
    assert ratios == pytest.approx(1, abs=0.2)


@pytest.mark.slow
@warned(SOME_REPLICATES, *OF_SMALL_STUDIES)
def test_a_proposal_beats_an_even_spread():
    candidates = crossed(8, cue_cost=[0.1, 0.5, 2.0], reward_size=[0.2, 1.0], punishment_size=[0.2, 4.0])
    model = pf.Model(MAZE, parameters=TWO | {"beta": pf.Free(mean="Normal(0, 0.3)", sd="Uniform(0.4, 0.6)")})
    proposal = model.design(candidates, budget=96, measure=["beta"])
    assert proposal.design["repeats"].sum() == candidates["repeats"].sum()
    proposed, even = (
        model.recover(design, 40, replicates=6, seed=1, **QUICK).table.set_index("parameter").loc["beta", "rmse"]
        for design in (proposal.design, candidates)
    )
    print(f"RMSE of log β: {proposed:.3f} as proposed, and {even:.3f} spread evenly")
    assert proposed < 0.9 * even
