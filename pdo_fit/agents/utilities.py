"""A task's utilities at each node of a graph, before any expectation is taken."""

from functools import cache

import numpy as np

from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import ByNode
from pdo_fit.pomdp.arrays import Values, arguments
from pdo_fit.pomdp.compiled import Context
from pdo_fit.pomdp.task import Task


def utilities_on(task: Task, graph: Graph, values: Values) -> list[ByNode]:
    """For each level, arrays `[action, state, next state, observation, batch]`, in which any axis may have length 1."""
    asked = [name for name in Context._fields if name in arguments(task.utility)]
    utility = cache(lambda context: task.compiled.utility(context, values))
    by_level = []
    for level in graph.levels:
        seen: dict[Context, int] = {}
        views = (Context(**{name: getattr(context, name) for name in asked}) for context in level.contexts)
        which = np.array([seen.setdefault(view, len(seen)) for view in views])
        by_level.append(ByNode([utility(view) for view in seen], which))
    return by_level
