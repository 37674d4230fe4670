"""The compiled part of a likelihood: from parameter values to the policy of each group of trials."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.build_mdp import build_mdp
from pdo_fit.agents.learners.scan import TrialData, TrialPosterior, fresh, recall
from pdo_fit.agents.learners.state import LearnerState
from pdo_fit.jit import jit
from pdo_fit.likelihood.base import Solved, to_natural
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.rolled import RolledMDP
from pdo_fit.pomdp.compiled import DYNAMICS
from pdo_fit.pomdp.parameters import Array


class TrialGroups(NamedTuple):
    """What sets each group's policy, apart from the parameters."""

    design_row: Int[Array, " group"]
    conditions: dict[str, Float[Array, " group"]]
    previous: Int[Array, "step group"] | None  # the previous trial's choices, where stickiness needs them
    record: TrialData | None = None  # for a learner, whose groups are trials

    def take(self, groups: np.ndarray) -> "TrialGroups":
        """Some of the groups, without a record."""
        return jax.tree.map(lambda leaf: leaf[..., groups], self._replace(record=None))

    def without_regular_rows(self) -> "TrialGroups":
        """Leaves `design_row` out if it runs 0, 1, …, 0, 1, …, which spares a gather, and in the gradient a scatter."""
        cycle = np.arange(self.design_row.max() + 1)
        regular = np.array_equal(self.design_row, np.tile(cycle, len(self.design_row) // len(cycle)))
        return self._replace(design_row=None) if regular else self


@dataclass(frozen=True)
class PolicyFn:
    """The part of a likelihood that is compiled in. Equal ones share their compiled code."""

    bound: BoundAgent
    graph: Graph
    varying: tuple[str, ...]
    constants: tuple[tuple[str, float], ...]

    def values(self, natural: Array, groups: TrialGroups) -> dict[str, Array]:
        """Every parameter and condition in each group, for the varying parameters' values `[parameter, design_row]`."""
        # This runs while code is compiled. If the user's functions have changed since this object was made, having that
        # noticed now keeps the code from being reused after they are changed back.
        self.bound.current()
        if groups.design_row is None:
            length = max((leaf.shape[-1] for leaf in jax.tree.leaves(groups)), default=natural.shape[1])
            natural = jnp.tile(natural, (groups.record.missed.size if groups.record else length) // natural.shape[1])
        else:
            natural = natural[:, groups.design_row]
        by_group = dict(zip(self.varying, natural, strict=True))
        return self.bound.complete({**dict(self.constants), **groups.conditions, **by_group})

    def memory(self, natural: Array, groups: TrialGroups) -> LearnerState | None:
        """What a learner brings to each group."""
        if not (groups.record and self.bound.learns):
            return None
        return recall(self.bound, self.graph, self.values(natural, groups), groups.record)

    def fresh(self, natural: Array, groups: TrialGroups) -> LearnerState:
        """What a learner brings to its first trial."""
        return fresh(self.bound, self.graph, self.values(natural, groups), len(groups.design_row))

    def learned(self, natural: Array, groups: TrialGroups, memory: LearnerState, record: TrialData) -> LearnerState:
        """What it brings to the next trial, after one that it began with `memory`."""
        return TrialPosterior(self.bound, self.graph, self.values(natural, groups), memory, record).learned()

    def parts(self, natural: Array) -> Iterator[tuple[str, "PolicyFn", Array]]:
        """The name, the policy function and the parameters' values of each agent in it. A mixture has several."""
        yield self.bound.agent.name, self, natural

    def solve(self, natural: Array, groups: TrialGroups, memory: LearnerState | None = None) -> Solved:
        """Solve every group. A `memory` takes the place of the groups' record."""
        memory, values = memory or self.memory(natural, groups), self.values(natural, groups)
        return Solved(self.bound, self.graph, values, self.bound.play(self.graph, values, groups.previous, memory))

    def log_policy(self, natural: Array, groups: TrialGroups, memory: LearnerState | None = None) -> Array:
        """`[node, action, group]`."""
        return self.solve(natural, groups, memory).whole(len(groups.design_row))

    def evaluate(
        self,
        function: Callable[[Solved], Sequence[Array]],
        natural: Array,
        groups: TrialGroups,
        memory: LearnerState | None = None,
    ) -> Sequence[Array]:
        """Quantities of the solved groups, each with a last axis over them."""
        return function(self.solve(natural, groups, memory))

    def known_tables(self, groups: TrialGroups) -> dict[str, np.ndarray]:
        """Those tables of a large graph that differ between groups, but that no varying parameter changes.

        A sampler takes them as data, and so does not work them out again in every gradient.
        """
        bound, task = self.bound, self.bound.task.compiled
        if bound.learns or task.depends_on(*DYNAMICS) & set(self.varying):
            return {}
        names = ["outcome"] if task.depends_on("utility") & set(self.varying) else ["outcome", "utility"]
        typical = {name: bound.parameters[name].link.inverse(bound.parameters[name].centre) for name in self.varying}
        values = bound.complete({**dict(self.constants), **groups.conditions, **typical})
        if "curiosity" in self.varying or np.any(values.get("curiosity")):
            names += ["information", "transition_entropy"]
        mdp = build_mdp(bound, self.graph, values, None, {}, rolled=True)
        assert isinstance(mdp, RolledMDP)
        return {name: table for name in names if (table := mdp.tables.get(name)).shape[-1] > 1}

    def natural(self, link_values: Array) -> Array:
        return to_natural([self.bound.parameters[name].link for name in self.varying], link_values)

    def available(self, groups: TrialGroups) -> Bool[np.ndarray, "node action group"]:
        """Whether each action is on offer."""
        values = self.bound.complete({**dict(self.constants), **groups.conditions})
        masks = zip(self.graph.levels, self.bound.available(self.graph, values), strict=True)
        return np.concatenate(
            [np.broadcast_to(mask, (*level.child.shape[:2], len(groups.design_row))) for level, mask in masks]
        )


@partial(jit, static_argnums=0)
def log_policy(policy_fn: PolicyFn, natural: Array, groups: TrialGroups, memory: LearnerState | None = None) -> Array:
    """`PolicyFn.log_policy`, compiled."""
    return policy_fn.log_policy(natural, groups, memory)


@partial(jit, static_argnums=0)
def memory_of(policy_fn: PolicyFn, natural: Array, groups: TrialGroups) -> LearnerState | None:
    """`PolicyFn.memory`, compiled."""
    return policy_fn.memory(natural, groups)
