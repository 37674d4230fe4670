"""Learning a habit: a running mean of the participant's own free choices, which `stickiness` multiplies."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jaxtyping import Float

from pdo_fit.agents.base import Assumptions, TaskLearner
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.numerics import one_hot
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent
    from pdo_fit.agents.learners.scan import TrialPosterior

Kernel = Float[Array, "step action batch"]


class ChoiceKernel(TaskLearner):
    """Each step's mean moves towards the choice made there, at `habit_rate`."""

    key = "choice_kernel"

    def is_used(self, task: Task) -> bool:
        return bool(task.learning and task.learning.habit)

    def parameters(self, task: Task) -> Mapping[str, Parameter]:
        return {"habit_rate": Parameter(0.2, "probability", spread=1.5)}

    def start(self, bound: "BoundAgent", graph: Graph, values: Values, batch: int) -> Kernel:
        return jnp.zeros((bound.task.horizon, len(bound.task.actions), batch))

    def inform(self, state: Kernel | None, assumed: Assumptions, task: Task, values: Values) -> Assumptions:
        return assumed if state is None else assumed._replace(recent_choices=state)

    def update(self, state: Kernel, trial: "TrialPosterior") -> Kernel:
        chosen = one_hot(trial.record.chosen, len(trial.bound.task.actions))
        return state + trial.values["habit_rate"] * (chosen - state * chosen.sum(axis=1, keepdims=True))
