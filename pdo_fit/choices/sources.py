"""Find the files of a study, and stack them under our column names."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pdo_fit.choices.cells import Cells, natural
from pdo_fit.choices.layout import MOVE_COLUMN, SPELLINGS, Layout, name_columns, near_misses, nearest, theirs
from pdo_fit.choices.rows import Column, Problems, Rows, toml
from pdo_fit.choices.sheets import SUFFIXES, NotATableError, Sheet, read_sheet, require_size
from pdo_fit.choices.trials import is_long
from pdo_fit.errors import InputError, listed
from pdo_fit.files import PathLike
from pdo_fit.tasks.task import Task

Source: TypeAlias = PathLike | Iterable[PathLike] | pd.DataFrame


def read_rows(
    source: Source, task: Task, layout: Layout, constants: Collection[str], problems: Problems
) -> tuple[Rows, list[Path]]:
    """The rows of every sheet whose moves can be found, and the files of a folder that hold no choices."""
    known = [*layout.ours, *layout.columns.values(), *SPELLINGS]
    actions = [move["action"] for move in layout.moves] or [name for name in layout.ours if name.startswith("action")]
    sought = [*actions, *(layout.columns.get(name, name) for name in actions)]
    sources = [(source, False)] if isinstance(source, pd.DataFrame) else _files(source)
    sheets, others, nameless = [], [], []
    for each, in_folder in sources:
        try:
            sheet = read_sheet(each, known, sought if in_folder else ())
        except NotATableError:
            others.append(each)
            continue
        except InputError as error:
            problems.add(str(error))
            continue
        named = name_columns(sheet, layout.ours, problems, layout.columns)
        _check_conditions(sheet, named, task, layout, constants, problems)
        if "participant" not in named:
            nameless.append(sheet.stem)
            named["participant"] = Column("participant", Cells.constant(sheet.stem or "1", len(sheet.lines)))
        complete = all(name in named for name in layout.columns if name.startswith("@") or name in layout.ours)
        if complete and _has_moves(sheet, named, task, layout, problems):
            sheets.append((sheet, named))

    if repeated := [stem for stem, count in Counter(nameless).items() if count > 1]:
        problems.add(f"Several files are called {listed(repeated)}. Rename them, or add a participant column.")
    if not sheets:
        problems.stop()
        raise InputError(
            f"None of {listed(others, 3)} has a column {listed(dict.fromkeys(sought), 3)}. "
            "Say which of your columns hold the actions under [columns] or [[moves]]."
        )
    if len({is_long(named, layout) for _, named in sheets}) > 1:
        problems.add("Some files have one row a trial, and others one row a move. Give them all one layout.")
        problems.stop()
    return Rows.of(sheets), others


def _files(source: PathLike | Iterable[PathLike]) -> list[tuple[Path, bool]]:
    """Each file, in natural order, and whether it was found in a folder."""
    given = list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    if not given:
        raise InputError("There are no files to read. Check the path or the pattern.")
    files = []
    for each in given:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"Choices come from paths, a folder or one DataFrame, not from {type(each).__name__}.")
        if not os.path.isdir(each):  # noqa: PTH112  (Path.is_dir raises on a name that is too long)
            files.append((Path(each), False))
            continue
        found = [path for path in Path(each).glob("*") if path.suffix.lower() in SUFFIXES and path.is_file()]
        if not (found := [path for path in found if not path.name.startswith((".", "~$"))]):
            raise InputError(f"The folder {each} has no {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]} files.")
        files += [(path, True) for path in found]
    require_size([path for path, _ in files])
    if twice := [path for path, count in Counter(path.resolve() for path, _ in files).items() if count > 1]:
        raise InputError(f"{listed(twice)} would be read twice. Name each file once.")
    return sorted(files, key=lambda file: natural(str(file[0])))


def _check_conditions(
    sheet: Sheet,
    named: Mapping[str, Column],
    task: Task,
    layout: Layout,
    constants: Collection[str],
    problems: Problems,
) -> None:
    wanted = ["participant", "session", "trial", *task.conditions]
    absent = [name for name in wanted if name not in {*named, *constants, *layout.columns}]
    meant = near_misses(sheet.name, named, absent, layout.ours, problems)
    extra = [name for name in named if name not in layout.ours and not name.startswith("@")]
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


def _has_moves(sheet: Sheet, named: dict[str, Column], task: Task, layout: Layout, problems: Problems) -> bool:
    """Whether a sheet has the columns that its moves need."""
    long = is_long(named, layout)
    if task.horizon == 1 and not long and not layout.moves:
        for kind in ("action", "observation", "forced"):
            if kind in named and f"{kind}_1" not in named:
                named[f"{kind}_1"] = named.pop(kind)
    if layout.moves:
        needed = []
    elif long or ("action" in named and "action_1" not in named):
        needed = ["trial", "step", "action", *["observation"] * (task.horizon > 1)]
    else:
        needed = [f"{kind}_{i}" for i in range(1, task.horizon + 1) for kind in ("action", "observation")][:-1]
    needed += ["observation_0"] * (task.first_observation is not None and not long)
    if missing := [name for name in needed if name not in named]:
        extra = [name for name in named if name not in layout.ours and not name.startswith("@")]
        near = nearest(missing[0], extra, 0.6)
        example = toml(named[near].header) if near else '"your column"'
        problems.add(
            f"{sheet.name}: there is no column {listed(missing)} among {listed(sheet.headers, 12)}. Name yours under "
            f"[columns], as in {missing[0]} = {example}, or list them under [[moves]]."
            + f" The task's horizon is {task.horizon} moves."
            * ("action_1" in named)
        )

    # A forced move that passed for a covariate would be fitted as a free choice.
    numbered = [name for name in named if name.startswith("forced") and MOVE_COLUMN.fullmatch(name)]
    marked = any("forced" in move for move in layout.moves) if layout.moves else long or bool(numbered)
    for name in numbered * bool(layout.moves) + ["forced"] * ("forced" in named and not marked):
        if theirs(name) not in named and theirs(named[name].header) not in named and 1 in named[name].cells.truths():
            header = toml(named[name].header)
            how = f"forced = {header} to its [[moves]] table" if layout.moves else f"forced_1 = {header} to [columns]"
            problems.add(
                f"{sheet.name}: nothing says which move was forced where {name} is 1. For the first, add {how}. "
                f"To keep it as a covariate, rename it: imposed = {header} under [columns]."
            )
    return not missing
