"""Build the fixed- and random-effect design matrices from a model's formulas and the data."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pdo_fit.agents.mixture import latent_shares
from pdo_fit.data.tables.text_column import column_name
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.model import format_1
from pdo_fit.model.formulas import Column, Term, Variable, Varying
from pdo_fit.model.predictors import Coding, code, column_label, key, without_categories
from pdo_fit.model.priors import Prior
from pdo_fit.model.regression import (
    PARTICIPANT,
    Block,
    Effect,
    HeavyTails,
    Regression,
    StandardDeviation,
    find_design_rows,
    mean_columns,
)
from pdo_fit.model.specification import Specification
from pdo_fit.model.treatment_coding import columns_of

MAX_GROUP_LEVEL = 2_000


def build_regression(spec: Specification, table: pd.DataFrame) -> Regression:
    """The regression of a specification whose free parameters all have `mean` priors, on a table of trials."""
    participants = tuple(table["participant"].unique())
    formulas = spec.formulas
    levels = {column_name(name): order for name, order in spec.levels.items()}
    require_known(levels, table.columns, "column", "levels")
    sd_by = {name: Variable(column_name(free.sd_by), "factor") for name, free in spec.free.items() if free.sd_by}
    variables = [*(variable for formula in formulas.values() for variable in formula.variables), *sd_by.values()]
    if spec.format_1:  # which read a pandas category as its plain values
        used = table.columns.intersection([variable.column for variable in variables])
        table = table.assign(**{name: without_categories(table[name].dropna()) for name in used})
    codings = {variable: code(variable, table, levels) for variable in dict.fromkeys(variables)}
    groupings = {
        ":".join(group.grouping): group.grouping
        for formula in formulas.values()
        for group in formula.varying
        if group.grouping != (PARTICIPANT,)
    }
    design_rows, design_row = find_design_rows(table, participants, codings, groupings)
    _require_steady_shares(spec, codings, design_rows)
    build = _Builder(spec, codings, design_rows, sd_by)
    for name in formulas:
        build.coefficients(name)
    for name in formulas:
        build.effects(name)
    if len(build.group_level) > MAX_GROUP_LEVEL:
        raise InputError(
            f"The formulas need {len(build.group_level):,} coefficients and group effects; "
            f"the limit is {MAX_GROUP_LEVEL:,}."
        )
    blocks = build.all_blocks()
    return Regression(
        tuple(formulas),
        participants,
        codings,
        groupings,
        design_rows,
        design_row,
        tuple(build.group_level),
        (*build.random, *build.separate),
        tuple(build.sds),
        np.array(build.group_level_sd_index, int),
        np.array(build.individual_sd_index, int).reshape(len(build.random), len(participants)),
        blocks,
        build.heavy_tails(blocks),
    )


def _require_steady_shares(spec: Specification, codings: Mapping[Variable, Coding], design_rows: pd.DataFrame) -> None:
    for name in latent_shares(spec.bound):
        if formula := spec.formulas.get(name):
            groupings = [":".join(each.grouping) for each in formula.varying]
            changing = [str(each) for each in formula.variables if codings[each].within]
            changing += [each for each in groupings if design_rows.groupby("who")[f"|{each}"].nunique().max() > 1]
            if changing:
                raise InputError(
                    f"{name} depends on {listed(changing)}, which changes within participants. In a mixture over "
                    "participants each person follows one component throughout. Use predictors that are constant for "
                    'each person, or mix with over = "move".'
                )


class _Builder:
    """Collects the effects of each formula in turn."""

    def __init__(
        self,
        spec: Specification,
        codings: Mapping[Variable, Coding],
        design_rows: pd.DataFrame,
        sd_by: Mapping[str, Variable],
    ) -> None:
        self.spec, self.codings, self.design_rows, self.sd_by = spec, codings, design_rows, sd_by
        self.people = design_rows.drop_duplicates("who")
        self.group_level: list[Effect] = []
        self.random: list[Effect] = []
        self.separate: list[Effect] = []
        self.sds: list[StandardDeviation] = []
        self.group_level_sd_index: list[int] = []
        self.individual_sd_index: list[np.ndarray] = []
        # Each parameter's sets of correlated effects. An independent effect is a set of one.
        self.sets: list[tuple[str, Block]] = []
        self.n_levels = {variable: len(coding.levels) for variable, coding in codings.items() if coding.levels}

    def _columns(self, terms: tuple[Term, ...]) -> list[Column]:
        return (format_1.columns_of if self.spec.format_1 else columns_of)(terms, self.n_levels)

    def _width(self, name: str, column: Column) -> float:
        """Of the default priors of a column's coefficient and standard deviations."""
        size = np.prod([self.codings[variable].size for variable, _ in column])
        return float(self.spec.bound.parameters[name].spread / 2 / size)

    def coefficients(self, name: str) -> None:
        free, formula = self.spec.free[name], self.spec.formulas[name]
        columns = self._columns(formula.terms)
        means = mean_columns(columns)
        for column in columns:
            prior = free.mean if column in means else free.effects or Prior("Normal", (0.0, self._width(name, column)))
            effect = Effect(name, column, column_label(column, self.codings), prior)
            (self.separate if formula.separate and not column else self.group_level).append(effect)

    def effects(self, name: str) -> None:
        brackets: dict[str, list[Varying]] = {}
        for bracket in self.spec.formulas[name].varying:
            brackets.setdefault(":".join(bracket.grouping), []).append(bracket)
        for role in ("sd_by", "df"):
            if getattr(self.spec.free[name], role) and PARTICIPANT not in brackets:
                raise InputError(
                    f"{name} has {role}, but no spread over participants. Add (1|participant) to its formula."
                )
        for grouping, own in brackets.items():
            if grouping != PARTICIPANT or len(self.people) > 1:
                self._add_effects(name, grouping, self._correlated_sets(own))

    def _correlated_sets(self, brackets: list[Varying]) -> list[list[Column]]:
        """The intercept's comes first. A set that lies within another adds nothing to the model, and is left out."""
        sets: list[list[Column]] = []
        for bracket in brackets:
            columns = self._columns(bracket.terms)
            sets += [columns] if bracket.correlated else [[column] for column in columns]
        if self.spec.format_1:
            return sets
        distinct: dict[frozenset, list[Column]] = {}
        for columns in sets:
            distinct.setdefault(frozenset(map(frozenset, columns)), columns)
        kept = [columns for own, columns in distinct.items() if not any(own < other for other in distinct)]
        return sorted(kept, key=lambda columns: () not in columns)

    def _add_effects(self, name: str, grouping: str, sets: list[list[Column]]) -> None:
        add = self._individual if grouping == PARTICIPANT else self._group_level
        seen: Counter[str] = Counter()
        for columns in sets:
            members = []
            for column in columns:
                label = column_label(column, self.codings)
                # `(1 + x|g) + (1 + z|g)` has two intercepts, which need different names.
                term = f"{label}.{seen[label]}" if seen[label] else label
                seen[label] += 1
                prior = self.spec.free[name].sd or Prior("HalfNormal", (self._width(name, column),))
                members.append(add(Effect(name, column, term, grouping=grouping), prior))
            self.sets.append((name, Block(grouping, tuple(members))))

    def _individual(self, effect: Effect, prior: Prior) -> tuple[int, ...]:
        groups, which = [""], np.zeros(len(self.people), int)
        if by := self.sd_by.get(effect.parameter):
            if self.codings[by].within:
                raise InputError(
                    f"sd_by needs a factor with one level for each participant, but {by} changes within them."
                )
            groups = [f"{by}={level}" for level in self.codings[by].levels]
            which = self.people[key(by)].to_numpy(int)
        self.individual_sd_index.append(len(self.sds) + which)
        self.sds += [StandardDeviation(effect.parameter, effect.term, PARTICIPANT, group, prior) for group in groups]
        self.random.append(effect)
        return (len(self.random) - 1,)

    def _group_level(self, effect: Effect, prior: Prior) -> tuple[int, ...]:
        levels = sorted(self.design_rows[f"|{effect.grouping}"].unique())
        if len(levels) < 2:
            raise InputError(
                f"{effect.parameter} varies by {effect.grouping}, which has only one level. Remove that term."
            )
        self.group_level_sd_index += [len(self.sds)] * len(levels)
        self.sds.append(StandardDeviation(effect.parameter, effect.term, effect.grouping, "", prior))
        self.group_level += [effect._replace(level=level) for level in levels]
        return tuple(range(len(self.group_level) - len(levels), len(self.group_level)))

    def heavy_tails(self, blocks: tuple[Block, ...]) -> tuple[HeavyTails, ...]:
        """Correlated effects have one shape of population between them."""
        sets = [tuple(row for (row,) in block.members) for block in blocks if block.grouping == PARTICIPANT]
        sets += [(row,) for row in range(len(self.random)) if not any(row in rows for rows in sets)]
        tails = []
        for rows in sets:
            shapes = {self.random[row].parameter: self.spec.free[self.random[row].parameter].df for row in rows}
            df, *others = set(shapes.values())
            if others:
                raise InputError(
                    f"{listed(shapes)} are correlated, so they come from one population, but they differ in df. Give "
                    "all of them the same df, or do not correlate them."
                )
            if df:
                tails.append(HeavyTails(rows, float(df)))
        return tuple(tails)

    def all_blocks(self) -> tuple[Block, ...]:
        """Each formula's own blocks. `correlate` joins its parameters' first sets of effects over participants.

        To join their other sets too would correlate effects that a formula keeps apart. Format 1 did so.
        """
        wanted = self.spec.correlate
        blocks = [block for _, block in self.sets if len(block.members) > 1]
        if not wanted:
            return tuple(blocks)
        varying = dict.fromkeys(effect.parameter for effect in self.random)
        names = list(varying if wanted is True else wanted)
        if (flat := [name for name in names if name not in varying]) or len(names) < 2:
            raise InputError(
                "correlate needs two or more free parameters with (1|participant), and several participants."
                + (f" {listed(flat)} does not vary over participants in this model." if flat else "")
            )
        joined: list[Block] = []
        for name in varying:
            own = [block for owner, block in self.sets if owner == name and block.grouping == PARTICIPANT]
            if name in names:
                joined += own if self.spec.format_1 else own[:1]
        members = tuple(member for block in joined for member in block.members)
        return (*(block for block in blocks if block not in joined), Block(PARTICIPANT, members))
