"""A learner's log-likelihood in machine code is that of the plain loop in JAX, gradients included."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import pdo_fit as pf
from pdo_fit.api.model import spec_of
from pdo_fit.likelihood.choice import likelihood_of

slow = pytest.mark.slow


def _awkward(task):
    """Ten people of unequal length, with two sessions each and some missed trials."""
    rng = np.random.default_rng(0)
    design = pd.DataFrame({"session": [1] * 6 + [2] * 6})
    table = pf.Model(task, "habit").simulate(design, participants=10, seed=0).choices
    table = table[(table["participant"] != table["participant"].iloc[0]) | (table["session"] == 1)].copy()
    moves = table.filter(regex="^(action|observation|payoff)_[1-9]").columns
    table.loc[rng.random(len(table)) < 0.1, moves] = None
    return pf.read_choices(table, task)


def _agree(task, agent, by_session, in_machine_code=True):
    data, bound = _awkward(task), spec_of(pf.Model(task, agent)).bound
    keys = data.table[["participant", "session"] if by_session else ["participant"]]
    row = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    likelihood = likelihood_of(bound, data, row, list(bound.parameters), {})
    rng, owner = np.random.default_rng(1), pd.Series(data.table["participant"].to_numpy()).groupby(row).first()
    point = rng.normal(0, 0.5, (len(bound.parameters), row.max() + 1))
    weights = rng.normal(size=10)[pd.factorize(owner)[0]]

    found = []
    for any_order in (False, True):
        total = likelihood.total(any_order)
        lowered = jax.jit(jax.value_and_grad(lambda x, total: weights @ total.by_row(x))).lower(point, total)
        assert ("custom_call @pdo_fit_" in lowered.as_text()) == (in_machine_code and not any_order)
        found.append(lowered.compile()(point, total))
    assert np.abs(found[1][1]).max() > 0.1
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=1e-11)
    np.testing.assert_allclose(found[0][1], found[1][1], rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize(
    ("task", "agent", "by_session"),
    [
        pytest.param(pf.tasks.bandit(3), "dual_rate", True),
        pytest.param(pf.tasks.two_step(), "hybrid", False, marks=slow),
        pytest.param(pf.tasks.two_step(), "pdo", True, marks=slow),
        pytest.param(pf.tasks.iowa_gambling(), "prospect_valence", False, marks=slow),
        pytest.param(
            pf.tasks.reversal_tmaze().with_learning(habit=True, across_sessions=False),
            "sophisticated",
            True,
            marks=slow,
        ),
    ],
    ids=lambda each: getattr(each, "name", each),
)
def test_built_in_learners_with_every_parameter_free(task, agent, by_session):
    _agree(task, agent, by_session)


@slow
@pytest.mark.parametrize("indexes", [False, True])
def test_a_learner_of_ones_own_is_served_or_left_to_xla(indexes):
    def update(state, actions, utilities, rate):
        value = state[actions[0].argmax()] if indexes else state @ actions[0]
        return state + rate * actions[0] * (utilities[0] - value)

    pf.register_learner(
        "own",
        start=lambda rate: jnp.full(2, rate),
        update=update,
        logits=lambda state: 3 * state,
        parameters={"rate": pf.Parameter(0.3, "probability")},
    )
    _agree(pf.tasks.bandit(), "own", by_session=False, in_machine_code=not indexes)
