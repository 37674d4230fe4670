"""Find the files of a study, and stack them under our column names."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from pdo_fit.data.identity import check_file_names
from pdo_fit.data.tables import bids
from pdo_fit.data.tables.column_map import MOVE_COLUMN, SPELLINGS, ColumnMap, name_columns, near_misses, nearest, theirs
from pdo_fit.data.tables.files import EXPORTS, SUFFIXES, read_sheet, require_size, stem_of
from pdo_fit.data.tables.from_row import row_function_for
from pdo_fit.data.tables.grid import NotATableError, Sheet
from pdo_fit.data.tables.reshape import is_long
from pdo_fit.data.tables.rows import Problems, Rows, SourceColumn, toml
from pdo_fit.data.tables.text_column import TextColumn, code, natural, spelling
from pdo_fit.errors import InputError, listed
from pdo_fit.files import PathLike
from pdo_fit.pomdp.arrays import arguments
from pdo_fit.pomdp.task import RowFunction, Task

Source: TypeAlias = PathLike | Iterable[PathLike] | pd.DataFrame


class Read(NamedTuple):
    """The rows of every sheet whose moves can be found.

    Attributes:
        passed_over: Each file that was not read, and why.
        columns: Each of the user's headers, with our name for it.
        participants: The tables of participants that lie in the roots of BIDS data sets.
        last_moves: For each file, the last move that it has room for.
        row_function: The task's function that makes our columns from those of the files, if they need one.
    """

    rows: Rows
    passed_over: list[tuple[Path, str]]
    columns: list[tuple[str, str]]
    participants: list[Path]
    last_moves: list[int]
    row_function: RowFunction | None


def read_rows(
    source: Source, task: Task, column_map: ColumnMap, constants: Collection[str], problems: Problems
) -> Read:
    known = [*column_map.ours, *column_map.columns.values(), *SPELLINGS, *chain(*column_map.usual.values())]
    actions = [move["action"] for move in column_map.moves] or [
        name for name in column_map.ours if name.startswith("action")
    ]
    sought = [*actions, *(column_map.columns.get(name, name) for name in actions)]
    sought += [header for name in actions for header in column_map.usual.get(name, [])]
    of_rows = [arguments(function) for function in task.compiled.row_functions]
    known += chain(*of_rows)
    sought += [names[0] for names in of_rows if names]
    paths = [] if isinstance(source, pd.DataFrame) else _paths(source)
    files, others = _files(paths, column_map)
    sources: list[tuple[Any, bool]] = [(source, False)] if isinstance(source, pd.DataFrame) else files
    if column_map.sheet is not None and not any(path.suffix.lower() in (".xlsx", ".xlsm") for path, _ in files):
        problems.note("sheet", f"No file is a workbook, so sheet = {toml(column_map.sheet)} was not used.")
    sheets, nameless = [], []
    for each, in_folder in sources:
        try:
            sheet = read_sheet(each, known, sought if in_folder else (), column_map.sheet)
        except NotATableError:
            where = (
                f" in a sheet {toml(column_map.sheet)}" if column_map.sheet and each.suffix.lower() == ".xlsx" else ""
            )
            others.append((each, f"has no column of actions{where}"))
            continue
        except InputError as error:
            problems.add(str(error))
            continue
        entities = bids.entities(sheet.stem)
        sheet = _with_entities(sheet, entities, column_map)
        named = name_columns(sheet, column_map.ours, problems, column_map.columns, column_map.usual)
        if "sub" in entities:
            named.setdefault(
                "participant", SourceColumn("", TextColumn.constant(f"sub-{entities['sub']}", len(sheet.lines)))
            )
        if "ses" in entities:
            named["session"] = _in_session(named.get("session"), entities["ses"], len(sheet.lines))
        _check_conditions(sheet, named, task, column_map, constants, problems)
        if "participant" not in named:
            nameless.append(sheet.stem or "")
            named["participant"] = SourceColumn("", TextColumn.constant(sheet.stem or "1", len(sheet.lines)))
        complete = all(name in named for name in column_map.columns if name.startswith("@") or name in column_map.ours)
        if complete and _has_moves(sheet, named, task, column_map, problems):
            sheets.append((sheet, named))

    if repeated := [stem for stem, count in Counter(nameless).items() if count > 1]:
        problems.add(f"Several files are called {listed(repeated)}. Rename them, or add a participant column.")
    check_file_names(nameless, problems)
    if not sheets:
        problems.stop()
        raise InputError(
            f"None of {listed((path for path, _ in others), 3)} has a column {listed(dict.fromkeys(sought), 3)}. "
            "Say which of your columns hold the actions under [columns] or [[moves]]."
        )
    functions = {row_function_for(named, task, column_map) for _, named in sheets}
    if len(functions) > 1:
        problems.add("The files record their moves in different columns. Give them all the same ones.")
        problems.stop()
    if len({is_long(named, column_map) for _, named in sheets}) > 1:
        problems.add("Some files have one row a trial, and others one row a move. Give them all one layout.")
        problems.stop()
    tasks = {bids.entities(sheet.stem).get("task", "") for sheet, _ in sheets} - {""}
    tables = [table for path in paths if os.path.isdir(path) and (table := bids.participants_table(path))]  # noqa: PTH112
    if len(tasks) > 1 and "task" not in column_map.keep:
        problems.add(
            f"The files' names show the tasks {listed(sorted(tasks))}. Say in the model file which to read:\n"
            f"    [keep]\n    task = [{toml(min(tasks))}]"
        )
        problems.stop()
    columns = dict.fromkeys((column.header, name) for _, named in sheets for name, column in named.items())
    last_moves = [_last_move(named, task, column_map) for _, named in sheets]
    return Read(Rows.of(sheets), others, list(columns), tables, last_moves, functions.pop())


def _last_move(named: Collection[str], task: Task, column_map: ColumnMap) -> int:
    """Where a trial can end early, a file with one row a trial needs only the columns of its longest."""
    can_end_early = task.ends or task.available
    if not can_end_early or column_map.moves or is_long(named, column_map) or row_function_for(named, task, column_map):
        return task.horizon
    return max((step for step in range(1, task.horizon + 1) if f"action_{step}" in named), default=task.horizon)


def _with_entities(sheet: Sheet, entities: Mapping[str, str], column_map: ColumnMap) -> Sheet:
    """A BIDS file's run becomes a column, and so does its task if `keep` asks for it."""
    present = set(map(spelling, sheet.headers))
    wanted = ["run", "task"] if "task" in column_map.keep else ["run"]
    added = [name for name in wanted if name in entities and name not in present]
    columns = [TextColumn.constant(entities[name], len(sheet.lines)) for name in added]
    return replace(sheet, headers=[*sheet.headers, *added], columns=[*sheet.columns, *columns])


def _in_session(column: SourceColumn | None, session: str, size: int) -> SourceColumn:
    """The session that a BIDS file's name gives. Runs that the user takes for sessions lie within it."""
    if column is None:
        return SourceColumn("", TextColumn.constant(session, size))
    if column.header == "run":
        return SourceColumn("run", column.cells.rewritten(lambda run: f"{session} run {run}"))
    return column


def _paths(source: PathLike | Iterable[PathLike]) -> list[Path]:
    given = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if not given:
        raise InputError("There are no files to read. Check the path or the pattern.")
    for each in given:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"Choices come from paths, a folder or one DataFrame, not from {type(each).__name__}.")
    return list(map(Path, given))


def _files(paths: Iterable[Path], column_map: ColumnMap) -> tuple[list[tuple[Path, bool]], list[tuple[Path, str]]]:
    """Each file, in natural order, and whether it was found in a folder; and those that are passed over, and why."""
    files, others = [], []
    for each in paths:
        if not os.path.isdir(each):  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
            files.append((each, False))
            continue
        found = bids.event_files(each) or [
            path
            for path in each.glob("*")
            if path.name.lower().endswith((*SUFFIXES, *EXPORTS)) and not path.name.startswith((".", "~$"))
        ]
        if not (found := [path for path in found if path.is_file()]):
            raise InputError(f"The folder {each} has no {', '.join(SUFFIXES)}, .json or .gz files.")
        tables = {path.with_suffix(""): path for path in found if path.suffix.lower() in SUFFIXES}
        for path in found:
            if path.suffix.lower() not in SUFFIXES and (table := tables.get(path.parent / stem_of(path))):
                others.append((path, f"was passed over for {table.name}"))
            else:
                files.append((path, True))
    if wanted := set(map(code, column_map.keep.get("task", []))):
        tasks = {path: bids.entities(stem_of(path)).get("task") for path, _ in files}
        unwanted = {path for path, name in tasks.items() if name and code(name) not in wanted}
        if len(unwanted) < len(files):
            others += [(path, "is of another task") for path in sorted(unwanted)]
            files = [file for file in files if file[0] not in unwanted]
    require_size([path for path, _ in files])
    if twice := [path for path, count in Counter(path.resolve() for path, _ in files).items() if count > 1]:
        raise InputError(f"{listed(twice)} would be read twice. Name each file once.")
    return sorted(files, key=lambda file: natural(str(file[0]))), others


def _check_conditions(
    sheet: Sheet,
    named: Mapping[str, SourceColumn],
    task: Task,
    column_map: ColumnMap,
    constants: Collection[str],
    problems: Problems,
) -> None:
    wanted = ["participant", "session", "trial", *task.conditions]
    absent = [name for name in wanted if name not in {*named, *constants, *column_map.columns}]
    meant = near_misses(sheet.name, named, absent, column_map.ours, problems)
    extra = [name for name in named if name not in column_map.ours and not name.startswith("@")]
    for name in absent:
        if name in task.conditions and task.conditions[name].required and name not in meant:
            near = nearest(name, extra, 0.6)
            hint = (
                f" The nearest is '{named[near].header}', which will do only if it is not the outcome." if near else ""
            )
            problems.add(
                f"{sheet.name}: there is no column {name}.{hint} Add it, name yours under [columns], or, if it never "
                f"varies, set it: --set {name}=VALUE, or [settings] in the model file."
            )


def _has_moves(
    sheet: Sheet, named: dict[str, SourceColumn], task: Task, column_map: ColumnMap, problems: Problems
) -> bool:
    """Whether a sheet has the columns that its moves need."""
    long = is_long(named, column_map)
    if task.horizon == 1 and not long and not column_map.moves:
        for kind in ("action", "observation", "forced", *([] if task.payoff is None else ["payoff"])):
            if kind in named and f"{kind}_1" not in named:
                named[f"{kind}_1"] = named.pop(kind)
    if column_map.moves:
        needed = []
    elif long or ("action" in named and "action_1" not in named):
        needed = ["step", "action", "observation"] if task.horizon > 1 else ["step", "action"]
    else:
        last = _last_move(named, task, column_map)
        needed = [f"{kind}_{i}" for i in range(1, last + 1) for kind in ("action", "observation")][:-1]
    if task.first_observation is not None and not long:
        needed.append("observation_0")
    if len(task.observations) == 1:
        needed = [name for name in needed if not name.startswith("observation")]
    if row_function_for(named, task, column_map):
        needed = []
    if missing := [name for name in needed if name not in named]:
        extra = [name for name in named if name not in column_map.ours and not name.startswith("@")]
        near = nearest(missing[0], extra, 0.6)
        example = toml(named[near].header) if near else '"your column"'
        horizon = f" The task's horizon is {task.horizon} moves." if "action_1" in named else ""
        usual = "; or ".join(listed(arguments(function)) for function in task.compiled.row_functions)
        usual = f" The task also reads files with the columns {usual}." if usual else ""
        problems.add(
            f"{sheet.name}: there is no column {listed(missing)} among {listed(sheet.headers, 12)}. Name yours under "
            f"[columns], as in {missing[0]} = {example}, or list them under [[moves]].{horizon}{usual}"
        )

    # A forced move that passed for a covariate would be fitted as a free choice.
    numbered = [name for name in named if name.startswith("forced") and MOVE_COLUMN.fullmatch(name)]
    marked = any("forced" in move for move in column_map.moves) if column_map.moves else long or bool(numbered)
    unplaced = numbered if column_map.moves else []
    if "forced" in named and not marked:
        unplaced.append("forced")
    for name in unplaced:
        if theirs(name) not in named and theirs(named[name].header) not in named and 1 in named[name].cells.truths():
            header = toml(named[name].header)
            how = (
                f"forced = {header} to its [[moves]] table" if column_map.moves else f"forced_1 = {header} to [columns]"
            )
            problems.add(
                f"{sheet.name}: nothing says which move was forced where {name} is 1. For the first, add {how}. "
                f"To keep it as a covariate, rename it: imposed = {header} under [columns]."
            )
    return not missing
