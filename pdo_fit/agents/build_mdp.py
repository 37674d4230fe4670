"""Build the belief MDP of a batch of trials, from the task, the parameters' values and what has been learned."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pdo_fit.agents.habits import log_priors
from pdo_fit.agents.learners.dirichlet_counts import by_level
from pdo_fit.agents.learners.state import LearnerState, assumptions
from pdo_fit.agents.utilities import available_on, by_node
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP, assemble, state_utility
from pdo_fit.planning.forward_backward import FEW_STEPS
from pdo_fit.planning.rolled import roll
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.compiled import Context
from pdo_fit.pomdp.parameters import Array

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent


_FEW_NODES = 12  # up to this size, as up to `FEW_STEPS`, code that is unrolled over the steps runs fastest


def is_large(bound: "BoundAgent", graph: Graph) -> bool:
    """Whether compiled code holds the graph as one step, in a `RolledMDP`."""
    if bound.format_1 or bound.task.compiled.keeps_history:
        return False
    # Unrolled, a learner's steps each pay only for the learned rows that they use.
    return len(graph.levels) > FEW_STEPS or (len(graph) > _FEW_NODES and not bound.learns)


def build_mdp(
    bound: "BoundAgent", graph: Graph, values: Values, previous: Array | None, memory: LearnerState, rolled: bool
) -> BeliefMDP:
    """For complete `values`. `previous[step, batch]` is the action chosen in the trial before, or -1."""
    task = bound.task
    repeats = None if previous is None else np.arange(len(task.actions))[:, None] == previous[:, None]
    dynamics, _, recent_choices, payoff = assumptions(task, values, memory, repeats)

    def utility_in(context: Context) -> Array:
        known = task.compiled.utility(context, values)
        return known if payoff is None else known + payoff[:, None, :, None]

    levels = [graph.one_of_each(graph.context_label)] if rolled else graph.levels
    available = available_on(task, levels, values)
    priors = log_priors(task, bound.habits, levels, values, available, recent_choices)
    if rolled:
        (utility,) = by_node(task.utility, levels, utility_in)
        mdp: BeliefMDP = roll(graph, dynamics, utility, available[0], priors[0])
    else:
        utilities = by_node(task.utility, levels, lambda context: state_utility(dynamics, utility_in(context)))
        in_use = by_level(task, graph, values, dynamics)
        mdp = assemble(graph, dynamics, in_use, utilities, available, priors, ends_without_offer=not bound.format_1)

    discount = values["discount"] if "discount" in bound.foresight else 1.0
    lookahead = int(values["lookahead"]) if "lookahead" in bound.foresight else task.horizon
    return replace(mdp, discount=discount, lookahead=lookahead if lookahead < len(graph.levels) else None)
