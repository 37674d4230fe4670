from dataclasses import asdict, replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import (
    all_paths,
    decisions,
    objective_terms,
    paths_of,
    preferences,
    random_policy,
    random_task,
    tabulate,
    utility_and_kl,
)

import pdo_fit as pf

MODELS = ["paths", "observations"]
cases = given(seed=st.integers(0, 10_000), first=st.booleans(), by_history=st.booleans(), sparse=st.booleans())


def case(seed, first, by_history, sparse):
    """A random task, policy, habit and β."""
    task, rng = random_task(seed, 2, first, by_history, sparse), np.random.default_rng(seed)
    beta, habit, paths = rng.uniform(0.3, 2), rng.normal(), all_paths(task)
    table, weights = random_policy(task, paths, seed), np.exp([habit * (action == "a1") for action in task.actions])
    prior = {history: dict(zip(task.actions, weights / weights.sum(), strict=True)) for history in table}
    return task, paths, table, prior, beta, pf.Policy.from_function(task, table.get, beta=beta, habit_a1=habit)


def assert_terms(policy, wanted, over):
    got = {name: each for name, each in asdict(pf.theory.terms(policy, preferences=over)).items() if each is not None}
    assert got == pytest.approx(wanted, abs=1e-9, rel=0)


def uniform(paths):
    offered = {}
    for history, action in (each for path in paths for each in decisions(path)):
        offered.setdefault(history, set()).add(action)
    return {history: dict.fromkeys(actions, 1 / len(actions)) for history, actions in offered.items()}


@pytest.mark.parametrize("over", MODELS)
@cases
def test_terms_and_recursions_match_whole_paths(over, seed, first, by_history, sparse):
    task, paths, table, prior, beta, policy = case(seed, first, by_history, sparse)
    wanted = objective_terms(task, paths, table, prior, beta, over)
    assert_terms(policy, wanted, over)
    for form in ["path", "conditional", "markov"]:
        assert pf.theory.recursion(policy, form, preferences=over) == pytest.approx(wanted["objective"], abs=1e-9)
    listed = dict(zip([(path.states, path.history) for path in paths], preferences(paths, beta, over)[0], strict=True))
    assert pf.theory.preference_model(policy, preferences=over) == pytest.approx(listed, rel=1e-9)


@cases
def test_lemma_1_the_entropy_bound_and_theorem_3(seed, first, by_history, sparse):
    _, paths, table, prior, beta, policy = case(seed, first, by_history, sparse)
    utility, kl = utility_and_kl(paths, table, prior)
    plain, seen = (pf.theory.terms(policy, preferences=over) for over in MODELS)
    assert policy.value == pytest.approx(utility - kl / beta, abs=1e-9)
    assert plain.objective == pytest.approx(plain.log_normaliser - beta * (utility - kl / beta), abs=1e-9)
    assert plain.objective >= plain.energy - plain.entropy
    parts = seen.pragmatic_value + seen.intention_behaviour_gap - seen.epistemic_value
    assert seen.divergence == pytest.approx(parts, abs=1e-9)


@pytest.mark.parametrize(("over", "curiosity"), [("paths", 0), ("observations", 1)])
@pytest.mark.parametrize("seed", range(3))
def test_pdo_has_the_lowest_objective_of_the_agents(over, curiosity, seed):
    task = random_task(seed, 3, history_utility=False)
    best = pf.theory.terms(pf.solve(task, beta=0.8, curiosity=curiosity), preferences=over).objective
    for agent in ["expected_value", "efe", "sophisticated"]:
        assert pf.theory.terms(pf.solve(task, agent, beta=0.8), preferences=over).objective > best


@pytest.mark.parametrize("over", MODELS)
@pytest.mark.parametrize("terminal", [False, True])
def test_merged_graph_with_rules_matches_whole_paths(over, terminal):
    task = pf.tasks.tmaze(horizon=4, terminal_arms=terminal, revisit_cue=False)
    paths = paths_of(
        task, 4, task.initial, task.transition, task.observation(0.8, 1.0), [0, 1, -4, -0.3, -0.3],
        offered=lambda history: task.actions[: 3 if any(action == "cue" for action, _ in history) else 4],
        stops=lambda action, seen: terminal and action in ("left", "right"),
    )  # fmt: skip
    policy = pf.solve(task, "sophisticated", beta=0.6, cue_cost=0.3, cue_validity=0.8, lapse=0.1)
    assert_terms(policy, objective_terms(task, paths, tabulate(policy, paths), uniform(paths), 0.6, over), over)


def test_hidden_payoffs_on_a_merged_graph_match_whole_paths():
    task = random_task(4, 3, history_utility=False)
    task = replace(task, transition=np.broadcast_to(np.eye(len(task.initial)), task.transition.shape))
    paths, policy = all_paths(task), pf.solve(task, beta=0.9)
    table = tabulate(policy, paths)
    assert len(policy._graph) < len(table)
    assert_terms(policy, objective_terms(task, paths, table, uniform(paths), 0.9, "observations"), "observations")


def test_a_long_trial_has_its_closed_form():
    # Whatever is done first, the side is known ever after, and each move's weights add up to the same sum.
    horizon, beta, cost = 30, 0.5, 0.4
    policy = pf.solve(pf.tasks.tmaze(horizon=horizon), beta=beta, cue_cost=cost)
    each_move = np.exp(beta * np.array([0, 1, -4, -cost])).sum()
    assert pf.theory.terms(policy).log_normaliser == pytest.approx(np.log(2 * each_move**horizon), abs=1e-9)
    seen = pf.theory.terms(policy, preferences="observations")
    assert seen.log_normaliser == pytest.approx(np.log(2 * each_move**horizon - 1), abs=1e-9)
    assert seen.epistemic_value == pytest.approx(np.log(2), abs=1e-9)


def test_a_visit_to_the_cue_is_worth_one_bit():
    def cue_first(history):
        return {history[0][1].removeprefix("cue_") if history and history[0][0] == "cue" else "cue": 1}

    policy = pf.Policy.from_function(pf.tasks.tmaze(), cue_first, cue_cost=0.25)
    assert pf.theory.terms(policy, preferences="observations").epistemic_value == pytest.approx(np.log(2))
    assert (policy.expected_utility, policy.kl) == pytest.approx((0.75, np.log(16)))


@pytest.mark.parametrize(
    ("answer", "message"),
    [({"left": 0.5}, "add up to 1"), ({"lfet": 1}, "'left'"), ({"centre": 1}, "not on offer"), ("left", "a dict")],
)
def test_a_function_that_is_no_policy_is_refused(answer, message):
    with pytest.raises(pf.InputError, match=message):
        pf.Policy.from_function(pf.tasks.tmaze(wait=False), lambda history: answer)


def test_bad_requests_are_explained():
    task = pf.tasks.tmaze()
    for policy in (pf.solve(task, "habit"), pf.solve(task, beta=np.inf)):
        with pytest.raises(pf.InputError, match="beta="):
            pf.theory.terms(policy)
        assert np.isfinite(pf.theory.terms(policy, beta=1).objective)
    with pytest.raises(pf.InputError, match="'markov'"):
        pf.theory.recursion(pf.solve(task), "markovian")
    with pytest.raises(pf.InputError, match="outside jit"):
        jax.jit(lambda beta: pf.theory.terms(pf.solve(task, beta=beta)).objective)(1.0)
