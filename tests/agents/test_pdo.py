import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import all_paths, random_task, state_posterior, tabulate, utility_and_kl, weight

import pdo_fit as pf

FIRST_MOVE = ["p_centre", "p_left", "p_right", "p_cue"]


def test_matches_the_papers_figures(shared):
    rows = pd.read_csv(shared / "reference/paper_figures.csv").query("beta < 1e300")
    assert len(rows) == 72
    for row in rows.to_dict("records"):
        policy = pf.solve(pf.tasks.tmaze(), "pdo", beta=row["beta"], cue_cost=row["cue_cost"])
        got = [policy.expected_utility, policy.kl / np.log(2), *policy.probabilities([]).values()]
        np.testing.assert_allclose(
            got, [row[c] for c in ["expected_utility", "kl_bits", *FIRST_MOVE]], rtol=0, atol=1e-8
        )


def test_matches_other_horizons_payoffs_and_habits(shared):
    rows = pd.read_csv(shared / "reference/tmaze_variants.csv")
    assert len(rows) == 12
    for row in rows.to_dict("records"):
        wanted = [row.pop(column) for column in ["expected_utility", "kl", *FIRST_MOVE]]
        policy = pf.solve(pf.tasks.tmaze(horizon=row.pop("horizon")), "pdo", **row)
        got = [policy.expected_utility, policy.kl, *policy.probabilities([]).values()]
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-8)


def perturbations(table, rng):
    """The policy nudged at each history alone, then at all of them together."""

    def nudged(chances):
        weights = np.array(list(chances.values())) * np.exp(rng.normal(0, 0.2, len(chances)))
        return dict(zip(chances, weights / weights.sum(), strict=True))

    yield from ({**table, history: nudged(chances)} for history, chances in table.items())
    yield {history: nudged(chances) for history, chances in table.items()}


@given(seed=st.integers(0, 10_000), first=st.booleans(), by_history=st.booleans(), sparse=st.booleans())
def test_maximises_equation_1_over_whole_paths(seed, first, by_history, sparse):
    task, rng = random_task(seed, 2, first, by_history, sparse), np.random.default_rng(seed)
    beta, habit, paths = rng.uniform(0.3, 2), rng.normal(), all_paths(task)
    policy = pf.solve(task, beta=beta, habit_a1=habit)
    table = tabulate(policy, paths)
    weights = np.exp([habit * (action == "a1") for action in task.actions])
    prior = {history: dict(zip(task.actions, weights / weights.sum(), strict=True)) for history in table}

    utility, kl = utility_and_kl(paths, table, prior)
    np.testing.assert_allclose(
        [policy.expected_utility, policy.kl, policy.value], [utility, kl, utility - kl / beta], atol=1e-10
    )
    for other in perturbations(table, rng):
        assert np.dot(utility_and_kl(paths, other, prior), [1, -1 / beta]) < utility - kl / beta


def test_three_moves_match_whole_paths():
    task = random_task(3, horizon=3, sparse=True)
    paths, policy = all_paths(task), pf.solve(task, beta=1.3)
    table = tabulate(policy, paths)
    prior = dict.fromkeys(table, dict.fromkeys(task.actions, 1 / len(task.actions)))
    utility, kl = utility_and_kl(paths, table, prior)
    assert policy.value == pytest.approx(utility - kl / 1.3, abs=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_curiosity_1_minimises_the_objective_under_theorem_3s_preferences(seed):
    task = random_task(seed)
    paths = all_paths(task)
    log_preference = 0.7 * np.array([path.utility for path in paths]) + np.log(state_posterior(paths))

    def objective(table):
        own = np.array([weight(table, path) for path in paths])
        return (own * [path.chance for path in paths]) @ (np.log(own) - log_preference)

    table = tabulate(pf.solve(task, beta=0.7, curiosity=1), paths)
    assert all(objective(other) > objective(table) for other in perturbations(table, np.random.default_rng(seed)))


POINT = {
    "beta": 1.3, "loss_aversion": 0.7, "cost_sensitivity": 1.2, "believed_cue_validity": 0.85, "habit_cue": 0.3,
    "curiosity": 0.4, "lapse": 0.1, "cue_cost": 0.5, "reward_probability": 0.9,
}  # fmt: skip


def outputs(values):
    policy = pf.solve(pf.tasks.tmaze(horizon=3), "pdo", **values)
    after_cue = policy.probabilities([("cue", "cue_left")])["left"]
    return jnp.array([policy.value, policy.kl, policy.expected_utility, after_cue])


@pytest.fixture(scope="module")
def jacobian():
    return jax.jit(jax.jacrev(outputs))


def test_gradients_match_finite_differences(jacobian):
    for name, slope in jacobian(POINT).items():
        up, down = (outputs({**POINT, name: POINT[name] + shift}) for shift in (1e-6, -1e-6))
        np.testing.assert_allclose(slope, (up - down) / 2e-6, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("beta", [1e-6, 1e6])
@pytest.mark.parametrize(
    "edges", [{}, {"believed_cue_validity": 1.0, "reward_probability": 1.0, "lapse": 0.0, "cue_cost": 5e3}]
)
def test_gradients_are_finite_at_extremes(jacobian, beta, edges):
    assert np.isfinite(list(jacobian({**POINT, **edges, "beta": beta}).values())).all()


def test_vmap_over_beliefs_equals_solving_each():
    validities = [0.5, 0.8, 1.0]
    together = jax.jit(jax.vmap(lambda v: outputs({**POINT, "believed_cue_validity": v})))(jnp.array(validities))
    np.testing.assert_allclose(
        together, [outputs({**POINT, "believed_cue_validity": v}) for v in validities], atol=1e-12
    )


def test_lapse_mixes_with_the_available_actions_and_is_not_foreseen():
    task = pf.tasks.tmaze(wait=False)
    clean, lapsing = (pf.solve(task, beta=2, lapse=lapse).probabilities([]) for lapse in (0, 0.3))
    assert lapsing == pytest.approx({a: 0 if a == "centre" else 0.7 * p + 0.1 for a, p in clean.items()})


def test_own_prior_policy_replaces_the_habits():
    def perseverate(history, pull):
        return [pull * (bool(history) and history[-1][0] == action) for action in ["centre", "left", "right", "cue"]]

    task = pf.tasks.tmaze().with_prior_policy(perseverate, pull=pf.Parameter(0.0))
    policy = pf.solve(task, beta=0, pull=np.log(3))
    assert policy.probabilities([("left", "reward")])["left"] == pytest.approx(0.5)
    assert policy.probabilities([("cue", "cue_left")])["left"] == pytest.approx(1 / 6)
    with pytest.raises(pf.InputError, match="habit_cue"):
        pf.solve(task, habit_cue=1)


@pytest.mark.parametrize(
    ("history", "message"),
    [([("centre", "reward")], "cannot happen"), ([("left", "reward")] * 2, "over"), ([("lfet", "reward")], "'left'")],
)
def test_histories_without_a_choice_are_explained(history, message):
    with pytest.raises(pf.InputError, match=message):
        pf.solve(pf.tasks.tmaze()).probabilities(history)
