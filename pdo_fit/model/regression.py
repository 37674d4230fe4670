"""Lay a model's formulas out as unknowns, and map those to each parameter's value on its link scale.

There are two kinds of unknown. *Shared* ones are a vector: coefficients, then the effects of groupings such as litter.
*Personal* ones are a matrix with a column for each participant: random effects, then separately fitted intercepts.
A *profile* is a participant with one set of covariates; all its trials have the same parameter values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.errors import require_known
from pdo_fit.model.formulas import Column, Variable
from pdo_fit.model.predictors import Coding, column_values, grouping_labels, key
from pdo_fit.model.priors import Prior
from pdo_fit.planning.numerics import contract, namespace
from pdo_fit.pomdp.parameters import Array

PARTICIPANT = "participant"


class Unknown(NamedTuple):
    """One coefficient or effect of a parameter. It has a `prior` of its own, or else is drawn from a population."""

    parameter: str
    column: Column
    term: str
    prior: Prior | None = None
    grouping: str = ""
    level: str = ""


class Spread(NamedTuple):
    parameter: str
    term: str
    grouping: str
    group: str  # the level of `sd_by`, such as "group=patient"
    prior: Prior

    @property
    def over(self) -> str:
        """The grouping, with the group where spreads differ by one: `participant[group=patient]`."""
        return f"{self.grouping}[{self.group}]" if self.group else self.grouping

    @property
    def label(self) -> str:
        return f"{self.term}|{self.over}"

    @property
    def is_plain(self) -> bool:
        return self.label == "Intercept|participant"


class Block(NamedTuple):
    """Effects that are correlated: `members[effect]` are personal rows, or `members[effect][level]` shared entries."""

    grouping: str
    members: tuple[tuple[int, ...], ...]


class DesignMatrices(NamedTuple):
    """The design matrices of some profiles. None stands for the trivial case, which compiled code then skips."""

    shared: Array  # [shared, profile]
    personal: Array | None  # [personal, profile]; None if all ones
    who: Array | None  # [profile]; None if there is one profile for each participant, in order


class Draw(NamedTuple):
    """All the unknowns of a model. Leading axes, if any, count chains and draws."""

    shared: Array  # [shared]
    personal: Array  # [personal, participant]
    spreads: Array  # [spread]
    correlations: Array  # [pair]: the lower triangle of each block in turn, row by row

    def thinned(self, most: int) -> "Draw":
        """Up to `most` evenly spaced draws of `[chain, draw]`, along one leading axis."""
        chains, draws = self.shared.shape[:2]
        picked = np.divmod(np.unique(np.linspace(0, chains * draws - 1, most).astype(int)), draws)
        return Draw(*(leaf[picked] for leaf in self))

    def at(self, *index: int) -> "Draw":
        return Draw(*(leaf[index] for leaf in self))


def predict(owners: tuple[np.ndarray, np.ndarray], design: DesignMatrices, shared: Array, personal: Array) -> Array:
    """`[..., parameter, profile]` on the link scale. `owners` are 0/1 matrices `[parameter, unknown]`."""
    values = _times(owners[0] * shared[..., None, :], design.shared)
    if not personal.shape[-2]:
        return values
    own = personal if design.who is None else personal[..., design.who]
    own = own if design.personal is None else own * design.personal
    return values + (own if np.array_equal(owners[1], np.eye(len(owners[1]))) else _times(owners[1], own))


def _times(left: Array, right: Array) -> Array:
    if namespace(left, right) is not np and left.ndim == right.ndim == 2:
        return contract("kj,j->k", left[..., None], right)
    return left @ right


@dataclass(frozen=True, eq=False)
class Regression:
    parameters: tuple[str, ...]
    participants: tuple[str, ...]
    codings: Mapping[Variable, Coding]
    groupings: Mapping[str, tuple[str, ...]]  # each grouping's columns, other than the participant
    profiles: pd.DataFrame  # `who`, each coded variable under its `key`, and each grouping's level under `|name`
    profile: np.ndarray  # [trial]
    shared: tuple[Unknown, ...]
    personal: tuple[Unknown, ...]
    spreads: tuple[Spread, ...]
    shared_spread: np.ndarray  # [shared effect]: its spread
    personal_spread: np.ndarray  # [random effect, participant]: its spread
    blocks: tuple[Block, ...]

    @property
    def coefficients(self) -> tuple[Unknown, ...]:
        return tuple(unknown for unknown in self.shared if unknown.prior)

    @property
    def separate(self) -> tuple[Unknown, ...]:
        return tuple(unknown for unknown in self.personal if unknown.prior)

    @cached_property
    def owners(self) -> tuple[np.ndarray, np.ndarray]:
        shared, personal = (
            np.array([[unknown.parameter == name for unknown in unknowns] for name in self.parameters], float)
            for unknowns in (self.shared, self.personal)
        )
        return shared, personal

    @cached_property
    def pairs(self) -> list[tuple[str, Unknown, Unknown]]:
        """The grouping and the two effects of each of a draw's correlations."""
        pairs = []
        for block in self.blocks:
            unknowns = self.personal if block.grouping == PARTICIPANT else self.shared
            members = [unknowns[places[0]] for places in block.members]
            pairs += [(block.grouping, members[j], members[i]) for i in range(len(members)) for j in range(i)]
        return pairs

    @cached_property
    def design(self) -> DesignMatrices:
        return self.design_of(self.profiles)

    def design_of(self, profiles: pd.DataFrame) -> DesignMatrices:
        """The design of any profiles. A grouping's level that the fit has not seen has no effect."""

        def matrix(unknowns: tuple[Unknown, ...]) -> np.ndarray:
            rows = np.zeros((len(unknowns), len(profiles)))
            for row, unknown in zip(rows, unknowns, strict=True):
                applies = (profiles[f"|{unknown.grouping}"] == unknown.level).to_numpy() if unknown.level else 1
                row[:] = column_values(unknown.column, profiles) * applies
            return rows

        personal, who = matrix(self.personal), profiles["who"].to_numpy()
        plain = np.array_equal(who, np.arange(len(self.participants)))
        return DesignMatrices(matrix(self.shared), None if (personal == 1).all() else personal, None if plain else who)

    def link_values(self, draw: Draw, profiles: pd.DataFrame | None = None, only: int | None = None) -> Array:
        """`[..., parameter, profile]`, or `[..., profile]` for `only` one. The profiles default to the data's own."""
        design = self.design if profiles is None else self.design_of(profiles)
        if only is None:
            return predict(self.owners, design, draw.shared, draw.personal)
        rows = np.flatnonzero(self.owners[1][only])
        design = design._replace(personal=None if design.personal is None else design.personal[rows])
        owners = self.owners[0][[only]], np.ones((1, len(rows)))
        return predict(owners, design, draw.shared, draw.personal[..., rows, :])[..., 0, :]

    def profiles_of(self, table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """The profiles of other trials of the same participants, and each trial's profile."""
        require_known(table["participant"].unique(), self.participants, "participant")
        return find_profiles(table, self.participants, self.codings, self.groupings)

    def reference_profiles(self) -> pd.DataFrame:
        """Each participant with everything that changes within participants at its reference level or centre."""
        reference = self.profiles.drop_duplicates("who").reset_index(drop=True)
        reference[[key(variable) for variable, coding in self.codings.items() if coding.within]] = 0.0
        for name in self.groupings:
            if self.profiles.groupby("who")[f"|{name}"].nunique().max() > 1:
                reference[f"|{name}"] = ""
        return reference


def find_profiles(
    table: pd.DataFrame,
    participants: tuple[str, ...],
    codings: Mapping[Variable, Coding],
    groupings: Mapping[str, tuple[str, ...]],
) -> tuple[pd.DataFrame, np.ndarray]:
    coded = pd.DataFrame(
        {"who": pd.Index(participants).get_indexer(table["participant"])}
        | {key(variable): coding.encode(table) for variable, coding in codings.items()}
        | {f"|{name}": grouping_labels(table, columns) for name, columns in groupings.items()}
    )
    profile = coded.groupby(list(coded.columns)).ngroup().to_numpy()
    return coded.iloc[np.unique(profile, return_index=True)[1]].reset_index(drop=True), profile


def mean_columns(columns: list[Column]) -> list[Column]:
    """The columns that carry a parameter's level: the intercept or, without one, the first factors' cell means."""
    if () in columns:
        return [()]
    factors = [column for column in columns if all(level is not None for _, level in column)]
    return [column for column in factors if dict(column).keys() == dict(factors[0]).keys()]
