"""A learner's log-likelihood in machine code, with participants side by side in the processor's vector registers.

One trial, its choices and what is learned from it, is traced as it is written. So every learner is served, users' own
included, unless its trial is too large or uses an operation that `machine_code` lacks.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from pdo_fit.agents.learners.scan import TrialData
from pdo_fit.likelihood.base import Total
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.planning.machine_code.from_jax import UnsuitableError
from pdo_fit.planning.machine_code.sequences import Recurrence, in_blocks
from pdo_fit.pomdp.parameters import Array

_STATIC = {"static": True}


class _Trials(NamedTuple):
    """All that is known of them. Each array's last axis is over the trials."""

    conditions: dict[str, Array]
    previous: Array | None
    record: TrialData
    scored: Int[Array, "step trial"]  # the node and action of each choice, as a place in its step's flattened policy


class _Packing(NamedTuple):
    """How a tree of arrays with a last axis over trials lies in the rows of one array."""

    structure: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...]  # the leading shape and the type of each

    @classmethod
    def of(cls, tree: Any) -> "_Packing":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple((leaf.shape[:-1], leaf.dtype) for leaf in leaves))

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape, _ in self.leaves]

    def pack(self, tree: Any, batch: int, xp: Any = jnp) -> Float[Array, "entry trial"]:
        pairs = zip(jax.tree.leaves(tree), self.leaves, strict=True)
        rows = [xp.broadcast_to(leaf, (*shape, batch)).reshape(-1, batch) for leaf, (shape, _) in pairs]
        return xp.concatenate([np.zeros((0, batch)), *rows])

    def unpack(self, entries: Float[Array, " entry"]) -> Any:
        """As a batch of one trial."""
        parts = zip(jnp.split(entries, np.cumsum(self.sizes)), self.leaves, strict=False)
        return self.structure.unflatten([part.reshape(*shape, 1).astype(kind) for part, (shape, kind) in parts])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _OverRuns(Total):
    """A run's log-likelihood stands in the row of its first trial."""

    policy_fn: PolicyFn = field(metadata=_STATIC)
    recurrence: Recurrence = field(metadata=_STATIC)
    first: TrialGroups  # the first trial of each run
    design_row: Int[Array, "place run"] | None  # None if each run keeps to the row of its first trial
    data: Float[Array, "block place entry lane"]

    def by_row(self, link_values: Array) -> Array:
        return jax.ops.segment_sum(self._by_run(link_values), self.first.design_row, link_values.shape[1])

    def __call__(self, link_values: Array) -> Array:
        return self._by_run(link_values).sum()

    def _by_run(self, link_values: Array) -> Array:
        natural = self.policy_fn.natural(link_values)
        memory = self.policy_fn.fresh(natural, self.first)
        start = _Packing.of(memory).pack(memory, len(self.first.design_row))
        rows = self.first.design_row[None] if self.design_row is None else self.design_row
        return self.recurrence.total(start, natural[:, rows], self.data)


def over_runs(policy_fn: PolicyFn, groups: TrialGroups, counts: Float[np.ndarray, "node action trial"]) -> Total | None:
    """For groups that have a record. None if this form cannot serve."""
    assert groups.record
    if jax.default_backend() != "cpu":
        return None
    by_step = [each.reshape(-1, each.shape[-1]) for each in np.split(counts, policy_fn.graph.offsets[1:-1])]
    scored = np.stack([np.where(each.any(axis=0), each.argmax(axis=0), -1) for each in by_step])
    trials = _Trials(groups.conditions, groups.previous, groups.record.flat(), scored)
    packing, grid = _Packing.of(trials), groups.record.missed.shape
    if (recurrence := _recurrence(policy_fn, packing)) is None:
        return None
    rows = groups.design_row.reshape(grid)
    data = in_blocks(packing.pack(trials, rows.size, np).reshape(-1, *grid))
    first = groups.take(np.arange(grid[1]))
    return _OverRuns(policy_fn, recurrence, first, None if (rows == rows[0]).all() else rows, data)


@lru_cache(maxsize=64)
def _recurrence(policy_fn: PolicyFn, of_trial: _Packing) -> Recurrence | None:
    graph, n_parameters, n_data = policy_fn.graph, len(policy_fn.varying), sum(of_trial.sizes)

    def group_of(trial: _Trials) -> TrialGroups:
        return TrialGroups(np.zeros(1, int), trial.conditions, trial.previous)

    def start(natural: Array, data: Array) -> Any:
        return policy_fn.fresh(natural[:, None], group_of(of_trial.unpack(data)))

    of_memory = _Packing.of(jax.eval_shape(start, np.zeros(n_parameters), np.zeros(n_data)))

    def step(state: Array, natural: Array, data: Array) -> tuple[Array, Array]:
        memory, trial = of_memory.unpack(state), of_trial.unpack(data)
        logs = policy_fn.log_policy(natural[:, None], group_of(trial), memory)
        score = sum(
            jnp.where(np.arange(level.size) == place, level.ravel(), 0).sum()
            for level, place in zip(jnp.split(logs, graph.offsets[1:-1]), trial.scored, strict=True)
        )
        later = policy_fn.learned(natural[:, None], group_of(trial), memory, trial.record)
        return of_memory.pack(later, 1)[:, 0], score

    try:
        return Recurrence(step, sum(of_memory.sizes), n_parameters, n_data)
    except UnsuitableError:
        return None
