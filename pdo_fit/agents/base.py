"""The one interface of planners and learners.

A `Learner` carries a state from trial to trial: `start`, then `update` after each trial. An `Agent` is a learner that
also chooses, by `plan`. A `Planner` carries nothing of its own, and `Task.with_learning` adds `TaskLearner`s beside
any agent. `learners/scan.py` runs them all in one loop. Every array of a state has a last axis over a batch of trials.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pdo_fit.planning.backward_induction import Plan, expected_utility
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task, for_planners

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent, Play
    from pdo_fit.agents.learners.scan import TrialPosterior

BETA = Parameter(1.0, "positive", spread=1.5)
RATE = Parameter(0.3, "probability", spread=1.5)
CURIOSITY = Parameter(1.0, spread=1.5)
MOST_ENTRIES = 64  # of a learned array or a state, past which its entries are not listed as regressors

# Named numbers, each `[batch]`: those that hold before a trial, and those that follow from its outcome.
Regressors = tuple[dict[str, Array], dict[str, Array]]


class Learner:
    """Something that is carried from trial to trial. By default, nothing."""

    key: ClassVar[str]  # of its state in a `LearnerState`

    def start(self, bound: "BoundAgent", graph: Graph, values: Values, batch: int) -> Any:
        """The state before the first trial."""
        return None

    def update(self, state: Any, trial: "TrialPosterior") -> Any:
        """The state after a trial. The loop over trials discards it where the trial was missed."""
        return state

    def between_trials(self, states: Mapping[str, Any], task: Task, values: Values) -> Any:
        """The state as the next trial begins, from all the updated states. Time passes in a missed trial too."""
        return states[self.key]

    def regressors(self, state: Any, trial: "TrialPosterior", play: "Play") -> Regressors:
        """What `Fit.regressors` lists for a trial that began in `state`."""
        return {}, {}


class Assumptions(NamedTuple):
    """What an agent plans a trial with."""

    dynamics: dict[str, Array]
    belief: Float[Array, "state batch"] | None  # in place of the dynamics' `initial`
    recent_choices: Float[Array, "step action batch"] | None  # what `stickiness` multiplies
    payoff: Float[Array, "action state batch"] | None = None  # the mean that it expects, which adds to the utility


class TaskLearner(Learner, ABC):
    """What any agent can learn about a task. It acts on choices by changing what the agent plans with."""

    @abstractmethod
    def is_used(self, task: Task) -> bool:
        """Whether the task asks for it."""

    @abstractmethod
    def parameters(self, task: Task) -> Mapping[str, Parameter]:
        """Those that it adds to a task that uses it."""

    @abstractmethod
    def inform(self, state: Any, assumed: Assumptions, task: Task, values: Values) -> Assumptions:
        """`assumed`, with what has been learned. A `state` of None stands for the first trial."""


@dataclass(frozen=True, eq=False)
class Agent(Learner, ABC):
    """A theory of choice. Habits, stickiness and lapse come with every agent.

    Args:
        name: What flags, model files and outputs call it.
        parameters: Its own parameters.
        free: The parameters that a fit frees unless the user says otherwise.
        free_if_identified: Those that it frees only where the design can tell them from the others.
        frees_habits: If False, the habits are fixed unless freed, since its own parameters play their part.
        options: Whole-number settings and their defaults. They are set as parameters are fixed, but cannot be freed.
    """

    key: ClassVar[str] = "agent"

    name: str
    parameters: Mapping[str, Parameter]
    _: KW_ONLY
    free: tuple[str, ...] = ("beta",)
    free_if_identified: tuple[str, ...] = ()
    frees_habits: bool = True
    options: Mapping[str, int] = field(default_factory=dict)

    def settled(self, task: Task) -> Task:
        """The task as this agent plays it. An agent that cannot play it raises an `InputError`."""
        return task

    @abstractmethod
    def plan(self, state: Any, mdp: BeliefMDP, bound: "BoundAgent", graph: Graph, values: Values) -> Plan:
        """The policy at every decision node, before lapses. A `state` of None stands for the first trial."""


@dataclass(frozen=True, eq=False)
class Planner(Agent):
    """An agent whose policy follows from the belief MDP and the parameters' values alone, by `solve`.

    One that `looks_ahead` has a `discount` and a `lookahead`, which reach it through the MDP.
    """

    solve: Callable[[BeliefMDP, Values], Plan]
    looks_ahead: bool = field(default=True, kw_only=True)

    def settled(self, task: Task) -> Task:
        return for_planners(task) if self.looks_ahead else task

    def plan(self, state: None, mdp: BeliefMDP, bound: "BoundAgent", graph: Graph, values: Values) -> Plan:
        return self.solve(mdp, values)

    def regressors(self, state: None, trial: "TrialPosterior", play: "Play") -> Regressors:
        record, shapes = trial.record, [step.level.child.shape[:2] for step in play.mdp.steps]
        utility = jnp.concatenate(
            [
                jnp.broadcast_to(step.utility, (*shape, len(record.missed)))
                for step, shape in zip(play.mdp.steps, shapes, strict=True)
            ]
        )
        by_move = utility[record.nodes, record.actions, np.arange(len(record.missed))]
        was_seen = jnp.stack(list(trial.moves.observations)).sum(axis=1)
        expected = jnp.where(record.nodes >= 0, by_move * was_seen, 0).sum(axis=0)
        before = {"expected_utility": expected_utility(play.mdp, play.log_policy)}
        return before, {"prediction_error": trial.utilities().sum(axis=0) - expected}
