"""The policy of a mixture over moves, `Σ_k share_k π_k`. No component foresees the others.

All the components are solved on one graph, for the same groups of trials.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdo_fit.agents.learners.scan import TrialData
from pdo_fit.agents.learners.state import LearnerState
from pdo_fit.agents.mixture import BoundMixture, log_sum
from pdo_fit.likelihood.base import Solved
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.parameters import Array


@dataclass(frozen=True)
class MixedPolicyFn(PolicyFn):
    """Its memory holds that of each component that learns, by the component's name."""

    bound: BoundMixture

    @cached_property
    def components(self) -> dict[str, tuple[PolicyFn, np.ndarray]]:
        """Each one's policy function, and the places of its parameters among those that vary."""
        found = {}
        for name, member in zip(self.bound.names, self.bound.members, strict=True):
            places, constants = member.places(self.varying), sorted(member.values(dict(self.constants)).items())
            policy_fn = PolicyFn(member.bound, self.graph, tuple(places), tuple(constants))
            found[name] = policy_fn, np.array(list(places.values()), int)
        return found

    def parts(self, natural: Array) -> Iterator[tuple[str, PolicyFn, Array]]:
        return ((name, policy_fn, natural[places]) for name, (policy_fn, places) in self.components.items())

    def _learners(self, natural: Array) -> Iterator[tuple[str, PolicyFn, Array]]:
        return (part for part in self.parts(natural) if part[1].bound.learns)

    def memory(self, natural: Array, groups: TrialGroups) -> LearnerState | None:
        return groups.record and {name: each.memory(own, groups) for name, each, own in self._learners(natural)}

    def fresh(self, natural: Array, groups: TrialGroups) -> LearnerState:
        return {name: each.fresh(own, groups) for name, each, own in self._learners(natural)}

    def learned(self, natural: Array, groups: TrialGroups, memory: LearnerState, record: TrialData) -> LearnerState:
        return {name: each.learned(own, groups, memory[name], record) for name, each, own in self._learners(natural)}

    def _solve_each(self, natural: Array, groups: TrialGroups, memory: LearnerState | None) -> list[Solved]:
        return [each.solve(own, groups, (memory or {}).get(name)) for name, each, own in self.parts(natural)]

    def _mix(self, solved: Sequence[Solved], log_shares: Sequence[Array], groups: TrialGroups) -> Array:
        return log_sum(
            [share + each.whole(len(groups.design_row)) for share, each in zip(log_shares, solved, strict=True)]
        )

    def log_policy(self, natural: Array, groups: TrialGroups, memory: LearnerState | None = None) -> Array:
        log_shares = self.bound.log_shares(self.values(natural, groups))
        return self._mix(self._solve_each(natural, groups, memory), log_shares, groups)

    def evaluate(
        self,
        function: Callable[[Solved], Sequence[Array]],
        natural: Array,
        groups: TrialGroups,
        memory: LearnerState | None = None,
    ) -> Sequence[Array]:
        """Each component judges the policy that is played by its own habits and utilities, and has its share's say."""
        solved, log_shares = (
            self._solve_each(natural, groups, memory),
            self.bound.log_shares(self.values(natural, groups)),
        )
        played, found = self._mix(solved, log_shares, groups), []
        xp = namespace(played)
        for share, each in zip(log_shares, solved, strict=True):
            by_step = xp.split(played, np.cumsum([len(step.level) for step in each.play.mdp.steps])[:-1])
            judged = function(each._replace(play=each.play._replace(log_policy=by_step)))
            found.append([xp.exp(share) * quantity for quantity in judged])
        return [sum(terms) for terms in zip(*found, strict=True)]


def mixed_if_needed(policy_fn: PolicyFn) -> PolicyFn:
    """The policy function that `group_trials` gave, in the form that its agent needs."""
    if not isinstance(policy_fn.bound, BoundMixture):
        return policy_fn
    return MixedPolicyFn(policy_fn.bound, policy_fn.graph, policy_fn.varying, policy_fn.constants)
