"""The likelihoods of mixtures of agents, with the choice of component summed out.

Over moves, each move's probability is `Σ_k share_k π_k(a | h)`. Over participants, a person's likelihood is
`Σ_k share_k Π_t π_k(a_t | h_t)`. That does not factor by trial, so a trial's term is given the person's earlier trials:
it is the mixture over moves, with shares that those trials have updated.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.mixture import BoundMixture, log_sum
from pdo_fit.data.choices import Choices
from pdo_fit.errors import InputError
from pdo_fit.likelihood.base import (
    ALL,
    AtNodes,
    Decisions,
    Likelihood,
    ParameterDraws,
    Solved,
    Total,
    draws_at_once,
    pick,
)
from pdo_fit.likelihood.choice import ChoiceLikelihood, arrange, likelihood_of
from pdo_fit.likelihood.components import Components
from pdo_fit.likelihood.mixture_totals import over_moves, over_participants
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.parameters import Array

# Of a component's information, this much counts whatever the membership. Test values can leave a component with no
# members, which must not make its parameters look unidentified.
_LEAST_WEIGHT = 1e-4


def likelihood_for(
    bound: BoundAgent, data: Choices, design_row: np.ndarray, varying: Sequence[str], fixed: Mapping[str, float]
) -> Likelihood:
    """Of one agent or a mixture. `design_row[trial]` says which trials share their values of the `varying` ones."""
    if not isinstance(bound, BoundMixture):
        return likelihood_of(bound, data, design_row, varying, fixed)
    bound = bound.current()
    components = Components.of(bound, data, design_row, varying, fixed)
    if bound.agent.over == "move":
        return MoveMixture(components, *arrange(bound, data, design_row, varying, fixed))
    with_shares = [*(name for name in varying if name not in bound.shares), *bound.shares]
    return ParticipantMixture(components, ChoiceLikelihood(*arrange(bound, data, design_row, with_shares, fixed)))


class MoveMixture(ChoiceLikelihood):
    """The choices of one policy, which is a mixture. See `Likelihood` for the methods."""

    def __init__(
        self,
        components: Components,
        policy_fn: PolicyFn,
        groups: TrialGroups,
        alike: np.ndarray,
        data: Choices,
        moves: Decisions,
    ) -> None:
        super().__init__(policy_fn, groups, alike, data, moves)
        self.components = components

    def total(self, any_order: bool = False) -> Total:
        return over_moves(self.policy_fn, self.groups, self._counts, any_order)

    def regressors(self, natural: Array) -> dict[str, np.ndarray]:
        return self.components.regressors(natural)

    def without(self, trials: np.ndarray) -> "MoveMixture":
        kept = super().without(trials).decisions
        return MoveMixture(self.components.without(trials), self.policy_fn, self.groups, self.alike, self._data, kept)

    def require_possible(self, natural: Array | None = None) -> None:
        self.components.require_possible(natural)


class _Sequences:
    """Items that follow each other within participants: their trials, or their decisions."""

    def __init__(self, who: Int[np.ndarray, " item"], n_people: int) -> None:
        self.who, self.place = who, np.arange(len(who)) - np.searchsorted(who, who)
        # Each item lies one place late in its participant's row. Empty places point past the last item.
        self._late = np.full((n_people, self.place.max(initial=0) + 2), len(who))
        self._late[who, self.place + 1] = np.arange(len(who))

    def log_weights(
        self, log_shares: Float[Array, "component ... participant"], terms: Float[Array, "component ... item"]
    ) -> Float[Array, "component ... item"]:
        """The log-probability of each component, given the participant's earlier items."""
        xp = namespace(log_shares, terms)
        padded = xp.concatenate([terms, xp.zeros((*terms.shape[:-1], 1))], axis=-1)
        joint = (log_shares[..., None] + padded[..., self._late].cumsum(axis=-1))[..., self.who, self.place]
        return joint - log_sum(list(joint))

    def terms(self, log_shares: Array, terms: Array) -> Float[Array, "... item"]:
        """The mixture's log-probability of each item, given the earlier ones."""
        return log_sum(list(self.log_weights(log_shares, terms) + terms))


class ParticipantMixture(Likelihood):
    """See `Likelihood` for the methods. Each row of the design matrix belongs to one participant.

    `given` is the mixture over moves with the shares as its last parameters. With shares that leave no doubt, it is a
    participant's policy given their component.
    """

    is_sequential = True

    def __init__(self, components: Components, given: ChoiceLikelihood) -> None:
        self.components, self._given = components, given
        self.parameters, self.conditions, self.graph = components.varying, given.conditions, given.graph
        self.decisions, self.available = given.decisions, given.available
        self.alike = np.arange(len(components.who))
        self.cost = sum(each.cost for each in components.likelihoods) + self.available.size

    @cached_property
    def _trials(self) -> _Sequences:
        return _Sequences(self.components.who, len(self.components.first_row))

    @cached_property
    def _decisions(self) -> _Sequences:
        return _Sequences(self.components.decider, len(self.components.first_row))

    def _owner(self, n_rows: int) -> Int[np.ndarray, " row"]:
        owner = np.zeros(n_rows, int)
        owner[self.components.design_row] = self.components.who
        return owner

    def _log_shares(self, values: Array) -> Float[Array, "component ... participant"]:
        return self.components.log_shares(values[..., self.components.first_row])

    def total(self, any_order: bool = False) -> Total:
        return over_participants(self.components, self._owner(self.components.design_row.max() + 1), any_order)

    def _in_batches(self, draws: ParameterDraws, size: int, of: Callable, mix: Callable) -> np.ndarray:
        """`mix` takes the log shares, and what `of` gives for each component's likelihood and draws."""
        found = []
        for start in range(0, draws.size, size):
            values = draws.link_values(slice(start, start + size), None)
            pairs = zip(self.components.likelihoods, self.components.places, strict=True)
            terms = np.stack([of(each, _as_draws(values[:, places])) for each, places in pairs])
            found.append(mix(self._log_shares(values.swapaxes(0, 1)), terms))
        return np.concatenate(found)

    def by_participant(self, draws: ParameterDraws) -> np.ndarray:
        size = draws_at_once(len(self.components.first_row))
        return self._in_batches(
            draws, size, lambda each, own: each.by_participant(own), lambda shares, terms: log_sum(list(shares + terms))
        )

    def by_trial(self, draws: ParameterDraws, trials: np.ndarray) -> np.ndarray:
        return self._in_batches(
            draws,
            draws_at_once(len(self.alike)),
            lambda each, own: each.by_trial(own, self.alike),
            lambda shares, terms: self._trials.terms(shares, terms)[:, trials],
        )

    def by_trial_at(self, natural: Array) -> Array:
        terms = jnp.stack([each.by_trial_at(own) for each, own in self.components.each(natural)])
        return self._trials.terms(self._log_shares(natural), terms)

    def _mixed(self, values: Array, logs: Sequence[np.ndarray], decisions: np.ndarray | slice) -> np.ndarray:
        taken = self.decisions.action
        terms = np.stack([each[np.arange(len(taken)), taken] for each in logs])
        weights = self._decisions.log_weights(self._log_shares(np.asarray(values)), terms)
        return log_sum([weight[decisions, None] + each[decisions] for weight, each in zip(weights, logs, strict=True)])

    def log_probabilities(self, link_values: Array, decisions: np.ndarray | slice = ALL) -> np.ndarray:
        logs = [each.log_probabilities(own) for each, own in self.components.each(link_values)]
        return self._mixed(link_values, logs, decisions)

    def log_probabilities_at(self, natural: Array) -> np.ndarray:
        return self._mixed(
            natural, [each.log_probabilities_at(own) for each, own in self.components.each(natural)], ALL
        )

    def fisher(self, link_values: Array, among: Sequence[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The score is exact. The information is what there would be if each participant's component were seen."""
        parts, (n_parameters, n_rows) = self.components, link_values.shape
        wanted = list(range(n_parameters) if among is None else among)
        membership = parts.membership(
            link_values, np.stack([each.by_decision(own) for each, own in parts.each(link_values)])
        )
        score, fisher = np.zeros((n_rows, n_parameters)), np.zeros((n_rows, n_parameters, n_parameters))
        weights = membership[:, self._owner(n_rows), None]
        for weight, places, (each, own) in zip(weights, parts.places, parts.each(link_values), strict=True):
            if len(used := np.flatnonzero(np.isin(places, wanted))):
                own_score, own_fisher = each.fisher(own, used.tolist())
                score[:, places[used]] += weight * own_score
                fisher[:, places[used, None], places[used]] += weight[..., None].clip(_LEAST_WEIGHT) * own_fisher

        free = [k for k, name in enumerate(parts.bound.shares, start=1) if name in self.parameters]
        at = np.array([self.parameters.index(parts.bound.shares[k - 1]) for k in free], int)
        shares, first = np.exp(self._log_shares(np.asarray(link_values)))[free].T, parts.first_row[:, None]
        score[first, at] = membership[free].T - shares
        fisher[first[..., None], at[:, None], at] = shares[:, :, None] * (np.eye(len(free)) - shares[:, None])
        return score[:, wanted], fisher[:, wanted][:, :, wanted]

    def _assigned(self, natural: Array) -> np.ndarray:
        """The values for `given`, with each participant's component drawn from their membership.

        So a table's intervals hold the doubt about who follows which. The same values always draw the same components.
        """
        parts, natural = self.components, np.asarray(natural)
        rng = np.random.default_rng(zlib.crc32(natural.tobytes()))
        members = pick(rng, parts.membership(natural, parts.by_decision(natural)).T)
        others = [k for k, name in enumerate(self.parameters) if name not in parts.bound.shares]
        return np.vstack([natural[others], parts.bound.certain_of(members[self._owner(natural.shape[1])])])

    def over_policies(self, function: Callable[[Solved], Sequence[Array]], natural: Array) -> np.ndarray:
        return self._given.over_policies(function, self._assigned(natural))[:, self._given.alike]

    def over_policies_in_numpy(
        self, function: Callable[[Solved], Sequence[Array]], draws: Sequence[Array], labels: np.ndarray
    ) -> np.ndarray:
        groups, place = np.unique(self._given.alike[labels], return_inverse=True)
        return self._given.over_policies_in_numpy(function, list(map(self._assigned, draws)), groups)[..., place]

    def moves(self) -> Decisions:
        return self._given.moves()

    def at_nodes(
        self, function: Callable[[Solved], Sequence[Array]], trial: np.ndarray, node: np.ndarray, action: np.ndarray
    ) -> AtNodes:
        evaluate, place = self._given.at_nodes(function, trial, node, action)
        return AtNodes(lambda natural: evaluate(self._assigned(natural)), place)

    def regressors(self, natural: Array) -> dict[str, np.ndarray]:
        return self.components.regressors(natural)

    def without(self, trials: np.ndarray) -> "ParticipantMixture":
        return ParticipantMixture(self.components.without(trials), self._given.without(trials))

    def require_possible(self, natural: Array | None = None) -> None:
        parts = self.components
        parts.require_possible(natural)
        if natural is not None:
            shares = parts.log_shares(np.asarray(natural))
            if (shares[:, parts.design_row] != shares[:, parts.first_row[parts.who]]).any():
                raise InputError(
                    "In a mixture over participants, each participant has one value of each share. The table of "
                    "parameters gives someone several."
                )


def _as_draws(values: Float[np.ndarray, "draw parameter row"]) -> ParameterDraws:
    return ParameterDraws(len(values), lambda batch, rows: values[batch][..., ALL if rows is None else rows])
