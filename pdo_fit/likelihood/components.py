"""`Components`: the likelihood of the same choices under each agent of a mixture, taken alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from pdo_fit.agents.mixture import BoundMixture
from pdo_fit.data.choices import Choices
from pdo_fit.likelihood.base import Likelihood, ParameterValues, summing
from pdo_fit.likelihood.choice import likelihood_of
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.parameters import Array


@dataclass(frozen=True, eq=False)
class Components:
    """Its methods take the values of the mixture's `varying` parameters."""

    bound: BoundMixture
    varying: tuple[str, ...]
    fixed: Mapping[str, float]
    likelihoods: tuple[Likelihood, ...]
    who: Int[np.ndarray, " trial"]  # each trial's participant
    design_row: Int[np.ndarray, " trial"]

    @classmethod
    def of(
        cls,
        bound: BoundMixture,
        data: Choices,
        design_row: np.ndarray,
        varying: Sequence[str],
        fixed: Mapping[str, float],
    ) -> "Components":
        likelihoods = tuple(
            likelihood_of(each.bound, data, design_row, list(each.places(varying)), each.values(fixed))
            for each in bound.members
        )
        return cls(bound, tuple(varying), fixed, likelihoods, pd.factorize(data.table["participant"])[0], design_row)

    @cached_property
    def places(self) -> list[np.ndarray]:
        """Where each component's parameters are among the mixture's."""
        return [np.array(list(each.places(self.varying).values()), int) for each in self.bound.members]

    @cached_property
    def first_row(self) -> Int[np.ndarray, " participant"]:
        """The row of the design matrix of each participant's first trial."""
        return self.design_row[np.unique(self.who, return_index=True)[1]]

    @cached_property
    def decider(self) -> Int[np.ndarray, " decision"]:
        """Each decision's participant."""
        return self.who[self.likelihoods[0].decisions.trial]

    def each(self, values: ParameterValues) -> Iterator[tuple[Likelihood, ParameterValues]]:
        """Each likelihood, with its own parameters' values."""
        return ((each, values[places]) for each, places in zip(self.likelihoods, self.places, strict=True))

    def log_shares(self, values: Float[Array, "parameter ..."]) -> Float[Array, "component ..."]:
        """A share has no link, so the values may be on either scale."""
        xp, named = namespace(values), {**self.fixed, **dict(zip(self.varying, values, strict=True))}
        return xp.stack(
            [xp.broadcast_to(each, values.shape[1:]) for each in self.bound.log_shares(self.bound.complete(named))]
        )

    def by_decision(self, natural: ParameterValues) -> Float[np.ndarray, "component decision"]:
        """The log-probability of each action that was taken."""
        taken = self.likelihoods[0].decisions.action
        return np.stack(
            [each.log_probabilities_at(own)[np.arange(len(taken)), taken] for each, own in self.each(natural)]
        )

    def membership(
        self, values: ParameterValues, by_decision: Float[np.ndarray, "component decision"]
    ) -> Float[np.ndarray, "component participant"]:
        """The probability that a component made all of a participant's moves or, over moves, any one of them."""
        log_shares, n_people = self.log_shares(np.asarray(values)), len(self.first_row)
        if self.bound.agent.over == "move":
            return np.exp(log_shares)[:, self.design_row] @ summing(self.who, n_people).T / np.bincount(self.who)
        return softmax(log_shares[:, self.first_row] + by_decision @ summing(self.decider, n_people).T, axis=0)

    def in_use(self, link_values: ParameterValues) -> Bool[np.ndarray, "component parameter"]:
        """Whether each parameter bears on each component's choices."""
        used = np.zeros((len(self.likelihoods), len(self.varying)), bool)
        for row, places, (likelihood, own) in zip(used, self.places, self.each(link_values), strict=True):
            if len(places):
                row[places] = np.einsum("rkk->k", likelihood.fisher(own)[1]) > 0
        return used

    def regressors(self, natural: ParameterValues) -> dict[str, np.ndarray]:
        """Those of each component, as if it had played every trial."""
        return {
            f"{component}: {name}": values
            for component, (likelihood, own) in zip(self.bound.names, self.each(natural), strict=True)
            for name, values in likelihood.regressors(own).items()
        }

    def without(self, trials: np.ndarray) -> "Components":
        return replace(self, likelihoods=tuple(each.without(trials) for each in self.likelihoods))

    def require_possible(self, natural: ParameterValues | None) -> None:
        for likelihood, places in zip(self.likelihoods, self.places, strict=True):
            likelihood.require_possible(None if natural is None else natural[places])
