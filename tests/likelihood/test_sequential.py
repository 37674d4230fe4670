"""A learner's log-likelihood in machine code is that of the plain loop in JAX, gradients included."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import special

import pdo_fit as pf
from pdo_fit._codegen.terms import in_order
from pdo_fit.agents.registry import BUILT_IN
from pdo_fit.agents.valuations._valuation import Valuation
from pdo_fit.api.model import spec_of
from pdo_fit.likelihood.build import likelihood_for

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
    likelihood = likelihood_for(bound, data, row, list(bound.parameters), {})
    rng, owner = np.random.default_rng(1), pd.Series(data.table["participant"].to_numpy()).groupby(row).first()
    point = rng.normal(0, 0.5, (len(bound.parameters), row.max() + 1))
    weights = rng.normal(size=10)[pd.factorize(owner)[0]]

    found = []
    for higher_order in (False, True):
        total = likelihood.total(higher_order)
        lowered = jax.jit(jax.value_and_grad(lambda x, total: weights @ total.by_row(x))).lower(point, total)
        assert ("custom_call @pdo_fit_" in lowered.as_text()) == (in_machine_code and not higher_order)
        assert total.in_machine_code == (in_machine_code and not higher_order)
        assert bool(total.why_in_jax) == (not in_machine_code and not higher_order)
        found.append(lowered.compile()(point, total))
    assert np.abs(found[1][1]).max() > 0.1
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=1e-11)
    np.testing.assert_allclose(found[0][1], found[1][1], rtol=1e-8, atol=1e-10)


LEARNERS = [
    (pf.tasks.bandit(3), "dual_rate", True),
    (pf.tasks.bandit(), "q_learning", False),
    (pf.tasks.bandit(), "win_stay_lose_shift", True),
    (pf.tasks.bandit(3), "kalman", False),
    (pf.tasks.bandit(3), "reward_punishment", False),
    (pf.tasks.two_step(), "hybrid", False),
    (pf.tasks.go_no_go(), "pavlovian", False),
    (pf.tasks.iowa_gambling(), "prospect_valence", False),
    (pf.tasks.iowa_gambling(), "pvl_decay", False),
    (pf.tasks.iowa_gambling(), "vpp", False),
    (pf.tasks.iowa_gambling(), "orl", False),
    (pf.tasks.bandit(3), "fictitious", False),
    (pf.tasks.bandit(), "ewa", False),
    (pf.tasks.psychometric(), "glm", False),
    (pf.tasks.rat_two_step(), "mixture_of_agents", False),
    (pf.tasks.foraging(), "choice_and_loss_memory", False),
    (pf.tasks.binary_prediction(), "hgf", False),
    (pf.tasks.balloon(3), "ewmv", False),
    (pf.tasks.stimulus_response(), "working_memory", True),
    (pf.tasks.stimulus_response(2, 2), "actor_critic", False),
    (pf.tasks.balloon(3), "sequential_risk", False),
    (pf.tasks.reversal_bandit(), "variational", False),
    (pf.tasks.two_step(), "pdo", True),
    (pf.tasks.reversal_bandit(), "expected_value", False),
    (pf.tasks.reversal_bandit(), "efe", False),
    (pf.tasks.reversal_tmaze().with_learning(habit=True, across_sessions=False), "sophisticated", True),
    (pf.tasks.bandit().with_learning(habit=True), "habit", False),
]


@pytest.mark.parametrize(
    ("task", "agent", "by_session"),
    [pytest.param(*case, marks=[] if case[1] == "dual_rate" else slow, id=case[1]) for case in LEARNERS],
)
def test_built_in_learners_with_every_parameter_free(task, agent, by_session):
    _agree(task, agent, by_session, in_machine_code=agent != "variational")


def test_every_built_in_agent_is_among_them():
    valuations = {name for name, agent in BUILT_IN.items() if isinstance(agent, Valuation)}  # they never learn
    assert {agent for _, agent, _ in LEARNERS} == set(BUILT_IN) - valuations


def _delta(q, n, chosen, paid, rate):
    return q + rate * chosen * (paid - q)


def _by_index(q, n, chosen, paid, rate):
    choice = chosen.argmax()
    return q.at[choice].add(rate * (paid - q[choice]))


def _special(q, n, chosen, paid, rate):
    gain = special.erfc(q - rate) / 2 * jnp.exp(special.gammaln(1 + rate + n) - special.gammaln(2 + n))
    return _delta(q, n, chosen, paid, gain * special.erf(rate))


def _after_three(q, n, chosen, paid, rate):
    return _delta(q, n, chosen, paid, jnp.where(2.0**n >= 8, rate, 1.0) / (1 + jnp.floor(jnp.log2(1 + n))))


def _called_back(q, n, chosen, paid, rate):
    root = jax.pure_callback(np.sqrt, jax.ShapeDtypeStruct((), float), 1 + n, vmap_method="expand_dims")
    return _delta(q, n, chosen, paid, rate / root)


def _in_a_loop(q, n, chosen, paid, rate):
    return jax.lax.fori_loop(0, 2, lambda _, q: _delta(q, n, chosen, paid, rate), q)


@slow
@pytest.mark.parametrize(
    ("rule", "in_machine_code"),
    [(_by_index, True), (_special, True), (_after_three, True), (_called_back, False), (_in_a_loop, False)],
)
def test_a_learner_of_ones_own_is_served_or_left_to_xla(rule, in_machine_code):
    def update(state, actions, utilities, rate):
        return {"q": rule(state["q"], state["n"], actions[0], utilities[0], rate), "n": state["n"] + 1}

    pf.register_learner(
        "own",
        start=lambda rate: {"q": jnp.full(2, rate), "n": 0.0},
        update=update,
        logits=lambda state: 3 * state["q"],
        parameters={"rate": pf.Parameter(0.3, "probability")},
    )
    _agree(pf.tasks.bandit(), "own", by_session=False, in_machine_code=in_machine_code)


@pytest.mark.parametrize("agent", ["working_memory", "pdo"])
def test_the_policy_is_worked_out_for_the_shown_stimulus_alone(agent):
    exponentials = []
    for stimuli in (2, 5):
        task = pf.tasks.stimulus_response(most_stimuli=stimuli)
        trials = pd.DataFrame({"block": 1, "set_size": 2, "stimulus": [1, 2], "action": 3, "reward": 1})
        data, bound = pf.read_choices(trials, task), spec_of(pf.Model(task, agent)).bound
        trial = likelihood_for(bound, data, np.zeros(2, int), ["beta"], {}).total().recurrence
        steps = in_order([trial.score, *trial.by_parameters])
        exponentials.append(sum(term.operation == "as_exponent" for term in steps))
    assert exponentials[0] == exponentials[1] > 0


@slow
@pytest.mark.parametrize("weights", [[1.0, 1.0, 1.0], [1.0, 1.0, -2.0]], ids=["alike", "unlike"])
def test_a_learner_of_ones_own_may_treat_its_stimuli_differently(weights):
    def update(state, first_observation, actions, utilities, rate):
        return _delta(state, 0, jnp.outer(first_observation[:3], actions[0]), utilities[0], rate)

    def logits(state, history):
        shown = int(history[0][1]) - 1
        return 3 * weights[shown] * state[shown]

    parameters = {"rate": pf.Parameter(0.3, "probability")}
    pf.register_learner("own", start=lambda: jnp.zeros((3, 2)), update=update, logits=logits, parameters=parameters)
    _agree(pf.tasks.stimulus_response(2, 3), "own", by_session=False)
