"""The compiled part of a likelihood: from parameter values to the policy of each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdo_fit.agents.bound import BoundAgent, Play
from pdo_fit.agents.learners.scan import TrialData, recall
from pdo_fit.agents.learners.state import LearnerState
from pdo_fit.jit import jit
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.pomdp.parameters import Array


class TrialGroups(NamedTuple):
    """What sets each cell's policy, apart from the parameters."""

    profile: Array  # [cell]
    conditions: dict[str, Array]  # each [cell]
    previous: Array | None  # [step, cell]: the previous trial's choices, where stickiness needs them
    record: TrialData | None = None  # for a learner, whose cells are trials

    def take(self, cells: np.ndarray) -> "TrialGroups":
        """Some of the cells, without a record."""
        return jax.tree.map(lambda leaf: leaf[..., cells], self._replace(record=None))

    def without_regular_profile(self) -> "TrialGroups":
        """Leaves `profile` out if it runs 0, 1, …, 0, 1, …, which spares a gather, and in the gradient a scatter."""
        cycle = np.arange(self.profile.max() + 1)
        regular = np.array_equal(self.profile, np.tile(cycle, len(self.profile) // len(cycle)))
        return self._replace(profile=None) if regular else self


@dataclass(frozen=True)
class PolicyFn:
    """The part of a likelihood that is compiled in. Equal kernels share their compiled code."""

    bound: BoundAgent
    graph: Graph
    varying: tuple[str, ...]
    constants: tuple[tuple[str, float], ...]

    def natural(self, link_values: Array) -> Array:
        """From `[parameter, profile]` on the link scale."""
        natural = link_values
        links = [self.bound.parameters[name].link for name in self.varying]
        for link in dict.fromkeys(link for link in links if link.name != "identity"):
            own = np.array([each == link for each in links])[:, None]
            natural = jnp.where(own, link.traced_inverse(jnp.where(own, link_values, 0)), natural)
        return natural

    def values(self, natural: Array, cells: TrialGroups) -> dict[str, Array]:
        """Every parameter and condition in each cell, for the varying parameters' values `[parameter, profile]`."""
        # This runs while code is compiled. If the user's functions have changed since the kernel was made, having that
        # noticed now keeps the code from being reused after they are changed back.
        self.bound.current()
        if cells.profile is None:
            length = max((leaf.shape[-1] for leaf in jax.tree.leaves(cells)), default=natural.shape[1])
            natural = jnp.tile(natural, (cells.record.missed.size if cells.record else length) // natural.shape[1])
        else:
            natural = natural[:, cells.profile]
        by_cell = dict(zip(self.varying, natural, strict=True))
        return self.bound.complete({**dict(self.constants), **cells.conditions, **by_cell})

    def memory(self, natural: Array, cells: TrialGroups) -> LearnerState | None:
        """What a learner brings to each cell."""
        return cells.record and recall(self.bound, self.graph, self.values(natural, cells), cells.record)

    def play(self, natural: Array, cells: TrialGroups, memory: LearnerState | None = None) -> Play:
        """Solve every cell. A `memory` takes the place of the cells' record."""
        memory = memory or self.memory(natural, cells)
        return self.bound.play(self.graph, self.values(natural, cells), cells.previous, memory)

    def log_policy(self, natural: Array, cells: TrialGroups, memory: LearnerState | None = None) -> Array:
        """`[node, action, cell]`."""
        pairs = zip(self.graph.levels, self.play(natural, cells, memory).log_policy, strict=True)
        return jnp.concatenate(
            [jnp.broadcast_to(logs, (*level.child.shape[:2], len(cells.profile))) for level, logs in pairs]
        )

    def log_likelihood(self, link_values: Array, cells: TrialGroups, counts: Sequence[Array]) -> Array:
        """The total, for counts `[node, action, cell]` of each level."""
        log_policy = self.play(self.natural(link_values), cells).log_policy
        return sum((count * logs).sum() for count, logs in zip(counts, log_policy, strict=True))


@partial(jit, static_argnums=0)
def log_policy(policy_fn: PolicyFn, natural: Array, cells: TrialGroups, memory: LearnerState | None = None) -> Array:
    """`PolicyFn.log_policy`, compiled."""
    return policy_fn.log_policy(natural, cells, memory)


@partial(jit, static_argnums=0)
def memory_of(policy_fn: PolicyFn, natural: Array, cells: TrialGroups) -> LearnerState | None:
    """`PolicyFn.memory`, compiled."""
    return policy_fn.memory(natural, cells)
