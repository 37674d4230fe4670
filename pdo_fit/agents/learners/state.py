"""What a participant carries into a trial, and how it changes the agent's model of the task."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pdo_fit.planning.belief_graph import IMPOSSIBLE, Graph
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.arrays import Values, evaluate
from pdo_fit.pomdp.parameters import Array
from pdo_fit.pomdp.task import Task


class LearnerState(NamedTuple):
    """Each array has a last axis over a batch of trials. What is not learned is None."""

    belief: Array | None  # [state]: the next trial's `initial`
    counts: dict[str, Array]  # for each learned array, `[learned row, outcome]`: what was added to the starting counts
    recent: Array | None  # [step, action]: a running mean of the participant's own choices
    state: Any  # that of an agent that does not plan


def learned_rows(start: np.ndarray) -> np.ndarray:
    """The starting counts of the rows that are learned: `[learned row, outcome, 1]`."""
    return only_learned(start[..., None], start)


def alpha(task: Task, name: str, added: Array, values: Values) -> Array:
    """The Dirichlet counts of an array's learned rows: `[learned row, outcome, batch]`."""
    return values["prior_count"] * learned_rows(task.compiled.counts[name]) + added


def believed(task: Task, values: Values, counts: Mapping[str, Array]) -> dict[str, Array]:
    """The agent's arrays, with each learned row at the mean of its counts."""
    dynamics = task.compiled.dynamics(values)
    for name, start in task.compiled.counts.items():
        own = alpha(task, name, counts.get(name, 0.0), values)
        dynamics[name] = _with_rows(dynamics[name], start, own / own.sum(axis=1, keepdims=True))
    return dynamics


def _stretches(start: np.ndarray) -> list[tuple[bool, slice]]:
    """Unbroken stretches of rows, and whether each is learned. Slices differentiate far faster than gathers do."""
    learned = start.any(axis=-1).ravel()
    edges = [0, *(np.flatnonzero(np.diff(learned)) + 1), len(learned)]
    return [(bool(learned[first]), slice(first, last)) for first, last in itertools.pairwise(edges)]


def only_learned(array: Array, start: np.ndarray) -> Array:
    """From an array's own shape to `[learned row, outcome, batch]`."""
    rows = array.reshape(-1, *array.shape[-2:])
    return namespace(array).concatenate([rows[stretch] for learned, stretch in _stretches(start) if learned])


def _with_rows(array: Array, start: np.ndarray, rows: Array) -> Array:
    xp, known, parts = namespace(array, rows), array.reshape(-1, *array.shape[-2:]), []
    for learned, stretch in _stretches(start):
        size = stretch.stop - stretch.start
        part, rows = (rows[:size], rows[size:]) if learned else (known[stretch], rows)
        parts.append(xp.broadcast_to(part, (*part.shape[:2], max(array.shape[-1], rows.shape[-1]))))
    return xp.concatenate(parts).reshape(*start.shape, -1)


def by_level(task: Task, graph: Graph, values: Values, dynamics: Mapping[str, Array]) -> list[dict[str, Array]]:
    """The arrays for each step. One that offers no action with learned rows keeps the task's own, which cost less."""
    known, levels = task.compiled.dynamics(values) if task.compiled.counts else {}, []
    for level in graph.levels:
        offered = (level.child != IMPOSSIBLE).any(axis=(0, 2))
        idle = [name for name, start in task.compiled.counts.items() if name != "initial" and not start[offered].any()]
        levels.append({**dynamics, **{name: known[name] for name in idle}})
    return levels


def between(task: Task, values: Values, initial: Array) -> Array:
    """`[state, next state, batch]`: how the agent expects the state to change from one trial to the next."""
    if (source := task.compiled.source("between", world=False)) is not None:
        return evaluate(source, values)
    hazard = values["hazard"] if task.compiled.carries_state else 1.0
    return (1 - hazard) * np.eye(len(initial))[..., None] + hazard * initial


def any_learned(task: Task, dynamics: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays at random values of whatever learning can change, so that a graph built on them holds throughout."""
    rng, probes = np.random.default_rng(0), dict(dynamics)
    size = max(2, *(array.shape[-1] for array in dynamics.values()))
    for name, start in {
        **task.compiled.counts,
        **({"initial": np.ones(task.compiled.n_states)} if task.compiled.carries_state else {}),
    }.items():
        support = learned_rows(start) > 0
        rows = support * rng.uniform(0.5, 1.5, (*support.shape[:2], size))
        probes[name] = _with_rows(dynamics[name], start, rows / rows.sum(axis=1, keepdims=True))
    return probes
