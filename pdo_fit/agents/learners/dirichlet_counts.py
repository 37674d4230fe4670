"""Learning the model: Dirichlet counts on rows of the task's arrays, with whose mean the agent plans."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, gammaln
from jaxtyping import Float

from pdo_fit.agents.base import MOST_ENTRIES, Assumptions, Regressors, TaskLearner
from pdo_fit.planning.belief_graph import IMPOSSIBLE, Graph
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent, Play
    from pdo_fit.agents.learners.scan import TrialPosterior

COUNTS = {"prior_count": Parameter(1.0, "positive"), "count_increment": Parameter(1.0, "positive", spread=1.5)}

# For each learned array, what has been added to its starting counts.
Added = Mapping[str, Float[Array, "learned_row outcome batch"]]


class DirichletCounts(TaskLearner):
    """After a trial, what was added shrinks by `forgetting`, and grows by the trial's expected counts."""

    key = "counts"

    def is_used(self, task: Task) -> bool:
        return bool(task.compiled.counts)

    def parameters(self, task: Task) -> Mapping[str, Parameter]:
        return count_parameters(task)

    def start(self, bound: "BoundAgent", graph: Graph, values: Values, batch: int) -> Added:
        starts = bound.task.compiled.counts
        return {name: jnp.zeros((*learned_rows(start).shape[:2], batch)) for name, start in starts.items()}

    def inform(self, state: Added | None, assumed: Assumptions, task: Task, values: Values) -> Assumptions:
        return assumed._replace(dynamics=at_mean(assumed.dynamics, state, task, values))

    def update(self, state: Added, trial: "TrialPosterior") -> Added:
        kept = 1 - trial.values["forgetting"]
        return {name: kept * state[name] + increment for name, increment in _increments(trial).items()}

    def regressors(self, state: Added, trial: "TrialPosterior", play: "Play") -> Regressors:
        task, states = trial.bound.task, trial.bound.task.compiled.states
        axes: dict[str, list[Sequence[str]]] = {
            "initial": [states],
            "transition": [task.actions, states, states],
            "observation": [task.actions, states, task.observations],
        }
        means = at_mean(task.compiled.dynamics(trial.values), state, task, trial.values)
        before: dict[str, Array] = {}
        after: dict[str, Array] = {}
        for name, increment in _increments(trial).items():
            start = task.compiled.counts[name]
            alpha = _alpha(start, state[name], trial.values)
            gain = dirichlet_kl(alpha + increment, alpha, axis=1).sum(axis=0)
            after["model_information_gain"] = after.get("model_information_gain", 0.0) + gain
            if np.count_nonzero(start) <= MOST_ENTRIES:
                for index in np.argwhere(start).tolist():
                    labels = ", ".join(axis[i] for axis, i in zip(axes[name], index, strict=True))
                    before[f"{name}[{labels}]"] = means[name][tuple(index)]
        return before, after


def count_parameters(task: Task) -> dict[str, Parameter]:
    """Those of everything that is learned by counting."""
    if task.learning and task.learning.by_design:
        return {**COUNTS, "forgetting": Parameter(0.0, "probability", typical=0.2, spread=1.5)}
    return {**COUNTS, "forgetting": Parameter(0.0, "probability")}


def at_mean(dynamics: Mapping[str, Array], added: Added | None, task: Task, values: Values) -> dict[str, Array]:
    """The agent's arrays, with each learned row at the mean of its counts."""
    means = dict(dynamics)
    for name, start in task.compiled.counts.items():
        alpha = _alpha(start, added[name] if added else 0.0, values)
        means[name] = with_rows(dynamics[name], start, alpha / alpha.sum(axis=1, keepdims=True))
    return means


def _alpha(start: np.ndarray, added: Array, values: Values) -> Float[Array, "learned_row outcome batch"]:
    return values["prior_count"] * learned_rows(start) + added


def _increments(trial: "TrialPosterior") -> Added:
    """What a trial adds to the learned rows."""
    added = {}
    for name, start in trial.bound.task.compiled.counts.items():
        expected = _only_learned(trial.smoothed.counts(name, trial.moves), start)
        added[name] = trial.values["count_increment"] * expected * (learned_rows(start) > 0)
    return added


def dirichlet_kl(after: Array, before: Array, axis: int = -1) -> Array:
    """`KL[Dir(after) || Dir(before)]` along an axis. An entry that is 0 in `before` is no outcome."""
    total, live = after.sum(axis, keepdims=True), before > 0
    normaliser = gammaln(total.sum(axis)) - gammaln(before.sum(axis))
    after, before = jnp.where(live, after, 1), jnp.where(live, before, 1)
    terms = gammaln(before) - gammaln(after) + (after - before) * (digamma(after) - digamma(total))
    return normaliser + terms.sum(axis)


def by_level(task: Task, graph: Graph, values: Values, dynamics: Mapping[str, Array]) -> list[dict[str, Array]]:
    """The arrays for each step. One that offers no action with learned rows keeps the task's own, which cost less."""
    known, levels = task.compiled.dynamics(values) if task.compiled.counts else {}, []
    for level in graph.levels:
        offered = (level.child != IMPOSSIBLE).any(axis=(0, 2))
        idle = [name for name, start in task.compiled.counts.items() if name != "initial" and not start[offered].any()]
        levels.append({**dynamics, **{name: known[name] for name in idle}})
    return levels


def learned_rows(start: np.ndarray) -> np.ndarray:
    """The starting counts of the rows that are learned: `[learned row, outcome, 1]`."""
    return _only_learned(start[..., None], start)


def _stretches(start: np.ndarray) -> list[tuple[bool, slice]]:
    """Unbroken stretches of rows, and whether each is learned. Slices differentiate far faster than gathers do."""
    learned = start.any(axis=-1).ravel()
    edges = [0, *(np.flatnonzero(np.diff(learned)) + 1), len(learned)]
    return [(bool(learned[first]), slice(first, last)) for first, last in itertools.pairwise(edges)]


def _only_learned(array: Array, start: np.ndarray) -> Array:
    """From an array's own shape to `[learned row, outcome, batch]`."""
    rows = array.reshape(-1, *array.shape[-2:])
    return namespace(array).concatenate([rows[stretch] for learned, stretch in _stretches(start) if learned])


def with_rows(array: Array, start: np.ndarray, rows: Array) -> Array:
    """`array`, with `rows` in place of those that are learned."""
    xp, known, parts = namespace(array, rows), array.reshape(-1, *array.shape[-2:]), []
    for learned, stretch in _stretches(start):
        size = stretch.stop - stretch.start
        part, rows = (rows[:size], rows[size:]) if learned else (known[stretch], rows)
        parts.append(xp.broadcast_to(part, (*part.shape[:2], max(array.shape[-1], rows.shape[-1]))))
    return xp.concatenate(parts).reshape(*start.shape, -1)
