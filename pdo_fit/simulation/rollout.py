"""Play trials: the world draws states and observations, and the agent draws moves from its policy."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.data.choices import NONE, payoff_columns
from pdo_fit.errors import InputError, listed
from pdo_fit.likelihood.base import pick
from pdo_fit.likelihood.forward import Chooser, Turn
from pdo_fit.likelihood.grouping import follows_on, forced_moves, runs_of
from pdo_fit.likelihood.records import record_of
from pdo_fit.model.given_values import Assigned
from pdo_fit.planning.belief_graph import IMPOSSIBLE, Graph
from pdo_fit.pomdp import validation
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.compiled import DYNAMICS
from pdo_fit.pomdp.task import Task

_UNFORESEEN = (
    "The world produced an observation that cannot happen in the agent's own model, so the agent has no policy after "
    "it. Keep any believed probability away from 0 and 1."
)


def play(
    bound: BoundAgent, trials: pd.DataFrame, values: Assigned, fixed: Mapping[str, float], rng: np.random.Generator
) -> pd.DataFrame:
    """`trials` with moves filled in.

    A forced move is the one in `trials`, if that is on offer, and else a random one. Where `trials` has an
    `observation_0`, the first state is drawn given it.
    """
    task = bound.task
    steps = range(1, task.horizon + 1)
    chooser = Chooser(bound, trials, values.names, values.natural, values.design_row, fixed)
    known = {name: trials[name].to_numpy(float) for name in task.conditions if name in trials}
    known = bound.complete(
        {**fixed, **known, **dict(zip(values.names, values.natural[:, values.design_row], strict=True))}
    )
    arrays = (*DYNAMICS, "between")
    known = {name: known[name] for name in task.compiled.needs(*arrays, "payoff", world=True)}
    worlds = [
        task.compiled.dynamics(known, True, arrays, step)
        for step in range(task.horizon if task.compiled.world_changes else 1)
    ]
    for world in worlds:
        validation.distributions(world)
    drawn = _draw_payoffs(task, trials, known, rng)
    forced = forced_moves(trials, task.horizon)
    imposed = trials.reindex(columns=[f"action_{step}" for step in steps]).to_numpy(object)
    imposed = pd.Index(task.actions).get_indexer(imposed.ravel()).reshape(imposed.shape)
    shown = pd.Index(task.observations).get_indexer(trials.reindex(columns=["observation_0"]).to_numpy(object)[:, 0])

    # Where a trial depends on the one before, the nth trials of all runs are played together. Otherwise all trials are.
    follows, sticky = follows_on(trials), bound.is_sticky(values.names, fixed)
    in_turn = sticky or bound.learns or "between" in world
    grid, real = runs_of(task, trials) if in_turn else (np.arange(len(trials))[None], np.ones((1, len(trials)), bool))
    actions, seen = np.full(forced.shape, NONE), np.full((len(trials), task.horizon + 1), NONE)
    state, payoffs = np.full(len(trials), NONE), np.full(forced.shape, np.nan)
    for number, (padded, live) in enumerate(zip(grid, real, strict=True)):
        rows, previous = padded[live], None
        if sticky:
            previous = np.where(follows[padded, None] & ~forced[padded - 1], actions[padded - 1], NONE).T
        turn = chooser.in_turn(padded, previous) if in_turn else chooser.all_at_once()
        own = [
            {name: array if array.shape[-1] == 1 else array[..., rows] for name, array in each.items()}
            for each in worlds
        ]
        before = state[rows - 1] if number and "between" in world else None
        start = _start(own[0], shown[rows], before, rng)
        if (impossible := rows[start[0] == NONE]).size:
            raise _impossible_start(trials.iloc[impossible[0]], before is not None)
        given = np.flatnonzero(live), forced[rows], imposed[rows], start
        actions[rows], seen[rows], nodes, states = _run(chooser.graph, own, turn, *given, rng)
        state[rows] = states[np.arange(len(rows)), (actions[rows] != NONE).sum(axis=1) - 1]
        for step, array in enumerate(drawn):
            places = actions[rows, step], states[:, step], seen[rows, step + 1]
            paid = _entries(array, rows, *(place % size for place, size in zip(places, array.shape, strict=False)))
            payoffs[rows, step] = np.where(places[0] == NONE, np.nan, paid)
        if bound.learns:
            moves = actions[rows], forced[rows], seen[rows], nodes, payoffs[rows] if drawn else None
            chooser.learn(padded, record_of(*moves, live.cumsum() - 1, live))
    if chooser.ruled_out(actions, seen):
        raise InputError(_UNFORESEEN)

    def labelled(codes: np.ndarray, labels: object) -> pd.Series:
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels)), trials.index).astype(str)

    played = {"observation_0": labelled(seen[:, 0], task.observations)} if task.first_observation is not None else {}
    for step in steps:
        played[f"action_{step}"] = labelled(actions[:, step - 1], task.actions)
        played[f"observation_{step}"] = labelled(seen[:, step], task.observations)
    played |= dict(zip(payoff_columns(task), payoffs.T, strict=False))
    played |= {
        f"forced_{step}": forced[:, step - 1] & (actions[:, step - 1] != NONE)
        for step in steps
        if forced[:, step - 1].any()
    }
    stale = [*trials.filter(regex=r"^(action|observation|forced)_\d+$"), *payoff_columns(task)]
    return pd.concat([trials.drop(columns=stale, errors="ignore"), pd.DataFrame(played, trials.index)], axis=1)


def _draw_payoffs(task: Task, trials: pd.DataFrame, known: Values, rng: np.random.Generator) -> list[np.ndarray]:
    """For each step, `[action, state, observation, trial]`: what would be paid. Nothing if the task has no payoffs."""
    if task.payoff is None:
        return []
    needs = task.compiled.needs("payoff", world=True)
    if needs and "payoff_1" in trials and not any(name in trials or name in task.settings for name in needs):
        raise InputError(
            "These trials record what was paid, but not what other choices would have paid, so they cannot be played "
            f"again. Give a design, with any of {listed(needs)} as its columns."
        )
    return [
        task.compiled.payoff(known, step, rng.random(len(trials)), rng.standard_normal(len(trials)))
        for step in range(task.horizon)
    ]


def _entries(array: np.ndarray, trials: np.ndarray, *given: np.ndarray | slice) -> np.ndarray:
    """Each trial's part of one of the world's arrays, whose last axis is over trials or has length 1."""
    return np.moveaxis(array, -1, 0)[(trials % array.shape[-1], *given)]


def _start(
    world: Mapping[str, np.ndarray], shown: np.ndarray, before: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's first state and first observation. The state is NONE if none can give what is to be `shown`.

    `before` is the state in which the trial before it ended, where that matters.
    """
    trials = np.arange(len(shown))
    chances = _entries(world["initial"], trials) if before is None else _entries(world["between"], trials, before)
    if "first_observation" not in world:
        return pick(rng, chances), np.full(len(shown), NONE)
    likelihood = _entries(world["first_observation"], trials, slice(None), shown)
    chances = np.where(shown[:, None] == NONE, chances, chances * likelihood)
    state = pick(rng, chances)
    seen = np.where(shown == NONE, pick(rng, _entries(world["first_observation"], trials, state)), shown)
    return np.where(chances.any(axis=1), state, NONE), seen


def _impossible_start(trial: pd.Series, follows_a_trial: bool) -> InputError:
    where = "after the state in which the trial before ended" if follows_a_trial else "under its conditions"
    named = ", ".join(f"{name} {trial[name]}" for name in ("participant", "session", "trial") if name in trial)
    return InputError(
        f"The design fixes observation_0 at '{trial['observation_0']}', but the trial of {named} cannot start with "
        f"that {where}. Correct the design, or leave the cell empty for a random start."
    )


def _run(
    graph: Graph,
    worlds: Sequence[Mapping[str, np.ndarray]],
    turn: Turn,
    place: np.ndarray,
    forced: np.ndarray,
    imposed: np.ndarray,
    start: tuple[np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The actions, observations, nodes and states of trials that do not depend on each other.

    `worlds` has the arrays of each step, or of all. `place` is each trial's in the turn, and `start` its first state
    and first observation.
    """
    n_trials, horizon = forced.shape
    actions, seen = np.full((n_trials, horizon), NONE), np.full((n_trials, horizon + 1), NONE)
    live, nodes, states = np.arange(n_trials), actions.copy(), actions.copy()

    def sample(name: str, *given: np.ndarray) -> np.ndarray:
        return pick(rng, _entries(worlds[step % len(worlds)][name], live, *given))

    state, seen[:, 0] = start
    node = graph.root[seen[:, 0]] if "first_observation" in worlds[0] else np.zeros(n_trials, int)
    for step in range(horizon):
        if (node == IMPOSSIBLE).any():
            raise InputError(_UNFORESEEN)
        policy, offered = turn.at(place[live], node.clip(0))
        going = (node >= 0) & offered.any(axis=1)
        live, state, node, policy, offered = (each[going] for each in (live, state, node, policy, offered))
        named = offered & (np.arange(offered.shape[1]) == imposed[live, step, None])
        external = np.where(named.any(axis=1, keepdims=True), named, offered)
        action = actions[live, step] = pick(rng, np.where(forced[live, step, None], external, policy))
        nodes[live, step] = node
        state = states[live, step] = sample("transition", action, state)
        seen[live, step + 1] = sample("observation", action, state)
        node = graph.child[node, action, seen[live, step + 1]]
    return actions, seen, nodes, states
