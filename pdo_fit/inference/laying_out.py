"""Work out a model's unknowns from its formulas and the data."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pdo_fit.choices.cells import column_name
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.inference.coding import Coding, code, column_label, key
from pdo_fit.inference.formulas import Column, Term, Variable, columns_of
from pdo_fit.inference.layout import PARTICIPANT, Block, Layout, Spread, Unknown, find_profiles, mean_columns
from pdo_fit.inference.priors import Prior
from pdo_fit.inference.specification import Specification

MAX_SHARED = 2_000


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
    profiles, profile = find_profiles(table, participants, codings, groupings)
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
