"""Brute force: sums over whole paths of states, actions and observations. Shares no code with the solver."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

import pdo_fit as pf


class Path(NamedTuple):
    states: tuple
    history: tuple  # (action, observation) names; the first observation, if any, has the action None
    chance: float  # of the states and observations, given the actions
    utility: float


def random_task(seed, horizon=2, first_observation=False, history_utility=True, sparse=False):
    """Stochastic transitions, and a utility of the state left behind, the state reached and the whole history."""
    rng = np.random.default_rng(seed)
    n_states, n_actions, n_observations = rng.integers(2, 4), rng.integers(2, 4), 2

    def rows(*shape):
        weights = rng.dirichlet(np.ones(shape[-1]), size=shape[:-1])
        if sparse:
            weights = np.where(weights < 0.2, 0, weights)
        return weights / weights.sum(-1, keepdims=True)

    def utility(history):
        return np.random.default_rng([seed, *repr(history).encode()]).normal(size=shape)

    shape = (n_actions, n_states, n_states, n_observations)
    return pf.Task(
        actions=[f"a{i}" for i in range(n_actions)],
        observations=[f"o{i}" for i in range(n_observations)],
        horizon=horizon,
        initial=rows(n_states),
        transition=rows(n_actions, n_states, n_states),
        observation=rows(n_actions, n_states, n_observations),
        first_observation=rows(n_states, n_observations) if first_observation else None,
        utility=utility if history_utility else utility(()),
    )


def all_paths(task):
    """Every possible path of a task from `random_task`."""
    states, seen = range(len(task.initial)), list(enumerate(task.observations))
    paths = [Path((s,), (), task.initial[s], 0.0) for s in states]
    if task.first_observation is not None:
        paths = [
            p._replace(history=((None, name),), chance=p.chance * task.first_observation[p.states[0], o])
            for p in paths
            for o, name in seen
        ]
    for _ in range(task.horizon):
        longer = []
        for p in paths:
            utility, s = task.utility(p.history) if callable(task.utility) else task.utility, p.states[-1]
            for (a, action), t, (o, name) in itertools.product(enumerate(task.actions), states, seen):
                if (chance := p.chance * task.transition[a, s, t] * task.observation[a, t, o]) > 0:
                    longer.append(
                        Path((*p.states, t), (*p.history, (action, name)), chance, p.utility + utility[a, s, t, o])
                    )
        paths = longer
    return paths


def decisions(path):
    """The (history so far, action) of each move."""
    return [(path.history[:t], action) for t, (action, _) in enumerate(path.history) if action is not None]


def tabulate(policy, paths):
    histories = {history for path in paths for history, _ in decisions(path)}
    return {history: policy.probabilities(history) for history in sorted(histories, key=repr)}


def weight(table, path):
    return np.prod([table[history][action] for history, action in decisions(path)])


def utility_and_kl(paths, table, prior):
    """The two terms of equation 1."""
    mass = np.array([path.chance * weight(table, path) for path in paths])
    habitual = np.array([path.chance * weight(prior, path) for path in paths])
    return mass @ [path.utility for path in paths], mass @ np.log(mass / habitual)


def state_posterior(paths):
    """`Q(states | observations, actions)` of each path."""
    evidence = defaultdict(float)
    for path in paths:
        evidence[path.history] += path.chance
    return np.array([path.chance / evidence[path.history] for path in paths])


def random_policy(task, paths, seed):
    rng = np.random.default_rng(seed)
    histories = sorted({history for path in paths for history, _ in decisions(path)}, key=repr)
    return {h: dict(zip(task.actions, rng.dirichlet(np.ones(len(task.actions))), strict=True)) for h in histories}


def paths_of(task, horizon, initial, transition, observation, utility, offered, stops):
    """Every possible path of a task with rules, from arrays and rules that the test states for itself."""
    paths, done = [Path((s,), (), p, 0.0) for s, p in enumerate(initial)], []
    for _ in range(horizon):
        longer = []
        for p in paths:
            for action, t, (o, name) in itertools.product(
                offered(p.history), range(len(initial)), enumerate(task.observations)
            ):
                a = task.actions.index(action)
                if (chance := p.chance * transition[a][p.states[-1]][t] * observation[a][t][o]) > 0:
                    path = Path((*p.states, t), (*p.history, (action, name)), chance, p.utility + utility[o])
                    (done if stops(action, name) else longer).append(path)
        paths = longer
    return done + paths


def totals(keys, values):
    """For each entry, the sum of the values that share its key."""
    sums = defaultdict(float)
    for key, value in zip(keys, values, strict=True):
        sums[key] += value
    return np.array([sums[key] for key in keys])


def preferences(paths, beta, over):
    """`P~` of each path, and its normaliser."""
    utility = np.array([path.utility for path in paths])
    weights = np.exp(beta * utility)
    if over == "observations":
        posterior = state_posterior(paths)
        weights = np.exp(beta * totals([path.history for path in paths], posterior * utility)) * posterior
    return weights / weights.sum(), weights.sum()


def objective_terms(task, paths, table, prior, beta, over):
    """Definition 2 and Theorem 3, term by term as they are printed."""
    chance = np.array([path.chance for path in paths])
    own, habitual = (np.array([weight(each, path) for path in paths]) for each in (table, prior))
    mass, (wanted, normaliser) = chance * own, preferences(paths, beta, over)
    found = {
        "energy": -mass @ np.log(wanted),
        "effort": mass @ np.log(own / habitual),
        "entropy": -mass @ np.log(mass),
        "divergence": mass @ np.log(mass / wanted),
        "cross_entropy": -mass @ np.log(chance * habitual),
        "log_normaliser": np.log(normaliser),
    }
    found["objective"] = found["divergence"] + found["cross_entropy"]
    if over == "observations":
        actions = [tuple(action for _, action in decisions(path)) for path in paths]
        of_states = np.array([_state_chance(task, path.states, a) for path, a in zip(paths, actions, strict=True)])
        wanted_actions, wanted_history = totals(actions, wanted), totals([path.history for path in paths], wanted)
        found["epistemic_value"] = mass @ np.log(state_posterior(paths) / of_states)
        found["pragmatic_value"] = mass @ np.log(chance / of_states / (wanted_history / wanted_actions))
        found["intention_behaviour_gap"] = mass @ np.log(own / wanted_actions)
    return found


def _state_chance(task, states, actions):
    moves = zip(actions, states, states[1:], strict=False)
    return task.initial[states[0]] * np.prod([task.transition[task.actions.index(a)][s][t] for a, s, t in moves])
