"""Add covariates to the trials, from their own columns and from tables with one row a participant."""

from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.data.design import participant_rows
from pdo_fit.data.tables import bids
from pdo_fit.data.tables.column_map import MOVE_COLUMN, ColumnMap
from pdo_fit.data.tables.rows import Problems, quoted
from pdo_fit.data.tables.text_column import TextColumn, folded, is_ambiguous
from pdo_fit.errors import listed
from pdo_fit.files import PathLike
from pdo_fit.pomdp.task import Task

_MOST_LEVELS = 1000  # a column with more is free text, and no factor


def covariate(name: str, cells: TextColumn, problems: Problems) -> Any:
    """A column as numbers or levels. Where that took a guess, a model that uses the column will say so."""
    values = cells.typed()
    if values.dtype != "str" or len(cells.texts) > _MOST_LEVELS:
        return values
    unread = cells.texts[np.unique(cells.codes[np.isnan(cells.numbers()) & ~cells.empty()])]
    if all(map(is_ambiguous, unread)):
        message = (
            f"{name} was read as levels, not as numbers, as the mark in {quoted(unread[0])} could be a decimal mark or "
            "a thousands mark. Write the numbers with no thousands marks."
        )
        problems.doubt("levels", message, name, refuses=False)
    elif not cells.holds_genotypes() and (merged := cells.case_variants()):
        message = (
            f"In {name}, {listed(map(quoted, merged[0]))} were read as one level, as capitals make no difference. "
            "If they are different levels, give them names that differ in more than that."
        )
        problems.doubt("levels", message, name, refuses=len(values.dropna().unique()) == 1)
    return values


def join(
    table: dict[str, Any],
    who: TextColumn,
    source: PathLike | pd.DataFrame,
    task: Task,
    column_map: ColumnMap,
    problems: Problems,
) -> None:
    """Add each participant's covariates to their trials."""
    rows, people = participant_rows(source, column_map.columns.get("participant"))
    where = "The covariates" if isinstance(source, pd.DataFrame) else str(source)
    names = people.texts[people.codes]
    exact = {folded(name): row for row, name in enumerate(names)}
    subjects = {folded(bids.subject(name)): row for row, name in enumerate(names)}
    found = np.array([exact.get(folded(name), subjects.get(folded(bids.subject(name)), -1)) for name in who.texts])
    if (absent := np.unique(who.codes[found[who.codes] < 0])).size:
        problems.add(
            f"{where}: there is no row for participant {listed(map(quoted, who.texts[absent]))}. "
            f"Add one, spelt as in the choices; the table has {listed(map(quoted, names), 4)}."
        )
        problems.stop()
    for name in (name for name in rows.columns if name != "participant"):
        values = covariate(name, rows[name], problems).take(found[who.codes])
        if name in (*task.conditions, "session", "trial") or MOVE_COLUMN.fullmatch(name):
            problems.add(f"{where}: {name} belongs to a trial. Make it a column of the choices, or rename it.")
        elif name not in table:
            table[name] = values
        else:
            ours, other = (_comparable(each) for each in (table[name], values))
            if (differs := ours.notna() & other.notna() & (ours != other)).any():
                person = quoted(who[int(differs.argmax())])
                problems.add(f"{where}: {name} is also in the choices, and differs for {person}. Remove or rename one.")
            elif isinstance(values, pd.Categorical) and other.notna().all():
                table[name] = values
            elif (other.notna() & ours.isna()).any():
                table[name] = pd.Series(np.asarray(values)).where(other.notna(), np.asarray(table[name])).array
    problems.stop()


def _comparable(values: Any) -> pd.Series:
    return pd.Series(values).astype("str").str.casefold().str.removesuffix(".0")
