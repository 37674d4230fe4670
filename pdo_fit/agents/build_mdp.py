"""Build the belief MDP of a batch of trials, from the task, the parameters' values and what has been learned."""

from typing import TYPE_CHECKING

import numpy as np

from pdo_fit.agents.habits import log_priors
from pdo_fit.agents.learners.dirichlet_counts import by_level
from pdo_fit.agents.learners.state import LearnerState, assumptions
from pdo_fit.agents.utilities import available_on, by_node
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP, assemble, state_utility
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent


def build_mdp(
    bound: "BoundAgent", graph: Graph, values: Values, previous: Array | None, memory: LearnerState
) -> BeliefMDP:
    """For complete `values`. `previous[step, batch]` is the action chosen in the trial before, or -1."""
    task = bound.task
    repeats = None if previous is None else np.arange(len(task.actions))[:, None] == previous[:, None]
    dynamics, _, recent_choices = assumptions(task, values, memory, repeats)
    utilities = by_node(
        task.utility, graph.levels, lambda context: state_utility(dynamics, task.compiled.utility(context, values))
    )
    available = available_on(task, graph.levels, values)
    priors = log_priors(task, bound.habits, graph, values, available, recent_choices)
    in_use = by_level(task, graph, values, dynamics)
    return assemble(graph, dynamics, in_use, utilities, available, priors, ends_without_offer=not bound.format_1)
