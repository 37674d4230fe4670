"""Learning against plain loops over trials, in which each trial is solved afresh and states are enumerated."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import pdo_fit as pf

VALUES = {"beta": 1.3, "hazard": 0.25, "prior_count": 0.7, "count_increment": 1.8, "forgetting": 0.15}


def random_arrays(seed):
    rng = np.random.default_rng(seed)
    chances = [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in ((2,), (2, 2, 2), (2, 2, 3))]
    return dict(zip(["initial", "transition", "observation"], chances, strict=True)), rng.normal(size=(2, 2, 3))


def messy_study(task):
    """Two participants of unequal length, with forced moves, a missed trial, a trial cut short, and two sessions."""
    design = pd.DataFrame({"trial": range(1, 9), "session": [1] * 4 + [2] * 4, "forced_1": [0, 1, 0, 0, 0, 0, 1, 0]})
    people = pd.DataFrame({"participant": ["a", "b"], "beta": 1.0})
    trials = pf.Model(task).simulate(design, truth=people, seed=1).choices.iloc[:-2].copy()
    trials.loc[2, ["action_1", "observation_1", "action_2", "observation_2"]] = None
    trials.loc[[4, 10], ["action_2", "observation_2"]] = None
    return trials


def by_loop(trials, arrays, utility, starts, carry, by, v):
    """Each trial's log-likelihood, and the belief with which it began."""
    logs, beliefs = [], []
    for _, run in trials.groupby(by):
        added, belief = {name: 0 * start for name, start in starts.items()}, None

        def means(added):
            model = dict(arrays)
            for name, start in starts.items():
                alpha, known = v["prior_count"] * start + added[name], ~start.any(axis=-1, keepdims=True)
                model[name] = np.where(known, arrays[name], alpha / (alpha.sum(axis=-1, keepdims=True) + known))
            return model

        for row in run.to_dict("records"):
            model = means(added)
            model["initial"] = belief = belief if carry and belief is not None else model["initial"]
            policy = pf.solve(pf.Task.from_arrays(**model, utility=utility, horizon=2), beta=v["beta"])
            moves = [(row[f"action_{t}"], row[f"observation_{t}"]) for t in (1, 2) if pd.notna(row[f"action_{t}"])]
            free = [t for t in range(len(moves)) if t or not row["forced_1"]]
            logs.append(sum(np.log(policy.probabilities(moves[:t])[moves[t][0]]) for t in free))
            beliefs.append(belief)

            counts, last = {name: np.zeros_like(array) for name, array in arrays.items()}, np.zeros(2)
            coded = [(int(a[1]), int(o[1])) for a, o in moves]
            for states in itertools.product(range(2), repeat=len(moves) + 1):
                steps = [(a, s, t, o) for (a, o), s, t in zip(coded, states, states[1:], strict=False)]
                weight = belief[states[0]]
                weight *= np.prod(
                    [model["transition"][a, s, t] * model["observation"][a, t, o] for a, s, t, o in steps]
                )
                last[states[-1]] += weight
                counts["initial"][states[0]] += weight
                for a, s, t, o in steps:
                    counts["transition"][a, s, t] += weight
                    counts["observation"][a, t, o] += weight
            for name in starts if moves else ():
                lesson = v["count_increment"] * counts[name] / last.sum() * (starts[name] > 0)
                added[name] = (1 - v["forgetting"]) * added[name] + lesson
            belief = (1 - v["hazard"]) * last / last.sum() + v["hazard"] * means(added)["initial"]
    return np.array(logs), np.array(beliefs)


@pytest.mark.parametrize(("seed", "carry", "across"), [(0, True, True), (1, False, False)])
def test_counts_and_beliefs_match_a_loop_over_trials_and_states(seed, carry, across):
    arrays, utility = random_arrays(seed)
    starts = {name: np.random.default_rng(seed).uniform(0.5, 2, array.shape) for name, array in arrays.items()}
    starts["transition"][0] = starts["observation"][1, 0] = 0
    plain = pf.Task.from_arrays(**arrays, utility=utility, horizon=2)
    model = pf.Model(plain.with_learning(state=carry, counts=starts, across_sessions=across))
    trials, values = messy_study(plain), {name: v for name, v in VALUES.items() if carry or name != "hazard"}
    by = ["participant"] if across else ["participant", "session"]
    expected = by_loop(trials, arrays, utility, starts, carry, by, VALUES)[0]
    np.testing.assert_allclose(model.log_likelihood(trials, **values), expected, atol=1e-10)

    if carry:
        slopes = jax.grad(lambda v: model.log_likelihood(trials, **v).sum())(values)
        for name in ("hazard", "count_increment", "forgetting"):
            up, down = (VALUES | {name: VALUES[name] + step} for step in (1e-5, -1e-5))
            up, down = (by_loop(trials, arrays, utility, starts, carry, by, v)[0].sum() for v in (up, down))
            assert slopes[name] == pytest.approx((up - down) / 2e-5, abs=1e-6)
        assert slopes["prior_count"] * 0.7 == pytest.approx(-slopes["count_increment"] * 1.8)


ARMS = pf.tasks.tmaze(horizon=1, wait=False, cue_cost=0, reward_size=1, punishment_size=1)


def arms(*moves, **columns):
    actions, observations = zip(*(move.split(":") if move else (None, None) for move in moves), strict=True)
    return pd.DataFrame({"participant": "a", "action_1": actions, "observation_1": observations, **columns})


def test_the_habit_drifts_towards_free_choices_alone():
    trials = arms("left:reward", "right:reward", "", "left:reward", "right:reward", forced_1=[0, 1, 0, 0, 0])
    logs = pf.Model(ARMS.with_learning(habit=True), "habit").log_likelihood(trials, stickiness=2.0, habit_rate=0.25)
    expected = [1 / 3, 1, 1, softmax([0.5, 0, 0])[0], softmax([2 * (1 - 0.75**2), 0, 0])[1]]
    np.testing.assert_allclose(np.exp(logs), expected)


def test_q_learning_has_its_closed_form():
    trials = arms("left:reward", "", "left:punishment", "right:reward", "right:reward", forced_1=[0, 0, 0, 1, 0])
    logs = pf.Model(ARMS, "q_learning").log_likelihood(trials, beta=2.0, learning_rate=0.5)
    expected = [1 / 3, 1, softmax([1, 0, 0])[0], 1, softmax([-0.5, 1, 0])[1]]
    np.testing.assert_allclose(np.exp(logs), expected)


@pytest.mark.parametrize("eligibility", [0.0, 0.4])
def test_q_learning_passes_value_back_through_a_trial(eligibility):
    trial = {"participant": "a", "action_1": "ask", "observation_1": "high", "action_2": "risky", "observation_2": "12"}
    model = pf.Model(pf.tasks.cue_bandit(), "q_learning")
    logs = model.log_likelihood(pd.DataFrame([trial] * 3), beta=0.3, learning_rate=0.5, eligibility=eligibility)
    ask = risky = 0.0
    for value in logs:
        assert value == pytest.approx(np.log(softmax([0, 0.3 * ask])[1] * softmax([0, 0.3 * risky])[1]))
        ask += 0.5 * (-1 + (1 - eligibility) * risky + eligibility * 12 - ask)
        risky += 0.5 * (12 - risky)


def test_win_stay_lose_shift_has_its_closed_form():
    trials = arms("left:reward", "left:punishment", "right:reward", "left:reward")
    logs = pf.Model(ARMS, "win_stay_lose_shift").log_likelihood(trials, stay=2.0, shift=1.0)
    expected = [1 / 3, softmax([2, 0, 0])[0], softmax([-1, 0, 0])[1], softmax([0, 2, 0])[0]]
    np.testing.assert_allclose(np.exp(logs), expected)


REVERSAL = pf.tasks.reversal_tmaze(horizon=1, wait=False, cue_cost=5, reward_size=1, punishment_size=1)


def test_the_reversal_agent_expects_the_side_to_persist_and_a_missed_trial_dilutes_that():
    trials = arms("left:reward", "left:punishment", "", "right:reward")
    logs = pf.Model(REVERSAL).log_likelihood(trials, beta=2.0, hazard=0.2)
    expected = [softmax([0, 0, -10])[0], softmax([1.6, -1.6, -10])[0], 1, softmax([-1.28, 1.28, -10])[1]]
    np.testing.assert_allclose(np.exp(logs), expected)
    with pytest.raises(pf.InputError, match=r"sure that this trial cannot happen.*hazard above 0"):
        pf.Model(REVERSAL).log_likelihood(trials, hazard=0.0)


def test_the_world_follows_its_own_hazard_or_a_schedule_and_the_agent_plays_its_likelihood():
    people = pd.DataFrame({"participant": [f"p{i}" for i in range(100)], "beta": 2.0, "hazard": 0.2})

    def played(**design):
        trials = pf.Model(REVERSAL).simulate(pd.DataFrame(design), truth=people, seed=1).choices
        left = (trials["action_1"] == "left").to_numpy().reshape(100, -1)
        return left, left == (trials["observation_1"] == "reward").to_numpy().reshape(100, -1)

    went_left, side = played(repeats=[100], world_hazard=[0.6])
    assert (side[:, 1:] != side[:, :-1]).mean() == pytest.approx(0.3, abs=0.02)
    assert (went_left[:, 1:] == side[:, :-1]).mean() == pytest.approx(softmax([1.6, -1.6])[0], abs=0.01)
    schedule = np.arange(100) // 25 % 2
    assert (played(trial=range(100), left_rewarded=schedule)[1] == schedule).mean() > 0.999


@pytest.mark.parametrize(
    ("learning", "words"),
    [
        ({"counts": {"observations": True}}, "Did you mean 'observation'"),
        ({"counts": {"observation": ["lift"]}}, "Did you mean 'left'"),
        ({"counts": {"initial": [1, -1]}}, r"shape \(2,\) that are not negative"),
        ({"counts": "observation"}, "counts must name arrays"),
        ({"habit": "yes"}, "habit must be true or false"),
        ({"state": True}, "already carries the hidden state"),
    ],
)
def test_faulty_learning_is_explained(learning, words):
    with pytest.raises(pf.InputError, match=words):
        REVERSAL.with_learning(**learning)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"logits": lambda stat: stat}, "Did you mean 'state'"),
        ({"logits": lambda state: state}, "a number for each of"),
        ({"update": lambda actions: actions}, "shaped like its start"),
        ({"update": lambda state: 1.0 if state > 0 else 0.0}, "jax.numpy.where"),
    ],
)
def test_a_faulty_learner_is_explained(change, words):
    rule = {"start": lambda: 0.0, "update": lambda state: state + 1, "logits": lambda state: {"left": state}}
    pf.register_learner("counter", **rule | change, parameters={})
    with pytest.raises(pf.InputError, match=words):
        pf.Model(ARMS, "counter").log_likelihood(arms("left:reward", "left:reward"))
