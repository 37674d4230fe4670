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

from pdo_fit.choices.cells import column_name
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.inference.coding import Coding, code, column_label, column_values, grouping_labels, key
from pdo_fit.inference.formulas import Column, Term, Variable, columns_of
from pdo_fit.inference.priors import Prior
from pdo_fit.inference.specification import Specification
from pdo_fit.planning.numerics import namespace
from pdo_fit.tasks.quantities import Array

PARTICIPANT = "participant"
MAX_SHARED = 2_000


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


class Design(NamedTuple):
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


def predict(owners: tuple[np.ndarray, np.ndarray], design: Design, shared: Array, personal: Array) -> Array:
    """`[..., parameter, profile]` on the link scale. `owners` are 0/1 matrices `[parameter, unknown]`."""
    values = (owners[0] * shared[..., None, :]) @ design.shared
    if not personal.shape[-2]:
        return values
    own = personal if design.who is None else personal[..., design.who]
    own = own if design.personal is None else own * design.personal
    return values + (
        own if np.array_equal(owners[1], np.eye(len(owners[1]))) else namespace(own).matmul(owners[1], own)
    )


@dataclass(frozen=True, eq=False)
class Layout:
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
    def design(self) -> Design:
        return self.design_of(self.profiles)

    def design_of(self, profiles: pd.DataFrame) -> Design:
        """The design of any profiles. A grouping's level that the fit has not seen has no effect."""

        def matrix(unknowns: tuple[Unknown, ...]) -> np.ndarray:
            rows = np.zeros((len(unknowns), len(profiles)))
            for row, unknown in zip(rows, unknowns, strict=True):
                applies = (profiles[f"|{unknown.grouping}"] == unknown.level).to_numpy() if unknown.level else 1
                row[:] = column_values(unknown.column, profiles) * applies
            return rows

        personal, who = matrix(self.personal), profiles["who"].to_numpy()
        plain = np.array_equal(who, np.arange(len(self.participants)))
        return Design(matrix(self.shared), None if (personal == 1).all() else personal, None if plain else who)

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
        return _profiles(table, self.participants, self.codings, self.groupings)

    def reference_profiles(self) -> pd.DataFrame:
        """Each participant with everything that changes within participants at its reference level or centre."""
        reference = self.profiles.drop_duplicates("who").reset_index(drop=True)
        reference[[key(variable) for variable, coding in self.codings.items() if coding.within]] = 0.0
        for name in self.groupings:
            if self.profiles.groupby("who")[f"|{name}"].nunique().max() > 1:
                reference[f"|{name}"] = ""
        return reference


def _profiles(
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


def lay_out(spec: Specification, table: pd.DataFrame) -> Layout:
    """The layout of a specification whose free parameters all have `mean` priors, on a table of trials."""
    participants = tuple(table["participant"].unique())
    formulas = {name: free._parsed for name, free in spec.free.items()}
    levels = {column_name(name): order for name, order in spec.levels.items()}
    require_known(levels, table.columns, "column", "levels")
    sd_by = {name: Variable(column_name(free.sd_by), "factor") for name, free in spec.free.items() if free.sd_by}
    variables = [*(variable for formula in formulas.values() for variable in formula.variables), *sd_by.values()]
    codings = {variable: code(variable, table, levels) for variable in dict.fromkeys(variables)}
    groupings = {
        ":".join(group.grouping): group.grouping
        for formula in formulas.values()
        for group in formula.varying
        if group.grouping != (PARTICIPANT,)
    }
    profiles, profile = _profiles(table, participants, codings, groupings)
    build = _Builder(spec, codings, profiles, sd_by)
    for name in formulas:
        build.coefficients(name)
    for name in formulas:
        build.effects(name)
    if len(build.shared) > MAX_SHARED:
        raise InputError(
            f"The formulas need {len(build.shared):,} coefficients and group effects; the limit is {MAX_SHARED:,}."
        )
    return Layout(
        tuple(formulas),
        participants,
        codings,
        groupings,
        profiles,
        profile,
        tuple(build.shared),
        (*build.random, *build.separate),
        tuple(build.spreads),
        np.array(build.shared_spread, int),
        np.array(build.personal_spread, int).reshape(len(build.random), len(participants)),
        build.all_blocks(),
    )


class _Builder:
    """Collects the unknowns of each formula in turn."""

    def __init__(
        self,
        spec: Specification,
        codings: Mapping[Variable, Coding],
        profiles: pd.DataFrame,
        sd_by: Mapping[str, Variable],
    ) -> None:
        self.spec, self.codings, self.profiles, self.sd_by = spec, codings, profiles, sd_by
        self.people = profiles.drop_duplicates("who")
        self.shared: list[Unknown] = []
        self.random: list[Unknown] = []
        self.separate: list[Unknown] = []
        self.spreads: list[Spread] = []
        self.shared_spread: list[int] = []
        self.personal_spread: list[np.ndarray] = []
        self.blocks: list[Block] = []

    def _columns(self, name: str, terms: tuple[Term, ...]) -> list[tuple[Column, str, float]]:
        """Each column, its label, and the width of the default priors of its effects and their spreads."""
        columns = columns_of(
            terms, {each: len(coding.levels) for each, coding in self.codings.items() if coding.levels}
        )
        width = self.spec.player.parameters[name].spread / 2
        sizes = [np.prod([self.codings[variable].size for variable, _ in column]) for column in columns]
        return [
            (each, column_label(each, self.codings), float(width / size))
            for each, size in zip(columns, sizes, strict=True)
        ]

    def coefficients(self, name: str) -> None:
        free = self.spec.free[name]
        columns = self._columns(name, free._parsed.terms)
        means = mean_columns([column for column, *_ in columns])
        for column, term, width in columns:
            prior = free.mean if column in means else free.effects or Prior("Normal", (0.0, width))
            alone = free._parsed.separate and not column
            (self.separate if alone else self.shared).append(Unknown(name, column, term, prior))

    def effects(self, name: str) -> None:
        free = self.spec.free[name]
        if free.sd_by and not any(group.grouping == (PARTICIPANT,) for group in free._parsed.varying):
            raise InputError(f"{name} has sd_by, but no spread over participants. Add (1|participant) to its formula.")
        for group in free._parsed.varying:
            grouping = ":".join(group.grouping)
            if grouping == PARTICIPANT and len(self.people) == 1:
                continue
            add = self._personal if grouping == PARTICIPANT else self._shared
            members = tuple(
                add(Unknown(name, column, term, grouping=grouping), free.sd or Prior("HalfNormal", (width,)))
                for column, term, width in self._columns(name, group.terms)
            )
            if group.correlated and len(members) > 1:
                self.blocks.append(Block(grouping, members))

    def _personal(self, unknown: Unknown, prior: Prior) -> tuple[int, ...]:
        groups, which = [""], np.zeros(len(self.people), int)
        if by := self.sd_by.get(unknown.parameter):
            if self.codings[by].within:
                raise InputError(
                    f"sd_by needs a factor with one level for each participant, but {by} changes within them."
                )
            groups = [f"{by}={level}" for level in self.codings[by].levels]
            which = self.people[key(by)].to_numpy(int)
        self.personal_spread.append(len(self.spreads) + which)
        self.spreads += [Spread(unknown.parameter, unknown.term, PARTICIPANT, group, prior) for group in groups]
        self.random.append(unknown)
        return (len(self.random) - 1,)

    def _shared(self, unknown: Unknown, prior: Prior) -> tuple[int, ...]:
        levels = sorted(self.profiles[f"|{unknown.grouping}"].unique())
        if len(levels) < 2:
            raise InputError(
                f"{unknown.parameter} varies by {unknown.grouping}, which has only one level. Remove that term."
            )
        self.shared_spread += [len(self.spreads)] * len(levels)
        self.spreads.append(Spread(unknown.parameter, unknown.term, unknown.grouping, "", prior))
        self.shared += [unknown._replace(level=level) for level in levels]
        return tuple(range(len(self.shared) - len(levels), len(self.shared)))

    def all_blocks(self) -> tuple[Block, ...]:
        """Each formula's own blocks, with those of the parameters in `correlate` joined into one."""
        wanted = self.spec.correlate
        if not wanted:
            return tuple(self.blocks)
        varying = dict.fromkeys(unknown.parameter for unknown in self.random)
        names = list(varying if wanted is True else wanted)
        if (flat := [name for name in names if name not in varying]) or len(names) < 2:
            raise InputError(
                "correlate needs two or more free parameters with (1|participant), and several participants."
                + (f" {listed(flat)} does not vary over participants in this model." if flat else "")
            )
        joined = tuple((row,) for row, unknown in enumerate(self.random) if unknown.parameter in names)
        apart = [block for block in self.blocks if block.grouping != PARTICIPANT or block.members[0] not in joined]
        return (*apart, Block(PARTICIPANT, joined))


def mean_columns(columns: list[Column]) -> list[Column]:
    """The columns that carry a parameter's level: the intercept or, without one, the cell means of the first factors."""
    if () in columns:
        return [()]
    factors = [column for column in columns if all(level is not None for _, level in column)]
    return [column for column in factors if dict(column).keys() == dict(factors[0]).keys()]
