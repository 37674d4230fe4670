"""Learning from trial to trial. It depends on the recorded moves and not on the policy, so it runs before planning."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdo_fit.agents.adapters import Offer
from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.learners.state import LearnerState, believed, between, learned_rows, only_learned
from pdo_fit.agents.utilities import utilities_on
from pdo_fit.errors import InputError
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.forward_backward import Moves, Smoothed, smooth
from pdo_fit.planning.numerics import contract
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array


class TrialData(NamedTuple):
    """What happened in a batch of trials, as indices, with -1 for nothing.

    A missed trial holds another trial's moves, so that an update is defined on it before it is thrown away.
    """

    actions: Array  # [step, batch]
    chosen: Array  # [step, batch]: the actions that were not forced
    seen: Array  # [1 + step, batch]
    nodes: Array  # [step, batch]
    missed: Array  # [batch]

    def flat(self) -> "TrialData":
        """With a batch of several axes made one."""
        return TrialData._make(leaf.reshape(*leaf.shape[: leaf.ndim - self.missed.ndim], -1) for leaf in self)


def one_hot(indices: Array, size: int) -> Array:
    """`[..., batch]` becomes `[..., size, batch]`."""
    return (indices[..., None, :] == np.arange(size)[:, None]) * 1.0


class TrialPosterior:
    """A batch of finished trials, as the agent understands them."""

    def __init__(
        self, bound: BoundAgent, graph: Graph, values: Values, memory: LearnerState, record: TrialData
    ) -> None:
        task = bound.task
        self.bound, self.graph, self.values, self.memory, self.record = bound, graph, values, memory, record
        seen = one_hot(record.seen, len(task.observations))
        self.moves = Moves(seen[0], one_hot(record.actions, len(task.actions)), seen[1:])
        self.model = believed(task, values, memory.counts)
        self.dynamics = self.model if memory.belief is None else self.model | {"initial": memory.belief}
        self.smoothed: Smoothed = smooth(self.dynamics, self.moves)

    def utilities(self) -> Array:
        """`[step, batch]`: what each move earned; where that depends on the hidden state, in expectation."""
        received = []
        for step, by_node in enumerate(utilities_on(self.bound.task, self.graph, self.values)):
            action, seen = self.moves.actions[step], self.moves.observations[step]
            utility = by_node.stacked()
            if len(utility) > 1:
                utility = (
                    one_hot(self.record.nodes[step] - self.graph.offsets[step], len(utility))[:, None, None, None, None]
                    * utility
                ).sum(axis=0)[None]
            utility = (utility[0] * action[:, None, None, None] * seen).sum(axis=(0, 3))
            hidden = utility.shape[:2] != (1, 1)
            received.append((utility * self.smoothed.pairs[step]).sum(axis=(0, 1)) if hidden else utility[0, 0])
        return jnp.pad(jnp.stack(received), ((0, len(self.moves.actions) - len(received)), (0, 0)))

    def offer(self) -> Offer:
        """What a rule may ask about the trial. A move whose outcome was not recorded is left out."""
        done = self.moves.observations.sum(axis=1, keepdims=True)
        return {
            "state": lambda: self.memory.state,
            "first_observation": lambda: self.moves.first_observation,
            "actions": lambda: self.moves.actions * done,
            "observations": lambda: self.moves.observations,
            "utilities": self.utilities,
            "nodes": lambda: one_hot(self.record.nodes, len(self.graph)) * done,
        }

    def counts(self) -> dict[str, Array]:
        """What the trial adds to the learned rows."""
        added = {}
        for name, start in self.bound.task.compiled.counts.items():
            expected = only_learned(self.smoothed.counts(name, self.moves), start)
            added[name] = self.values["count_increment"] * expected * (learned_rows(start) > 0)
        return added

    def learned(self) -> LearnerState:
        """The memory for the next trial. A missed trial teaches nothing, but the world moves on during it."""
        task, values, old, missed = self.bound.task, self.values, self.memory, self.record.missed
        counts = {name: (1 - values["forgetting"]) * old.counts[name] + added for name, added in self.counts().items()}
        recent = old.recent
        if recent is not None:
            chosen = one_hot(self.record.chosen, len(task.actions))
            recent = recent + values["habit_rate"] * (chosen - recent * chosen.sum(axis=1, keepdims=True))
        state = None
        if self.bound.rule:
            state = self.bound.caller(self.graph, values)("update", len(missed), self.offer())
            _require_same_form(state, old.state)
        new = LearnerState(None if old.belief is None else self.smoothed.filtered[-1], counts, recent, state)
        new = jax.tree.map(lambda before, after: jnp.where(missed, before, after), old, new)
        if new.belief is None:
            return new
        initial = believed(task, values, new.counts)["initial"]
        return new._replace(belief=contract("s,st->t", new.belief, between(task, values, initial)))


def _require_same_form(after: Any, before: Any) -> None:
    forms = [jax.tree.map(lambda leaf: leaf.shape[:-1], state) for state in (after, before)]
    if forms[0] != forms[1]:
        raise InputError(f"The agent's update must return a state shaped like its start, {forms[1]}, not {forms[0]}.")


def fresh(bound: BoundAgent, graph: Graph, values: Values, batch: int) -> LearnerState:
    """The memory of participants who have played no trial."""
    task = bound.task
    initial = believed(task, values, {})["initial"]
    return LearnerState(
        jnp.broadcast_to(initial, (len(initial), batch)) if task.compiled.carries_state else None,
        {name: jnp.zeros((*learned_rows(start).shape[:2], batch)) for name, start in task.compiled.counts.items()},
        jnp.zeros((task.horizon, len(task.actions), batch)) if task.compiled.drifts else None,
        bound.caller(graph, values)("start", batch, {}) if bound.rule else None,
    )


def recall(bound: BoundAgent, graph: Graph, values: Values, record: TrialData) -> LearnerState:
    """The memory before each trial, for complete `values`.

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
