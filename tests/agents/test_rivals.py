import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import all_paths, random_task, tabulate
from scipy.special import softmax, xlogy

import pdo_fit as pf

PLANNERS = [("pdo", {}), ("expected_value", {}), ("sophisticated", {}), ("efe", {}), ("efe", {"lookahead": 2})]


def one_step(task, belief, a, utility):
    """The joint of the next state and observation, the expected utility, and the mutual information."""
    joint = np.einsum("s,st,to->sto", belief, task.transition[a], task.observation[a])
    pair = joint.sum(axis=0)
    independent = np.outer(pair.sum(axis=1), pair.sum(axis=0))
    return pair, (joint * utility[a]).sum(), (xlogy(pair, pair) - xlogy(pair, independent)).sum()


def beliefs(task, history):
    belief = task.initial
    for action, seen in history:
        o, a = task.observations.index(seen), action and task.actions.index(action)
        belief = (
            belief * task.first_observation[:, o]
            if a is None
            else belief @ task.transition[a] * task.observation[a, :, o]
        )
    return belief / belief.sum()


def by_recursion(task, agent, history, beta, curiosity, log_prior):
    """The policy after a history and its worth, on the tree of histories."""
    q = np.zeros(len(task.actions))
    for a, action in enumerate(task.actions):
        pair, utility, information = one_step(task, beliefs(task, history), a, task.utility(history))
        q[a] = beta * utility + curiosity * information
        for seen, chance in zip(task.observations, pair.sum(axis=0), strict=True):
            if chance and sum(move is not None for move, _ in history) + 1 < task.horizon:
                q[a] += chance * by_recursion(task, agent, (*history, (action, seen)), beta, curiosity, log_prior)[1]
    policy = softmax(log_prior + q)
    return policy, {"expected_value": q.max(), "sophisticated": policy @ q, "efe": 0}[agent]


@pytest.mark.parametrize("agent", ["expected_value", "sophisticated", "efe"])
@given(seed=st.integers(0, 10_000), first=st.booleans(), sparse=st.booleans())
def test_matches_a_recursion_over_histories(agent, seed, first, sparse):
    task, (beta, curiosity, habit) = (
        random_task(seed, 2, first, True, sparse),
        np.random.default_rng(seed).uniform(0, 2, 3),
    )
    more = {} if agent == "expected_value" else {"curiosity": curiosity}
    log_prior = habit * (np.arange(len(task.actions)) == 1)
    for history, got in tabulate(pf.solve(task, agent, beta=beta, habit_a1=habit, **more), all_paths(task)).items():
        wanted, _ = by_recursion(task, agent, history, beta, more.get("curiosity", 0), log_prior)
        np.testing.assert_allclose(list(got.values()), wanted, atol=1e-10)


@pytest.mark.parametrize("lookahead", [2, 3, 5])
@pytest.mark.parametrize("seed", range(3))
def test_lookahead_matches_a_list_of_sequences(lookahead, seed):
    task = random_task(seed, 3, seed == 1, history_utility=False, sparse=seed == 2)
    policy = pf.solve(task, "efe", beta=1.4, curiosity=2.0, habit_a1=0.6, lookahead=lookahead)
    for history, got in tabulate(policy, all_paths(task)).items():
        length, scores = min(lookahead, 3 - sum(action is not None for action, _ in history)), []
        for sequence in itertools.product(range(len(task.actions)), repeat=length):
            belief, score = beliefs(task, history), 0
            for a in sequence:
                pair, utility, information = one_step(task, belief, a, task.utility)
                belief, score = pair.sum(axis=1), score + 0.6 * (a == 1) + 1.4 * utility + 2.0 * information
            scores.append(score)
        np.testing.assert_allclose(list(got.values()), softmax(scores).reshape(len(got), -1).sum(axis=1), atol=1e-10)


def test_lookahead_counts_a_sequence_that_ends_early_once():
    task = pf.tasks.tmaze(terminal_arms=True, wait=False, revisit_cue=False)
    got = pf.solve(task, "efe", beta=0.7, curiosity=1.3, cue_cost=0.2, lookahead=2).probabilities([])
    arm = 0.7 * -1.5 + 1.3 * np.log(2)
    np.testing.assert_allclose(list(got.values()), [0, *softmax([arm, arm, arm - 0.7 * 0.2 + 1.3 * np.log(2)])])


def test_lookahead_keeps_the_habits_where_rules_turn_on_what_is_seen():
    task = replace(
        random_task(0, 3, history_utility=False),
        available=lambda history: ["a0", "a1"] if not history or history[-1][1] == "o0" else ["a1"],
        ends=lambda action, observation: (action, observation) == ("a1", "o1"),
    )
    policy = pf.solve(task, "efe", beta=0, curiosity=0, habit_a1=np.log(3), lookahead=3)
    assert policy.probabilities([])["a1"] == pytest.approx(0.75)
    assert policy.kl == pytest.approx(0, abs=1e-12)


def test_lookahead_is_a_small_whole_number():
    with pytest.raises(pf.InputError, match="whole number"):
        pf.solve(pf.tasks.tmaze(), "efe", lookahead=1.5)
    with pytest.raises(pf.InputError, match="Lower lookahead"):
        pf.solve(pf.tasks.tmaze(horizon=12), "efe", lookahead=12)


def test_habit_plays_the_prior_policy():
    policy = pf.solve(pf.tasks.cue_bandit(), "habit", habit_ask=np.log(3), habit_risky=np.log(4), cue_cost=2)
    assert policy.probabilities([])["ask"] == pytest.approx(0.75)
    assert policy.probabilities([("ask", "low")])["risky"] == pytest.approx(0.8)
    assert (policy.kl, policy.value) == pytest.approx((0, 6 - 0.75 * 2))


@pytest.mark.parametrize(("agent", "options"), PLANNERS)
@pytest.mark.parametrize(
    ("task", "values"),
    [
        (pf.tasks.tmaze(), {"cue_cost": 1, "habit_cue": 0.4}),
        (pf.tasks.tmaze(horizon=3, terminal_arms=True), {"cue_cost": 0, "cue_validity": 0.9, "lapse": 0.1}),
        (pf.tasks.cue_bandit(), {"cue_cost": 1.8, "habit_risky": 0.3}),
        (random_task(1, 2, True), {"habit_a1": 1}),
    ],
)
def test_infinite_beta_is_the_limit(agent, options, task, values):
    limit, near = (pf.solve(task, agent, beta=beta, **values, **options) for beta in (np.inf, 1e7))
    for history, _ in limit._histories():
        assert limit.probabilities(history) == pytest.approx(near.probabilities(history), abs=1e-6)
    for name in ("value", "kl", "expected_utility"):
        assert getattr(limit, name) == pytest.approx(getattr(near, name), abs=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_ties_survive_rounding_in_any_unit(unit):
    task = pf.Task.from_arrays(
        [1], np.ones((3, 1, 1)), np.ones((3, 1, 1)), unit * np.c_[[0.1 + 0.2, 0.3, 0.29]][..., None], 1
    )
    assert list(pf.solve(task, beta=np.inf).probabilities([]).values()) == pytest.approx([0.5, 0.5, 0])


def test_pdo_splits_a_tie_towards_less_effort():
    # Waiting leaves two equally good moves, and the cue leaves only one.
    values = {"beta": np.inf, "cue_cost": 1, "punishment_size": 1}
    task = pf.tasks.tmaze(terminal_arms=True, revisit_cue=False)
    pdo, plain = (pf.solve(task, agent, **values).probabilities([]) for agent in ("pdo", "expected_value"))
    assert list(plain.values()) == pytest.approx([0.25] * 4)
    assert list(pdo.values()) == pytest.approx(np.array([3 / 4, 1, 1, 1 / 3]) / (3 / 4 + 2 + 1 / 3))


@pytest.mark.parametrize("beta", [-np.inf, np.nan])
def test_other_endless_betas_are_refused(beta):
    with pytest.raises(pf.InputError, match="beta"):
        pf.solve(pf.tasks.tmaze(), beta=beta)


@pytest.mark.parametrize(("agent", "options"), PLANNERS[1:])
def test_gradients_are_right_and_stay_finite(agent, options):
    def outputs(values):
        policy = pf.solve(pf.tasks.tmaze(terminal_arms=True), agent, **values, **options)
        return policy.value + policy.kl + jnp.sin(policy.probabilities([])["cue"])

    point = {"beta": 1.3, "loss_aversion": 0.7, "believed_cue_validity": 0.85, "habit_cue": 0.3, "cue_cost": 0.2}
    point |= {} if agent == "expected_value" else {"curiosity": 0.6}
    gradient = jax.jit(jax.grad(outputs))
    for name, slope in gradient(point).items():
        up, down = (outputs({**point, name: point[name] + shift}) for shift in (1e-6, -1e-6))
        assert float(slope) == pytest.approx(float(up - down) / 2e-6, abs=1e-7), name
    for beta, edges in itertools.product([1e-6, 1e6], [{}, {"believed_cue_validity": 1.0, "cue_cost": 5e3}]):
        assert np.isfinite(list(gradient({**point, **edges, "beta": beta}).values())).all()
