"""Build a task's belief graph so that it holds for every value that its arrays will be given."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from pdo_fit.agents.memory import any_learned
from pdo_fit.planning.graph import Graph, build_graph, log_key, support_key
from pdo_fit.tasks import checks
from pdo_fit.tasks.arrays import Values, arguments, is_traced
from pdo_fit.tasks.task import DYNAMICS, Context, Task

_GENERIC_PROBES = 8
_MOST_PROBES = 32

Probes = tuple[tuple[str, tuple[float, ...]], ...]


def graph_for(task: Task, values: Values) -> Graph:
    """The agent's graph. A value that is traced or None is unknown: only what is equal at random values then merges."""
    needed = task._needs(*DYNAMICS)
    known = [name for name in needed if values[name] is not None and not is_traced(values[name])]
    rows = np.zeros((1, 0))
    if known:
        rows = np.unique(np.column_stack(np.broadcast_arrays(*(np.atleast_1d(values[name]) for name in known))), axis=0)
    if len(rows) > _MOST_PROBES:
        spaced = np.linspace(0, len(rows) - 1, _MOST_PROBES).astype(int)
        rows = rows[np.unique([*spaced, *rows.argmin(axis=0), *rows.argmax(axis=0)])]
    if len(known) < len(needed):
        rows = rows[np.arange(max(len(rows), _GENERIC_PROBES)) % len(rows)]
    probes = _generic(task, len(rows)) | dict(zip(known, rows.T, strict=True))
    return _graph(task, tuple((name, tuple(probes[name].tolist())) for name in needed), log_key)


def action_groups(task: Task) -> list[list[str]]:
    """The sets of actions that are offered together, directly or through a shared action, in the task's order."""
    generic = _generic(task, _GENERIC_PROBES)
    contexts = {Context()}
    if set(arguments(task.available)) & set(Context._fields):
        probes = tuple((name, tuple(generic[name].tolist())) for name in task._needs(*DYNAMICS))
        contexts = {context for level in _graph(task, probes, support_key).levels for context in level.contexts}
    groups: list[set[str]] = []
    for offer in {frozenset(_on_offer(task, context, generic)) for context in contexts}:
        joined = set(offer).union(*(group for group in groups if group & offer))
        groups = [*(group for group in groups if not group & offer), joined]
    ordered = [[action for action in task.actions if action in group] for group in groups]
    return sorted(ordered, key=lambda group: task.actions.index(group[0]))


def _generic(task: Task, size: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {name: quantity.generic(rng, size) for name, quantity in task._quantities.items()}


def _on_offer(task: Task, context: Context, generic: Values) -> list[str]:
    # Only a literal False rules an action out for good: any other value may turn on the conditions.
    return [action for action, offered in task._offers(context, generic).items() if offered is not False]


@lru_cache(maxsize=64)
def _graph(task: Task, probes: Probes, key: Callable[[np.ndarray], bytes]) -> Graph:
    dynamics = task._dynamics({name: np.array(values) for name, values in probes})
    checks.distributions(dynamics)
    dynamics = any_learned(task, dynamics)
    generic = _generic(task, _GENERIC_PROBES)

    def offered(context: Context) -> list[int]:
        return sorted(task.actions.index(action) for action in _on_offer(task, context, generic))

    def advance(context: Context, action: int | None, observation: int) -> Context | None:
        return task._advance(context, None if action is None else task.actions[action], task.observations[observation])

    return build_graph(dynamics, Context(), offered, advance, key)
