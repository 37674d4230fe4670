"""The loop over trials. Learning depends on the recorded moves and not on the policy, so it runs before planning."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from pdo_fit.agents.base import Learner
from pdo_fit.agents.bound import BoundAgent, Play
from pdo_fit.agents.learners.state import TASK_LEARNERS, LearnerState, assumptions
from pdo_fit.agents.utilities import utilities_on
from pdo_fit.planning.backward_induction import effort
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.forward_backward import Moves, smooth
from pdo_fit.planning.numerics import one_hot
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array


class TrialData(NamedTuple):
    """What happened in a batch of trials, as indices, with -1 for nothing.

    A missed trial holds another trial's moves, so that an update is defined on it before it is thrown away.
    """

    actions: Int[Array, "step batch"]
    chosen: Int[Array, "step batch"]  # the actions that were not forced
    seen: Int[Array, "step+1 batch"]
    nodes: Int[Array, "step batch"]
    missed: Bool[Array, " batch"]

    def flat(self) -> "TrialData":
        """With a batch of several axes made one."""
        return TrialData._make(leaf.reshape(*leaf.shape[: leaf.ndim - self.missed.ndim], -1) for leaf in self)


class TrialPosterior:
    """The posterior over hidden states after each trial of a batch, from which every learner updates."""

    def __init__(
        self, bound: BoundAgent, graph: Graph, values: Values, memory: LearnerState, record: TrialData
    ) -> None:
        task = bound.task
        self.bound, self.graph, self.values, self.memory, self.record = bound, graph, values, memory, record
        seen = one_hot(record.seen, len(task.observations))
        self.moves = Moves(seen[0], one_hot(record.actions, len(task.actions)), seen[1:])
        self.smoothed = smooth(assumptions(task, values, memory).dynamics, self.moves)

    def utilities(self) -> Float[Array, "step batch"]:
        """What each move earned; where that depends on the hidden state, in expectation."""
        received = []
        for step, by_node in enumerate(utilities_on(self.bound.task, self.graph, self.values)):
            action, seen = self.moves.actions[step], self.moves.observations[step]
            utility = by_node.stacked()
            if len(utility) > 1:
                node = one_hot(self.record.nodes[step] - self.graph.offsets[step], len(utility))
                utility = (node[:, None, None, None, None] * utility).sum(axis=0)[None]
            utility = (utility[0] * action[:, None, None, None] * seen).sum(axis=(0, 3))
            hidden = utility.shape[:2] != (1, 1)
            received.append((utility * self.smoothed.pairs[step]).sum(axis=(0, 1)) if hidden else utility[0, 0])
        return jnp.pad(jnp.stack(received), ((0, len(self.moves.actions) - len(received)), (0, 0)))

    def learned(self) -> LearnerState:
        """The state for the next trial. A missed trial teaches nothing, but the world moves on during it."""
        learners = self.bound.learners
        updated = {learner.key: learner.update(self.memory[learner.key], self) for learner in learners}
        updated = jax.tree.map(partial(jnp.where, self.record.missed), self.memory, updated)
        return {learner.key: learner.between_trials(updated, self.bound.task, self.values) for learner in learners}

    def regressors(self, play: Play) -> dict[str, Float[Array, " batch"]]:
        """Each trial's named quantities. Those that follow from its outcome are NaN where it was missed."""
        learners: list[Learner] = [self.bound.agent]
        if not self.bound.rule:
            # A planner has beliefs about the state whether or not it carries them over.
            learners += TASK_LEARNERS
        named = {"effort": effort(play.mdp, play.log_policy)}
        for learner in learners:
            before, after = learner.regressors(self.memory.get(learner.key), self, play)
            named |= before | {name: jnp.where(self.record.missed, np.nan, each) for name, each in after.items()}
        return {name: jnp.broadcast_to(each, self.record.missed.shape) for name, each in named.items()}


def fresh(bound: BoundAgent, graph: Graph, values: Values, batch: int) -> LearnerState:
    """The state of participants who have played no trial."""
    return {learner.key: learner.start(bound, graph, values, batch) for learner in bound.learners}


def recall(bound: BoundAgent, graph: Graph, values: Values, record: TrialData) -> LearnerState:
    """The state before each trial, for complete `values`.

    In `record` the batch is two axes, `[trial, run]`, where a run is a sequence of trials that starts afresh. In
    `values` and in the result they are one.
    """
    n_trials, n_runs = record.missed.shape
    constants = {name: value for name, value in values.items() if not jnp.ndim(value)}
    by_trial = {name: value.reshape(n_trials, n_runs) for name, value in values.items() if name not in constants}

    # Working a trial out again is cheaper than keeping all its intermediate values for the gradient.
    @partial(jax.checkpoint, prevent_cse=False)
    def step(memory: LearnerState, trial: tuple[Values, TrialData]) -> tuple[LearnerState, LearnerState]:
        return TrialPosterior(bound, graph, {**constants, **trial[0]}, memory, trial[1]).learned(), memory

    start = fresh(bound, graph, constants | {name: value[0] for name, value in by_trial.items()}, n_runs)
    _, memories = jax.lax.scan(step, start, (by_trial, TrialData(*(jnp.moveaxis(leaf, -2, 0) for leaf in record))))
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1), memories)
