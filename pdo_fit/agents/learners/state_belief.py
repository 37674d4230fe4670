"""Learning the hidden state: the belief at the end of one trial is the prior of the next."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pdo_fit.agents.base import MOST_ENTRIES, Assumptions, Regressors, TaskLearner
from pdo_fit.agents.learners.dirichlet_counts import DirichletCounts, at_mean
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.numerics import contract, safe_log
from pdo_fit.pomdp.arrays import Values, evaluate
from pdo_fit.pomdp.learning import HAZARD
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent, Play
    from pdo_fit.agents.learners.scan import TrialPosterior

Belief = Float[Array, "state batch"]


class StateBelief(TaskLearner):
    """Bayes' rule within a trial, and the agent's `between` array from one trial to the next."""

    key = "belief"

    def is_used(self, task: Task) -> bool:
        return task.compiled.carries_state

    def parameters(self, task: Task) -> Mapping[str, Parameter]:
        """A task with a `between` array of its own has declared what that needs."""
        return {"hazard": HAZARD} if task.learning and task.learning.state else {}

    def start(self, bound: "BoundAgent", graph: Graph, values: Values, batch: int) -> Belief:
        initial = _initial(bound.task, values, {})
        return jnp.broadcast_to(initial, (len(initial), batch))

    def inform(self, state: Belief | None, assumed: Assumptions, task: Task, values: Values) -> Assumptions:
        return assumed._replace(belief=state)

    def update(self, state: Belief, trial: "TrialPosterior") -> Belief:
        return trial.smoothed.filtered[-1]

    def between_trials(self, states: Mapping[str, Any], task: Task, values: Values) -> Belief:
        return contract("s,st->t", states[self.key], between(task, values, _initial(task, values, states)))

    def regressors(self, state: Belief | None, trial: "TrialPosterior", play: "Play") -> Regressors:
        names, smoothed = trial.bound.task.compiled.states, trial.smoothed
        before = {}
        if len(names) <= MOST_ENTRIES:
            before = {f"belief[{name}]": smoothed.predicted[0][s] for s, name in enumerate(names)}
        new, old = smoothed.filtered, smoothed.predicted
        return before, {
            "surprise": -jnp.log(smoothed.evidence).sum(axis=0),
            "information_gain": (new * (safe_log(new) - safe_log(old))).sum(axis=(0, 1)),
        }


def _initial(task: Task, values: Values, states: Mapping[str, Any]) -> Belief:
    """The distribution from which the agent expects a state to be redrawn, which it may be learning too."""
    return at_mean(task.compiled.dynamics(values), states.get(DirichletCounts.key), task, values)["initial"]


def between(task: Task, values: Values, initial: Belief) -> Float[Array, "state next_state batch"]:
    """How the agent expects the state to change from one trial to the next."""
    if (source := task.compiled.source("between", world=False)) is not None:
        return evaluate(source, values)
    hazard = values["hazard"] if task.compiled.carries_state else 1.0
    return (1 - hazard) * np.eye(len(initial))[..., None] + hazard * initial
