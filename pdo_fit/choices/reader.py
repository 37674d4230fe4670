"""`read_choices`: from users' files to checked trials."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.choices import world
from pdo_fit.choices.cells import Cells, code, is_empty, natural
from pdo_fit.choices.conditions import constants, read_condition, refuse_mirrors
from pdo_fit.choices.design import read_participant_table
from pdo_fit.choices.labels import relabel
from pdo_fit.choices.layout import MOVE_COLUMN, Layout, theirs
from pdo_fit.choices.rows import Problems, Rows, quoted
from pdo_fit.choices.sources import Source, read_rows
from pdo_fit.choices.table import Choices
from pdo_fit.choices.trials import gather, identify
from pdo_fit.errors import InputError, listed
from pdo_fit.files import PathLike
from pdo_fit.tasks.task import Task

LeftOut = list[tuple[str, str, int]]


def read_choices(
    source: Source,
    task: Task,
    *,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, Any] | None = None,
    keep: Mapping[str, Any] | None = None,
    moves: Sequence[Mapping[str, Any]] | None = None,
    conditions: Mapping[str, float] | None = None,
    covariates: PathLike | pd.DataFrame | None = None,
) -> Choices:
    """Read trials, and check that the task can produce them.

    Args:
        source: A CSV, TSV or xlsx file, several, a folder of them, or a DataFrame. A row is a trial, or with `step`,
            `action` and `observation` a move. A file with no participant column is one participant, named after it.
        task: The task that was played.
        columns: From our column names to yours: `{"participant": "rat"}`.
        labels: For each column, from our labels to your code or codes: `{"action_1": {"left": 1, "right": [2, 3]}}`.
        keep: Read only the rows with these values: `{"phase": "test"}`.
        moves: Your columns for each move in order: `{"action": ..., "observation": ..., "forced": ..., "skip": ...}`,
            where `skip` is the code of an action that was left out.
        conditions: Conditions that are the same on every trial.
        covariates: A file or DataFrame with one row a participant.

    Raises:
        InputError: With all the problems found, each with its file, line, column and value.
    """
    if not isinstance(task, Task):
        raise InputError(f"task must be a Task, such as pdo_fit.tasks.tmaze(), not {task!r}.")
    layout = Layout.of(task, columns, labels, keep, moves)
    given = constants(conditions, task)
    fixed = {**task.settings, **given}
    problems = Problems()
    rows, others = read_rows(source, task, layout, fixed, problems)
    left_out = [(path.stem, f"the file {path.name} has no column of actions", 0) for path in others]
    rows = relabel(_kept(rows, layout, left_out, problems), layout, problems)

    who, number = identify(rows, problems)
    keys = [*(cells.codes for cells in who.values()), *([] if number is None else [number])]
    trials, first = gather(rows, keys, task, layout, problems)
    rows, who = trials.rows, {name: cells.take(first) for name, cells in who.items()}
    values = {
        name: read_condition(rows, name, task, fixed.get(name), problems)
        if name in rows
        else np.full(len(rows), given[name])
        for name in task.conditions
        if name in rows or name in given
    }
    actions, observations, missed = world.check(trials, values, task, problems)
    refuse_mirrors(rows, values, actions, observations, task, problems)
    problems.stop()
    left_out += _count(who["participant"], missed, "a missed response cut the trial short")

    order = np.lexsort([key[first] for key in reversed(keys)])
    who = {name: cells.take(order) for name, cells in who.items()}
    table: dict[str, Any] = {name: cells.strings() for name, cells in who.items()}
    table["trial"] = _numbered(who) if number is None else _whole(number[first][order])
    table |= {name: values.pop(name)[order] for name in list(values)}
    table |= {name: rows[name].take(order).typed() for name in rows.columns if name not in table}
    if covariates is not None:
        _join(table, who["participant"], covariates, task, layout)
    table |= _moves(actions[order], observations[order], trials.forced[order], task)
    origin = {"file": pd.Categorical.from_codes(rows.file[order], rows.files), "line": rows.lines[order]}
    reasons = pd.DataFrame(
        sorted(left_out, key=lambda row: natural(row[0])), columns=["participant", "reason", "trials"]
    )
    return Choices(
        pd.DataFrame(table, copy=False),
        reasons.astype({"participant": "str", "reason": "str", "trials": int}),
        pd.DataFrame(origin, copy=False),
        task,
    )


def _kept(rows: Rows, layout: Layout, left_out: LeftOut, problems: Problems) -> Rows:
    kept = np.ones(len(rows), bool)
    for header, codes in layout.keep.items():
        cells, wanted = rows[theirs(header)], set(codes)
        chosen = cells.each(lambda text: code(text) in wanted or ("" in wanted and is_empty(text)), bool)  # noqa: B023
        if not chosen.any():
            found = listed(map(quoted, cells.levels().texts))
            problems.add(f"[keep] {header}: no row has {listed(map(quoted, codes))}. The column holds {found}.")
        left_out += _count(rows["participant"].levels(), kept & ~chosen, f"rows left out by [keep] {header}")
        kept &= chosen
    if not kept.any():
        problems.add("[keep] leaves no rows to read.")
        problems.stop()
    return rows if kept.all() else rows.take(kept)


def _count(participants: Cells, chosen: np.ndarray, reason: str) -> LeftOut:
    counts = np.bincount(participants.codes[chosen])
    return [(participants.texts[place], reason, int(counts[place])) for place in np.flatnonzero(counts)]


def _numbered(who: Mapping[str, Cells]) -> np.ndarray:
    """1, 2, … within each participant's session."""
    keys = pd.DataFrame({name: cells.codes for name, cells in who.items()})
    return keys.groupby(list(who), sort=False).cumcount().to_numpy() + 1


def _whole(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(int) if ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all() else numbers


def _moves(actions: np.ndarray, observations: np.ndarray, forced: np.ndarray, task: Task) -> dict[str, Any]:
    def named(labels: Sequence[str], codes: np.ndarray) -> Any:
        return pd.array(list(labels), dtype="str").take(codes, allow_fill=True)

    steps = range(1, task.horizon + 1)
    table = {} if task.first_observation is None else {"observation_0": named(task.observations, observations[:, 0])}
    for step in steps:
        table[f"action_{step}"] = named(task.actions, actions[:, step])
        table[f"observation_{step}"] = named(task.observations, observations[:, step])
    return table | {f"forced_{step}": forced[:, step] & (actions[:, step] >= 0) for step in steps}


def _join(table: dict[str, Any], who: Cells, source: PathLike | pd.DataFrame, task: Task, layout: Layout) -> None:
    """Add each participant's covariates to their trials."""
    people = read_participant_table(source, participant=layout.columns.get("participant"))
    where = "The covariates" if isinstance(source, pd.DataFrame) else str(source)
    problems = Problems()
    names = people.pop("participant")
    place = {" ".join(name.casefold().split()): row for row, name in enumerate(names)}
    found = np.array([place.get(" ".join(name.casefold().split()), -1) for name in who.texts])
    if (found < 0).any():
        problems.add(
            f"{where}: there is no row for participant {listed(map(quoted, who.texts[found < 0]))}. "
            f"Add one, spelt as in the choices; the table has {listed(map(quoted, names), 4)}."
        )
        problems.stop()
    for name, column in people.items():
        values = column.array.take(found[who.codes])
        if name in (*task.conditions, "session", "trial") or MOVE_COLUMN.fullmatch(name):
            problems.add(f"{where}: {name} belongs to a trial. Make it a column of the choices, or rename it.")
        elif name not in table:
            table[name] = values
        else:
            ours, other = (pd.Series(each).astype("str").str.casefold() for each in (table[name], values))
            if (differs := ours.notna() & other.notna() & (ours != other)).any():
                person = quoted(who[int(differs.argmax())])
                problems.add(f"{where}: {name} is also in the choices, and differs for {person}. Remove or rename one.")
            elif (other.notna() & ours.isna()).any():
                table[name] = pd.Series(values).where(other.notna(), table[name]).array
    problems.stop()
