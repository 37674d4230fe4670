"""Learning what actions pay, where a payoff may be any number: a mean that starts from a prior, and forgets."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pdo_fit.agents.base import MOST_ENTRIES, Assumptions, Regressors, TaskLearner
from pdo_fit.agents.learners.dirichlet_counts import count_parameters
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent, Play
    from pdo_fit.agents.learners.scan import TrialPosterior


class Sums(NamedTuple):
    """What has been added to the starting counts, and the payoffs under the same weights."""

    count: Float[Array, "action state batch"]
    payoff: Float[Array, "action state batch"]


class PayoffMeans(TaskLearner):
    """Dirichlet counts over every number that could be paid, whose starting counts have the mean `prior_payoff`."""

    key = "payoffs"

    def is_used(self, task: Task) -> bool:
        return task.compiled.payoff_counts is not None

    def parameters(self, task: Task) -> Mapping[str, Parameter]:
        return {**count_parameters(task), "prior_payoff": Parameter(0.0)}

    def start(self, bound: "BoundAgent", graph: Graph, values: Values, batch: int) -> Sums:
        nothing = jnp.zeros((len(bound.task.actions), bound.task.compiled.n_states, batch))
        return Sums(nothing, nothing)

    def inform(self, state: Sums | None, assumed: Assumptions, task: Task, values: Values) -> Assumptions:
        return assumed._replace(payoff=_means(state or Sums(0.0, 0.0), task, values))

    def update(self, state: Sums, trial: "TrialPosterior") -> Sums:
        recorded = trial.moves.observations.sum(axis=1)[:, None, None]
        weight = trial.values["count_increment"] * trial.smoothed.arrivals(trial.moves) * recorded
        kept, payoffs = 1 - trial.values["forgetting"], jnp.expand_dims(jnp.asarray(trial.record.payoffs), (1, 2))
        return Sums(kept * state.count + weight.sum(axis=0), kept * state.payoff + (weight * payoffs).sum(axis=0))

    def regressors(self, state: Sums | None, trial: "TrialPosterior", play: "Play") -> Regressors:
        task = trial.bound.task
        if state is None or state.count[..., 0].size > MOST_ENTRIES:
            return {}, {}
        means, states = _means(state, task, trial.values), task.compiled.states
        return {f"payoff[{task.actions[a]}, {states[s]}]": means[a, s] for a, s in np.ndindex(means.shape[:2])}, {}


def _means(state: Sums, task: Task, values: Values) -> Float[Array, "action state batch"]:
    """0 where the starting count is 0: the agent knows that such a move pays nothing."""
    start = np.asarray(task.compiled.payoff_counts)[..., None]
    prior = values["prior_count"] * np.where(start > 0, start, 1)
    means = (prior * values["prior_payoff"] + state.payoff) / (prior + state.count)
    return means if start.all() else means * (start > 0)
