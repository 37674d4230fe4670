"""The tables that go with choices: a design, and covariates, in their own columns or with one row a participant."""

from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.data.choices import NONE
from pdo_fit.data.tables import bids
from pdo_fit.data.tables.column_map import MOVE_COLUMN, SPELLINGS, ColumnMap, name_columns, near_misses, usual_columns
from pdo_fit.data.tables.files import read_sheet
from pdo_fit.data.tables.labels import UNKNOWN, decode
from pdo_fit.data.tables.reshape import refuse_repeats
from pdo_fit.data.tables.rows import Problems, Rows, flags, names, numbers, quoted
from pdo_fit.data.tables.text_column import TextColumn, folded, is_ambiguous, spelling
from pdo_fit.data.validation import read_condition
from pdo_fit.errors import listed
from pdo_fit.files import PathLike
from pdo_fit.pomdp.task import Task

_MOST_LEVELS = 1000  # a column with more is free text, and no factor


def read_design(source: PathLike | pd.DataFrame, task: Task) -> pd.DataFrame:
    """Read a design: a row for each set of conditions, or with `trial` a schedule. Rows keep their order.

    Conditions are floats, `repeats` and `trial` integers, `forced_1`, … booleans, and `participant` and `session`
    text. `observation_0` holds the task's labels, and is empty where the world draws the start. Other columns are
    covariates.

    Raises:
        InputError: With all the table's problems.
    """
    problems = Problems()
    forced = [f"forced_{step}" for step in range(1, task.horizon + 1)]
    ours = ["participant", "session", "trial", "repeats", *task.conditions, *forced]
    if task.first_observation is not None:
        ours.append("observation_0")
    sheet = read_sheet(source, [*ours, *SPELLINGS])
    named = name_columns(sheet, ours, problems, usual=usual_columns(task))
    absent = [name for name in (*task.conditions, "repeats", "trial", forced[0]) if name not in named]
    near_misses(sheet.name, named, [name for name in absent if name not in task.settings], ours, problems)
    rows = Rows.of([(sheet, named)])

    table = {}
    for name in rows.columns:
        if name in task.conditions:
            table[name] = read_condition(rows, name, task, task.settings.get(name), problems)
        elif name in ("participant", "session"):
            table[name] = names(rows, name, problems).strings()
        elif name in ("trial", "repeats"):
            table[name] = numbers(rows, name, problems, whole=True)
        elif name in forced:
            table[name] = flags(rows, name, problems)
        elif name == "observation_0" and name in ours:
            table[name] = _first_observations(rows, task, problems)
        elif name.startswith("forced") and MOVE_COLUMN.fullmatch(name):
            problems.add(f"{sheet.name}: there is a column {name}, but the task's moves are 1 to {task.horizon}.")
        else:
            table[name] = rows[name].typed()
    if "repeats" in table:
        problems.at(table["repeats"] < 0, lambda row: f"{rows.cell(row, 'repeats')}, but cannot be negative.")
        if not table["repeats"].any():
            problems.add(f"{sheet.name}: repeats is 0 on every row, so the design has no trials.")
    if "trial" in table:
        keys: list[str] = [name for name in ("participant", "session", "trial") if name in table]
        refuse_repeats(rows, [table[name] for name in keys], ~np.isnan(table["trial"]), keys, problems)
        if "repeats" in table and (table["repeats"] != 1).any():
            problems.add(f"{sheet.name}: a design has repeats, or is a schedule with trial, but not both. Remove one.")
    problems.stop()
    return pd.DataFrame(table).astype({name: int for name in ("trial", "repeats") if name in table})


def _first_observations(rows: Rows, task: Task, problems: Problems) -> pd.Series:
    name = "observation_0"
    seen = decode(rows, name, "observation", task, ColumnMap.of(task), problems)
    problems.at(
        seen == UNKNOWN,
        lambda row: f"{rows.cell(row, name)}, which is not an observation of the task.",
        f"Write one of {listed(task.observations)}, or leave the cell empty for a random start.",
    )
    return pd.Series(pd.Categorical.from_codes(seen.clip(NONE), pd.Index(task.observations))).astype(str)


def read_participant_table(
    source: PathLike | pd.DataFrame, *, participant: str | None = None, repeats: bool = False
) -> pd.DataFrame:
    """Read a table with one row a participant, such as covariates or true parameters. Rows keep their order.

    Args:
        source: A file or a DataFrame.
        participant: Another name that the participant's column may have.
        repeats: Allow several rows a participant, as true values that differ between conditions need.

    Raises:
        InputError: With all the table's problems.
    """
    rows, who = participant_rows(source, participant, repeats)
    others = {name: rows[name].typed() for name in rows.columns if name != "participant"}
    return pd.DataFrame({"participant": who.strings(), **others})


def participant_rows(
    source: PathLike | pd.DataFrame, participant: str | None = None, repeats: bool = False
) -> tuple[Rows, TextColumn]:
    """The rows of `read_participant_table`, and whose each is."""
    problems = Problems()
    other = [participant] if participant else []
    sheet = read_sheet(source, [*(name for name in SPELLINGS if not name.startswith(("trial", "session"))), *other])
    present = participant is not None and spelling(participant) in map(spelling, sheet.headers)
    named = name_columns(sheet, ["participant"], problems, {"participant": other[0]} if present else None)
    if "participant" not in named:
        problems.add(f"{sheet.name}: there is no participant column among {listed(sheet.headers)}. Add or rename one.")
    problems.stop()
    rows = Rows.of([(sheet, named)])
    who = names(rows, "participant", problems)
    if not repeats:
        refuse_repeats(rows, [who.codes], ~who.blank(), ["participant"], problems)
    problems.stop()
    return rows, who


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
