"""A model's fixed and random effects, and the linear predictor that gives each parameter's value on its link scale.

*Group-level* effects are a vector: the regression coefficients, then the random effects of groupings such as litter.
*Individual* effects are a matrix with a column for each participant: random effects, then separately fitted intercepts.
A *design row* is a distinct row of the design matrices: a participant with one set of covariates. All its trials have
the same parameter values.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from pdo_fit.errors import require_known
from pdo_fit.model.formulas import Column, Variable
from pdo_fit.model.predictors import Coding, column_values, grouping_labels, key
from pdo_fit.model.priors import Prior
from pdo_fit.planning.numerics import contract, namespace
from pdo_fit.pomdp.parameters import Array

PARTICIPANT = "participant"


class Effect(NamedTuple):
    """One coefficient or effect of a parameter. It has a `prior` of its own, or else is drawn from a population."""

    parameter: str
    column: Column
    term: str
    prior: Prior | None = None
    grouping: str = ""
    level: str = ""

    @property
    def site(self) -> str:
        """A coefficient's name in the NumPyro model."""
        return f"{self.parameter}_effect[{self.term}]" if self.column else f"{self.parameter}_mean"


class StandardDeviation(NamedTuple):
    parameter: str
    term: str
    grouping: str
    group: str  # the level of `sd_by`, such as "group=patient"
    prior: Prior

    @property
    def over(self) -> str:
        """The grouping, with the group where standard deviations differ by one: `participant[group=patient]`."""
        return f"{self.grouping}[{self.group}]" if self.group else self.grouping

    @property
    def label(self) -> str:
        return f"{self.term}|{self.over}"

    @property
    def site(self) -> str:
        """Its name in the NumPyro model."""
        return f"{self.parameter}_sd" if self.is_plain else f"{self.parameter}_effect_sd[{self.label}]"

    @property
    def is_plain(self) -> bool:
        return self.label == "Intercept|participant"


class Block(NamedTuple):
    """Correlated effects. `members[effect]` are individual rows, or `members[effect][level]` group-level entries."""

    grouping: str
    members: tuple[tuple[int, ...], ...]


class HeavyTails(NamedTuple):
    """Individual rows whose effects come from one multivariate t: a block's, or a single independent effect."""

    rows: tuple[int, ...]
    df: float


class DesignMatrices(NamedTuple):
    """The design matrices of some design rows. None stands for the trivial case, which compiled code then skips."""

    group_level: Float[Array, "group_level row"]
    individual: Float[Array, "individual row"] | None  # None if all ones
    who: Int[Array, " row"] | None  # None if there is one design row for each participant, in order


class Draw(NamedTuple):
    """All the effects of a model. Leading axes, if any, count chains and draws."""

    group_level: Float[Array, "... group_level"]
    individual: Float[Array, "... individual participant"]
    sds: Float[Array, "... sd"]
    correlations: Float[Array, "... pair"]  # the lower triangle of each block in turn, row by row

    def thinned(self, most: int) -> "Draw":
        """Up to `most` evenly spaced draws of `[chain, draw]`, along one leading axis."""
        chains, draws = self.group_level.shape[:2]
        picked = np.divmod(np.unique(np.linspace(0, chains * draws - 1, most).astype(int)), draws)
        return Draw(*(leaf[picked] for leaf in self))

    def mean(self, axis: int | tuple[int, ...] = (0, 1)) -> "Draw":
        """Over the leading axes `[chain, draw]`, or others."""
        return Draw(*(leaf.mean(axis=axis) for leaf in self))

    def at(self, *index: int | slice) -> "Draw":
        return Draw(*(leaf[index] for leaf in self))


def predict(
    owners: tuple[np.ndarray, np.ndarray], design: DesignMatrices, group_level: Array, individual: Array
) -> Array:
    """`[..., parameter, design_row]` on the link scale. `owners` are 0/1 matrices `[parameter, effect]`."""
    values = _times(owners[0] * group_level[..., None, :], design.group_level)
    if not individual.shape[-2]:
        return values
    own = individual if design.who is None else individual[..., design.who]
    own = own if design.individual is None else own * design.individual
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
    design_rows: pd.DataFrame  # `who`, each coded variable under its `key`, and each grouping's level under `|name`
    design_row: np.ndarray  # [trial]
    group_level: tuple[Effect, ...]
    individual: tuple[Effect, ...]
    sds: tuple[StandardDeviation, ...]
    group_level_sd_index: Int[np.ndarray, " random_effect"]  # each one's place in `sds`
    individual_sd_index: Int[np.ndarray, "random_effect participant"]
    blocks: tuple[Block, ...]
    tails: tuple[HeavyTails, ...]

    @property
    def coefficients(self) -> tuple[Effect, ...]:
        return tuple(effect for effect in self.group_level if effect.prior)

    @property
    def separate(self) -> tuple[Effect, ...]:
        return tuple(effect for effect in self.individual if effect.prior)

    @cached_property
    def owners(self) -> tuple[np.ndarray, np.ndarray]:
        group_level, individual = (
            np.array([[effect.parameter == name for effect in effects] for name in self.parameters], float)
            for effects in (self.group_level, self.individual)
        )
        return group_level, individual

    @cached_property
    def pairs(self) -> list[tuple[str, Effect, Effect]]:
        """The grouping and the two effects of each of a draw's correlations."""
        pairs = []
        for block in self.blocks:
            effects = self.individual if block.grouping == PARTICIPANT else self.group_level
            members = [effects[places[0]] for places in block.members]
            pairs += [(block.grouping, members[j], members[i]) for i in range(len(members)) for j in range(i)]
        return pairs

    @cached_property
    def design(self) -> DesignMatrices:
        return self.design_of(self.design_rows)

    def design_of(self, design_rows: pd.DataFrame) -> DesignMatrices:
        """The matrices of any design rows. A grouping's level that the fit has not seen has no effect."""

        def matrix(effects: tuple[Effect, ...]) -> np.ndarray:
            rows = np.zeros((len(effects), len(design_rows)))
            for row, effect in zip(rows, effects, strict=True):
                applies = (design_rows[f"|{effect.grouping}"] == effect.level).to_numpy() if effect.level else 1
                row[:] = column_values(effect.column, design_rows) * applies
            return rows

        individual, who = matrix(self.individual), design_rows["who"].to_numpy()
        plain = np.array_equal(who, np.arange(len(self.participants)))
        return DesignMatrices(
            matrix(self.group_level), None if (individual == 1).all() else individual, None if plain else who
        )

    def link_values(self, draw: Draw, design_rows: pd.DataFrame | None = None, only: int | None = None) -> Array:
        """`[..., parameter, row]`, or `[..., row]` for `only` one. The design rows default to the data's own."""
        design = self.design if design_rows is None else self.design_of(design_rows)
        if only is None:
            return predict(self.owners, design, draw.group_level, draw.individual)
        rows = np.flatnonzero(self.owners[1][only])
        design = design._replace(individual=None if design.individual is None else design.individual[rows])
        owners = self.owners[0][[only]], np.ones((1, len(rows)))
        return predict(owners, design, draw.group_level, draw.individual[..., rows, :])[..., 0, :]

    def design_rows_of(self, table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
        """The design rows of other trials of the same participants, and each trial's design row."""
        require_known(table["participant"].unique(), self.participants, "participant")
        return find_design_rows(table, self.participants, self.codings, self.groupings)

    def reference_rows(self) -> pd.DataFrame:
        """Each participant with everything that changes within participants at its reference level or centre."""
        reference = self.design_rows.drop_duplicates("who").reset_index(drop=True)
        reference[[key(variable) for variable, coding in self.codings.items() if coding.within]] = 0.0
        for name in self.groupings:
            if self.design_rows.groupby("who")[f"|{name}"].nunique().max() > 1:
                reference[f"|{name}"] = ""
        return reference


def find_design_rows(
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
    design_row = coded.groupby(list(coded.columns)).ngroup().to_numpy()
    return coded.iloc[np.unique(design_row, return_index=True)[1]].reset_index(drop=True), design_row


def mean_columns(columns: list[Column]) -> list[Column]:
    """The columns that carry a parameter's level: the intercept or, without one, the first factors' cell means."""
    if () in columns:
        return [()]
    factors = [column for column in columns if all(level is not None for _, level in column)]
    return [column for column in factors if dict(column).keys() == dict(factors[0]).keys()]
