"""The loop over trials. Learning depends on the recorded moves and not on the policy, so it runs before planning."""

from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from pdo_fit.agents.base import Learner
from pdo_fit.agents.bound import BoundAgent, Play
from pdo_fit.agents.learners.state import TASK_LEARNERS, LearnerState, assumptions
from pdo_fit.agents.utilities import by_node
from pdo_fit.planning.backward_induction import effort
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.forward_backward import FEW_STEPS, Moves, Smoothed, smooth
from pdo_fit.planning.numerics import contract, one_hot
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
    payoffs: Float[Array, "step batch"] | None = None  # if the task has them, with 0 for nothing

    def flat(self) -> "TrialData":
        """With a batch of several axes made one."""
        return jax.tree.map(lambda leaf: leaf.reshape(*leaf.shape[: leaf.ndim - self.missed.ndim], -1), self)


class TrialPosterior:
    """The posterior over hidden states after each trial of a batch, from which every learner updates."""

    def __init__(
        self, bound: BoundAgent, graph: Graph, values: Values, memory: LearnerState, record: TrialData
    ) -> None:
        task = bound.task
        self.bound, self.graph, self.values, self.memory, self.record = bound, graph, values, memory, record
        seen = one_hot(record.seen, len(task.observations))
        self.moves = Moves(seen[0], one_hot(record.actions, len(task.actions)), seen[1:])

    @cached_property
    def smoothed(self) -> Smoothed:
        return smooth(assumptions(self.bound.task, self.values, self.memory).dynamics, self.moves)

    def utilities(self) -> Float[Array, "step batch"]:
        """What each move earned, with its payoff; where that depends on the hidden state, in expectation."""
        task, label = self.bound.task, self.graph.context_label
        contexts = self.graph.one_of_each(label)
        (by_context,) = by_node(task.utility, [contexts], lambda context: task.compiled.utility(context, self.values))
        utility = by_context.table()  # [distinct, action, state, next state, observation, batch]
        if len(utility) > 1 and len(self.graph.levels) <= FEW_STEPS:
            # Products compile to faster code than indices do, but their number grows with the square of the moves.
            is_its_own = by_context.which[label][:, None, None] == np.arange(len(utility))[:, None]
            share = contract("kn,nd->kd", one_hot(self.record.nodes, len(label)), is_its_own * 1.0)
            utility = (share[:, :, None, None, None, None] * utility).sum(axis=1)
        elif len(utility) > 1:
            which = jnp.asarray(by_context.which[label])[self.record.nodes]
            utility = jnp.take_along_axis(utility, which[:, None, None, None, None], axis=0)
        made = self.moves.actions[:, :, None, None, None] * self.moves.observations[:, None, None, None]
        utility = (utility * made).sum(axis=(1, 4))
        is_hidden = utility.shape[1:3] != (1, 1)
        earned = (utility * self.smoothed.pairs).sum(axis=(1, 2)) if is_hidden else utility[:, 0, 0]
        return earned if self.record.payoffs is None else earned + self.record.payoffs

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
    _, memories = jax.lax.scan(step, start, (by_trial, jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -2, 0), record)))
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, -2).reshape(*leaf.shape[1:-1], -1), memories)
