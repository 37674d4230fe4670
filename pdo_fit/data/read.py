"""`read_choices`: from users' files to checked trials."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.data import gaps, identity, validation
from pdo_fit.data.choices import MISSED, Choices, Encoded, payoff_columns
from pdo_fit.data.design import covariate, join
from pdo_fit.data.order import Ordering, check_not_sorted
from pdo_fit.data.tables.column_map import ColumnMap, theirs
from pdo_fit.data.tables.from_row import columns_for, translated
from pdo_fit.data.tables.labels import relabel
from pdo_fit.data.tables.reshape import Places, gather
from pdo_fit.data.tables.rows import Problems, Rows, identities, quoted
from pdo_fit.data.tables.sources import Read, Source, read_rows
from pdo_fit.data.tables.text_column import TextColumn, groups, is_empty, natural, spelling
from pdo_fit.data.validation import constants, read_condition, refuse_mirrors
from pdo_fit.errors import InputError, listed
from pdo_fit.files import PathLike
from pdo_fit.pomdp.task import Task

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
    sheet: str | None = None,
) -> Choices:
    """Read trials, check that the task can produce them, and put them in the order played.

    Where the data give no order, or no outcomes, a model that depends on them refuses the result.

    Args:
        source: A CSV, TSV, xlsx or JSON file (text may be gzipped), several, a folder of them, the root of a BIDS data
            set, or a DataFrame. A row is a trial, or with `step`, `action` and `observation` a move. A file with no
            participant column is one participant, named after it.
        task: The task that was played.
        columns: From our column names to yours: `{"participant": "rat"}`.
        labels: For each column, from our labels to your code or codes: `{"action_1": {"left": 1, "right": [2, 3]}}`.
        keep: Read only the rows with these values: `{"phase": "test"}`.
        moves: Your columns for each move in order: `{"action": ..., "observation": ..., "forced": ..., "skip": ...}`,
            where `skip` is the code of an action that was left out.
        conditions: Conditions that are the same on every trial.
        covariates: A file or DataFrame with one row a participant.
        sheet: The sheet of each workbook that holds the choices, if several could.

    Returns:
        The trials under the task's labels, and what was left out.

    Raises:
        InputError: With all the problems found, each with its file, line, column and value.

    Example:
        >>> sheet = pd.DataFrame({"rat": "007", "asked": [1, 0], "cue": ["high", "nothing"], "arm": ["risky", "safe"]})
        >>> columns = {"action_1": "asked", "observation_1": "cue", "action_2": "arm"}
        >>> labels = {"action_1": {"stay": 0, "ask": 1}}
        >>> data = pf.read_choices(sheet, pf.tasks.cue_bandit(), columns=columns, labels=labels)
        >>> data.table["action_1"].tolist()
        ['ask', 'stay']
    """
    if not isinstance(task, Task):
        raise InputError(f"task must be a Task, such as pdo_fit.tasks.tmaze(), not {task!r}.")
    column_map = ColumnMap.of(task, columns, labels, keep, moves, sheet)
    return _read(source, task, column_map, constants(conditions, task), covariates)


def checked_against(data: Choices | Source, task: Task) -> Choices:
    """Trials that this very task can produce. `Choices` are as played, so they keep their order."""
    if not isinstance(data, Choices):
        return read_choices(data, task)
    if data._task and data._task.compiled.without_learning is task.compiled.without_learning:
        return data
    checked = _read(data.table, task, replace(ColumnMap.of(task), usual={}), {}, None, as_played=True)
    return replace(data, table=checked.table, _task=task, _encoded=checked._encoded)


def _read(
    source: Source,
    task: Task,
    column_map: ColumnMap,
    given: Mapping[str, float],
    covariates: PathLike | pd.DataFrame | None,
    as_played: bool = False,
) -> Choices:
    fixed = {**task.settings, **given}
    problems = Problems()
    read = read_rows(source, task, column_map, fixed, problems)
    left_out = [(path.stem, f"the file {path.name} {why}", 0) for path, why in read.passed_over]
    every_row = relabel(_kept(read.rows, column_map, left_out, problems), column_map, problems)
    if read.row_function:
        every_row = translated(every_row, read.row_function, column_map, problems)
    trials, places = gather(every_row, task, column_map, problems)
    rows, people = trials.rows, places.keys["participant"]
    values = {
        name: read_condition(rows, name, task, fixed.get(name), problems)
        if name in rows
        else np.full(len(rows), given[name])
        for name in task.conditions
        if name in rows or name in given
    }
    checked = validation.check(trials, values, task, problems)
    validation.refuse_unfinished(trials, checked, read.last_moves, task, problems)
    refuse_mirrors(rows, values, checked.actions, checked.observations, task, problems)
    problems.stop()

    made = checked.actions[:, 1:] >= 0
    left_out += _count(people, checked.missed, MISSED)
    if len(trials.source) < len(every_row):
        stepless = np.isnan(every_row["step"].numbers())
        left_out += _count(identities(every_row), stepless, "rows with no step belong to no trial")
    if not as_played:
        gaps.check_missed(rows, places.keys, checked.missed, problems)
        gaps.check_unchosen(checked.actions, task, problems)
        gaps.settle_outcomes(rows, people, checked, task, problems)
        if trials.payoffs is not None:
            gaps.check_payoffs(rows, people, made, trials.payoffs[:, 1 : task.horizon + 1], problems)
        if places.number is None:
            identity.check_capitals(every_row["participant"], problems)
        identity.check_names(rows, places.keys, places.number, places.counter, problems)
    categories = _categories(every_row, places)
    ranked = {name: column.codes for name, column in categories.items() if column.ordered}
    if as_played:
        ranked = _as_they_stand(places.keys)
    # The counter has no say where the user has named the column of trials, or the trials are known to be in order.
    settled = places.number is not None and (as_played or "trial" in column_map.columns)
    ordering = Ordering(rows, places.keys, places.number, None if settled else places.counter, ranked, problems)
    order = ordering.order

    table = _place_columns(places, categories, order)
    table |= {name: values.pop(name)[order] for name in list(values)}
    table |= {name: covariate(name, rows[name].take(order), problems) for name in rows.columns if name not in table}
    encoded = _encode(checked.actions[order], checked.observations[order], task)
    moves = {name: each.column for name, each in encoded.items()}
    paid = {}
    if trials.payoffs is not None:
        recorded = np.where(made, trials.payoffs[:, 1 : task.horizon + 1], np.nan)[order]
        paid = dict(zip(payoff_columns(task), recorded.T, strict=True))
    moves |= paid | {
        f"forced_{step}": (trials.forced[:, step] & (checked.actions[:, step] >= 0))[order]
        for step in range(1, task.horizon + 1)
    }
    people, file = people.take(order), rows.file[order]
    if not as_played and (places.number is None or len(rows.files) > 1):
        own_making = ["participant", "trial"] if places.number is None else ["participant"]
        facts = {name: column for name, column in table.items() if name not in own_making}
        facts |= {name: each.codes for name, each in encoded.items()} | paid
        identity.check_copies(facts, people, file, rows.files, problems)
    if places.number is None and places.counter is None:
        check_not_sorted(people, encoded["action_1"].codes, problems)
    for each in [*read.participants, *([] if covariates is None else [covariates])]:
        join(table, people, each, task, column_map, problems)
    problems.stop()

    columns = _columns(read, column_map, problems)
    reasons = pd.DataFrame(
        sorted(left_out, key=lambda row: natural(row[0])), columns=["participant", "reason", "trials"]
    )
    return Choices(
        pd.DataFrame(table | moves, copy=False),
        reasons.astype({"participant": "str", "reason": "str", "trials": int}),
        pd.DataFrame({"file": pd.Categorical.from_codes(file, rows.files), "line": rows.lines[order]}, copy=False),
        task,
        tuple(problems.findings),
        tuple(problems.doubts),
        encoded,
        columns,
        ordering.sessions_from,
    )


def _categories(rows: Rows, places: Places) -> dict[str, pd.Categorical]:
    """The sessions and blocks that a DataFrame gave as categories."""
    found = {}
    for name, cells in places.keys.items():
        if name != "participant" and isinstance(rows[name].values, pd.Categorical):
            # Categories that differ only in their capitals are one session.
            level, first = groups([cells.codes], len(places.first))
            found[name] = rows[name].take(places.first[first][level]).typed()
    return found


def _as_they_stand(keys: Mapping[str, TextColumn]) -> dict[str, np.ndarray]:
    """Rank participants, and each one's sessions, by where they first appear."""
    codes = [cells.codes for cells in keys.values()]
    return {name: groups(codes[: depth + 1], len(codes[0]))[0] for depth, name in enumerate(keys)}


def _place_columns(places: Places, categories: Mapping[str, pd.Categorical], order: np.ndarray) -> dict[str, Any]:
    """The columns `participant`, `session` and `trial`. Numbers that start again in each block are kept apart."""
    who = {name: cells.take(order) for name, cells in places.keys.items() if name in ("participant", "session")}
    table = {
        name: categories[name].take(order) if name in categories else cells.strings() for name, cells in who.items()
    }
    if places.number is None:
        return table | {"trial": _numbered(who)}
    if len(who) < len(places.keys):
        return table | {"trial": _numbered(who), "trial_in_block": places.number[order]}
    return table | {"trial": _whole(places.number[order])}


def _columns(read: Read, column_map: ColumnMap, problems: Problems) -> tuple[tuple[str, str], ...]:
    """What each of the user's columns was read as. Those that took one of our names are noted."""
    roles = {theirs(header): "[keep]" for header in column_map.keep}
    for place, move in enumerate(column_map.moves, 1):
        roles |= {theirs(move[kind]): f"{kind} of move {place}" for kind in move if kind != "skip"}
    if read.row_function:
        roles |= dict.fromkeys(columns_for(read.row_function, [name for _, name in read.columns]) or (), "the moves")
    special = {header for header, name in read.columns if name in roles}
    of_moves = {header for header, name in read.columns if roles.get(name, "[keep]") != "[keep]"}
    columns = []
    for header, name in read.columns:
        if name in roles or (name in column_map.ours and header not in of_moves):
            columns.append((header, roles.get(name, name)))
        elif header not in special:
            columns.append((header, f"covariate {name}"))
    renamed = [
        f"{header} as {name}"
        for header, name in dict.fromkeys(columns)
        if spelling(header) not in ("", spelling(name), spelling(name.removesuffix("_1")))
        and not name.startswith(("covariate ", "[", "the moves"))
    ]
    if renamed:
        problems.note("columns", f"The reader took {listed(renamed, 40)}.")
    return tuple(dict.fromkeys(columns))


def _kept(rows: Rows, column_map: ColumnMap, left_out: LeftOut, problems: Problems) -> Rows:
    kept = np.ones(len(rows), bool)
    for header, codes in column_map.keep.items():
        chosen = _holds(rows[theirs(header)], codes)
        if not chosen.any():
            found = listed(map(quoted, rows[theirs(header)].levels().texts))
            problems.add(f"[keep] {header}: no row has {listed(map(quoted, codes))}. The column holds {found}.")
        elif unused := _unused(rows[theirs(header)], codes):
            problems.warn("keep", f"[keep] {header}: no row has {listed(map(quoted, unused))}. Check the spelling.")
        left_out += _count(identities(rows), kept & ~chosen, f"rows left out by [keep] {header}")
        kept &= chosen
    if not kept.any():
        problems.add("[keep] leaves no rows to read.")
        problems.stop()
    return rows if kept.all() else rows.take(kept)


def _holds(cells: TextColumn, codes: Sequence[str]) -> np.ndarray:
    coder = cells.coder()
    wanted = set(map(coder, codes))
    return cells.each(lambda text: coder(text) in wanted or ("" in wanted and is_empty(text)), bool)


def _unused(cells: TextColumn, codes: Sequence[str]) -> list[str]:
    coder = cells.coder()
    present = set(map(coder, cells.texts))
    return [each for each in codes if each and coder(each) not in present]


def _count(participants: TextColumn, chosen: np.ndarray, reason: str) -> LeftOut:
    counts = np.bincount(participants.codes[chosen])
    return [(participants.texts[place], reason, int(counts[place])) for place in np.flatnonzero(counts)]


def _numbered(who: Mapping[str, TextColumn]) -> np.ndarray:
    """1, 2, … within each participant's session."""
    keys = pd.DataFrame({name: cells.codes for name, cells in who.items()})
    return keys.groupby(list(who), sort=False).cumcount().to_numpy() + 1


def _whole(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(int) if ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all() else numbers


def _encode(actions: np.ndarray, observations: np.ndarray, task: Task) -> dict[str, Encoded]:
    def encoded(labels: Sequence[str], codes: np.ndarray) -> Encoded:
        column = pd.array(list(labels), dtype="str").take(codes, allow_fill=True)
        return Encoded(pd.Series(column, copy=False), tuple(labels), codes)

    columns = {}
    for step in range(task.horizon + 1):
        if step:
            columns[f"action_{step}"] = encoded(task.actions, actions[:, step])
        if step or task.first_observation is not None:
            columns[f"observation_{step}"] = encoded(task.observations, observations[:, step])
    return columns
