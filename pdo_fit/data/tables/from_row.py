"""Make our columns from a file's own, by a function of the task. The rows, and so their lines, stay as they are."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from pdo_fit.data.tables.column_map import MOVE_COLUMN, ColumnMap
from pdo_fit.data.tables.labels import NO_RESPONSE
from pdo_fit.data.tables.rows import Problems, Rows, SourceColumn, not_a_number, quoted
from pdo_fit.data.tables.text_column import TextColumn, as_text, code, groups, is_empty, spelling
from pdo_fit.errors import listed, require_known
from pdo_fit.pomdp.arrays import arguments
from pdo_fit.pomdp.task import RowFunction, Task


def columns_for(function: RowFunction, columns: Collection[str]) -> list[str] | None:
    """The column of each of the function's arguments, or None if one is absent."""
    spelt = {spelling(name): name for name in columns if not name.startswith("@")}
    wanted = [spelling(name) for name in arguments(function)]
    return [spelt[name] for name in wanted] if wanted and spelt.keys() >= set(wanted) else None


def row_function_for(columns: Collection[str], task: Task, column_map: ColumnMap) -> RowFunction | None:
    """The first of the task's functions whose columns are all there, unless the user has listed the moves."""
    functions = [] if column_map.moves else task.compiled.row_functions
    return next((function for function in functions if columns_for(function, columns)), None)


def translated(rows: Rows, function: RowFunction, column_map: ColumnMap, problems: Problems) -> Rows:
    """The rows with what `function` returns in place of the columns that it names. It sees each distinct row once."""
    names = columns_for(function, rows.columns) or []
    group, first = groups([rows[name].codes for name in names], len(rows))
    made: list[dict[str, Any]] = []
    faults: dict[int, str] = {}
    for row, cells in zip(first, zip(*(_values(rows[name].take(first)) for name in names), strict=True), strict=True):
        made.append({})
        if all(cell is None for cell in cells):
            continue
        try:
            made[-1] = dict(function(**dict(zip(arguments(function), cells, strict=True))))
        except (ValueError, TypeError, LookupError) as error:
            faults[len(made) - 1] = _fault(rows, row, dict(zip(names, cells, strict=True)), error)
    problems.at(np.isin(group, list(faults)), lambda row: rows.where(row) + faults[group[row]])
    problems.stop()

    ours = list(dict.fromkeys(name for each in made for name in each))
    require_known([name for name in ours if not MOVE_COLUMN.fullmatch(name)], column_map.ours, "column", "from_row")
    header = listed(rows.columns[name].header for name in names)
    columns = {name: column for name, column in rows.columns.items() if name not in names or _lasts(name, column_map)}
    # With no response at all, there is still a first move that was missed.
    for name in [*ours, *([] if "action" in [*ours, *columns] else ["action_1"])]:
        texts = ["" if each.get(name) is None else as_text(each[name]) for each in made]
        columns.setdefault(name, SourceColumn(header, TextColumn.of(group, texts)))
    return replace(rows, columns=columns)


def _values(cells: TextColumn) -> list[Any]:
    """Each cell as a number, which is an `int` if it is whole; or None if it is empty; or else its text."""
    values: list[Any] = []
    for number, text in zip(cells.amounts().tolist(), cells.texts[cells.codes], strict=True):
        if np.isfinite(number):
            values.append(int(number) if number.is_integer() else number)
        else:
            values.append(None if is_empty(text) or code(text) in NO_RESPONSE else text)
    return values


def _fault(rows: Rows, row: int, cells: dict[str, Any], error: Exception) -> str:
    """What follows a row's place in a message. Arithmetic on a text or a blank is a `TypeError`."""
    if isinstance(error, TypeError):
        for kind in (str, type(None)):
            if name := next((name for name, cell in cells.items() if isinstance(cell, kind)), None):
                return not_a_number(rows, row, name).removeprefix(rows.where(row))
    held = listed(f"{rows.title(name)} is {quoted(rows[name][row])}" for name in cells)
    return f": {held}. {error if isinstance(error, ValueError) else 'The task cannot read that as a trial.'}"


def _lasts(name: str, column_map: ColumnMap) -> bool:
    """Whether a column keeps a meaning of its own after the function has read it, as a condition does."""
    return name in column_map.ours and not name.startswith(("action", "observation", "payoff"))
