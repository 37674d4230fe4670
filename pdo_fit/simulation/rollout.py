"""Play trials: the world draws states and observations, and the agent draws moves from its policy."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.learners.scan import TrialData, TrialPosterior, fresh
from pdo_fit.agents.learners.state import LearnerState
from pdo_fit.data.choices import NONE
from pdo_fit.errors import InputError
from pdo_fit.jit import jit
from pdo_fit.likelihood.choice import availability, group_cells, is_sticky
from pdo_fit.likelihood.grouping import follows_on, forced_moves, record_of, runs_of
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups, log_policy
from pdo_fit.likelihood.unforeseen import unforeseen
from pdo_fit.model.given_values import Assigned
from pdo_fit.planning.belief_graph import IMPOSSIBLE
from pdo_fit.pomdp import validation
from pdo_fit.pomdp.compiled import DYNAMICS

_UNFORESEEN = (
    "The world produced an observation that cannot happen in the agent's own model, so the agent has no policy after "
    "it. Keep any believed probability away from 0 and 1."
)


def pick(rng: np.random.Generator, weights: np.ndarray) -> np.ndarray:
    """One index for each row of `[row, option]`, in proportion to its weights."""
    cumulative = weights.cumsum(axis=1)
    return (cumulative <= rng.random((len(weights), 1)) * cumulative[:, -1:]).sum(axis=1).clip(max=weights.shape[1] - 1)


def play(
    bound: BoundAgent, trials: pd.DataFrame, values: Assigned, fixed: Mapping[str, float], rng: np.random.Generator
) -> pd.DataFrame:
    """`trials` with moves filled in.

    A forced move is the one in `trials`, if that is on offer, and else a random one.
    """
    task = bound.task
    steps = range(1, task.horizon + 1)
    policy_fn, cells, cell = group_cells(bound, trials, values.profile, values.names, fixed, as_fitted=False)
    known = {name: trials[name].to_numpy(float) for name in task.conditions if name in trials}
    known = bound.complete(
        {**fixed, **known, **dict(zip(values.names, values.natural[:, values.profile], strict=True))}
    )
    arrays = (*DYNAMICS, "between")
    world = task.compiled.dynamics(
        {name: known[name] for name in task.compiled.needs(*arrays, world=True)}, True, arrays
    )
    validation.distributions(world)
    forced = forced_moves(trials, task.horizon)
    imposed = trials.reindex(columns=[f"action_{step}" for step in steps]).to_numpy(object)
    imposed = pd.Index(task.actions).get_indexer(imposed.ravel()).reshape(imposed.shape)

    # Where a trial depends on the one before, the nth trials of all runs are played together. Otherwise all trials are.
    follows, sticky = follows_on(trials), is_sticky(values.names, fixed)
    in_turn = sticky or bound.learns or "between" in world
    grid, real = runs_of(task, trials) if in_turn else (np.arange(len(trials))[None], np.ones((1, len(trials)), bool))
    actions, seen = np.full(forced.shape, NONE), np.full((len(trials), task.horizon + 1), NONE)
    state, memory = np.full(len(trials), NONE), None
    for number, (padded, live) in enumerate(zip(grid, real, strict=True)):
        rows = padded[live]
        batch, place = (cells.take(cell[padded]), np.flatnonzero(live)) if in_turn else (cells, cell)
        if sticky:
            previous = np.where(follows[padded, None] & ~forced[padded - 1], actions[padded - 1], NONE)
            batch = batch._replace(previous=previous.T)
        if bound.learns and not number:
            memory = _fresh(policy_fn, values.natural, batch)
        policy = np.exp(np.asarray(log_policy(policy_fn, values.natural, batch, memory)))
        own = {name: array if array.shape[-1] == 1 else array[..., rows] for name, array in world.items()}
        before = state[rows - 1] if number and "between" in world else None
        given = availability(policy_fn, batch), place, forced[rows], imposed[rows], before
        actions[rows], seen[rows], nodes, state[rows] = _run(policy_fn, own, policy, *given, rng)
        if bound.learns:
            record = record_of(actions[rows], forced[rows], seen[rows], nodes, live.cumsum() - 1, live)
            memory = _learned(policy_fn, values.natural, batch, memory, record)
    if unforeseen(policy_fn, cells, cell, actions, seen, values.natural).any():
        raise InputError(_UNFORESEEN)

    def labelled(codes: np.ndarray, labels: object) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels)), trials.index).astype(str)

    played = {"observation_0": labelled(seen[:, 0], task.observations)} if task.first_observation is not None else {}
    for step in steps:
        played[f"action_{step}"] = labelled(actions[:, step - 1], task.actions)
        played[f"observation_{step}"] = labelled(seen[:, step], task.observations)
    played |= {
        f"forced_{step}": forced[:, step - 1] & (actions[:, step - 1] != NONE)
        for step in steps
        if forced[:, step - 1].any()
    }
    return trials.drop(columns=trials.filter(regex=r"^(action|observation|forced)_\d+$").columns).assign(**played)


@partial(jit, static_argnums=0)
def _fresh(policy_fn: PolicyFn, natural: np.ndarray, cells: TrialGroups) -> LearnerState:
    return fresh(policy_fn.bound, policy_fn.graph, policy_fn.values(natural, cells), len(cells.profile))


@partial(jit, static_argnums=0)
def _learned(
    policy_fn: PolicyFn, natural: np.ndarray, cells: TrialGroups, memory: LearnerState, record: TrialData
) -> LearnerState:
    return TrialPosterior(policy_fn.bound, policy_fn.graph, policy_fn.values(natural, cells), memory, record).learned()


def _run(
    policy_fn: PolicyFn,
    world: Mapping[str, np.ndarray],
    policy: np.ndarray,
    available: np.ndarray,
    cell: np.ndarray,
    forced: np.ndarray,
    imposed: np.ndarray,
    before: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The actions, observations, nodes and last states of trials that do not depend on each other.

    `before` is the state in which the trial before each one ended, where that matters.
    """
    graph, (n_trials, horizon) = policy_fn.graph, forced.shape
    actions, seen = np.full((n_trials, horizon), NONE), np.full((n_trials, horizon + 1), NONE)
    live, nodes, last = np.arange(n_trials), actions.copy(), np.zeros(n_trials, int)

    def sample(name: str, *given: np.ndarray) -> np.ndarray:
        return pick(rng, np.moveaxis(world[name], -1, 0)[(live % world[name].shape[-1], *given)])

    state, node = sample("initial") if before is None else sample("between", before), np.zeros(n_trials, int)
    if "first_observation" in world:
        seen[:, 0] = sample("first_observation", state)
        node = graph.root[seen[:, 0]]
    for step in range(horizon):
        if (node == IMPOSSIBLE).any():
            raise InputError(_UNFORESEEN)
        going = (node >= 0) & available[node.clip(0), :, cell[live]].any(axis=1)
        live, state, node = live[going], state[going], node[going]
        offered = available[node, :, cell[live]]
        named = offered & (np.arange(offered.shape[1]) == imposed[live, step, None])
        external = np.where(named.any(axis=1, keepdims=True), named, offered)
        action = actions[live, step] = pick(
            rng, np.where(forced[live, step, None], external, policy[node, :, cell[live]])
        )
        nodes[live, step] = node
        state = last[live] = sample("transition", action, state)
        seen[live, step + 1] = sample("observation", action, state)
        node = graph.child[node, action, seen[live, step + 1]]
    return actions, seen, nodes, last
