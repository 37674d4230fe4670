"""Gather rows into trials, whether a row holds a trial or a move."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.data.choices import NONE, payoff_columns
from pdo_fit.data.order import Counter, find_blocks, find_counter
from pdo_fit.data.tables.column_map import MOVE_COLUMN, ColumnMap, theirs
from pdo_fit.data.tables.labels import SKIP, UNKNOWN, decode, report_unknown
from pdo_fit.data.tables.rows import Problems, Rows, SourceColumn, flags, names, numbers, payoffs, quoted
from pdo_fit.data.tables.text_column import TextColumn, groups
from pdo_fit.pomdp.task import Task
from pdo_fit.pomdp.validation import MAX_HORIZON


class Steps(NamedTuple):
    """Each row's action and observation, and its move counted from 1. A row that belongs to no move has step -1."""

    actions: np.ndarray
    observations: np.ndarray
    steps: np.ndarray

    @property
    def acts(self) -> np.ndarray:
        return (self.actions != NONE) & (self.steps >= 0)

    @property
    def sees(self) -> np.ndarray:
        return (self.observations != NONE) & (self.steps >= 0)

    def take(self, rows: np.ndarray) -> "Steps":
        return Steps(*(each[rows] for each in self))


def _read_steps(rows: Rows, keys: Sequence[np.ndarray], task: Task, column_map: ColumnMap, problems: Problems) -> Steps:
    """Each file, and each session of each participant (`keys`), may count its moves from 0 or from 1."""
    codes = {"observation": np.full(len(rows), NONE, np.int8)}
    for kind in (kind for kind in ("action", "observation") if kind in rows):
        codes[kind] = decode(rows, kind, kind, task, column_map, problems)
        report_unknown(rows, kind, kind, codes[kind] == UNKNOWN, task, problems)
    acts, sees = codes["action"] != NONE, codes["observation"] != NONE
    steps = rows["step"].numbers()
    valid = np.isin(steps, np.arange(MAX_HORIZON + 1))
    problems.at((acts | sees) & ~valid, lambda row: f"{rows.cell(row, 'step')}, but must count the moves: 1, 2, ...")

    sitting = groups([rows.file, *keys], len(rows))[0]
    from_zero = acts & (steps == 0)
    if from_zero.any():
        # Where others count from 0, an empty step 0 is a missed first move.
        from_zero |= (steps == 0) & ~sees
    from_zero = np.bincount(sitting, from_zero)[sitting] > 0
    if from_zero.any() and (acts & ~from_zero).any():
        zero, one = rows.where(int(from_zero.argmax())), rows.where(int((acts & ~from_zero).argmax()))
        problems.note("steps", f"Moves were taken to be counted from 0 at {zero}, and from 1 at {one}.")
    return Steps(codes["action"], codes["observation"], np.where(valid, steps + from_zero, -1).astype(np.int16))


def _counts_rows(steps: Steps, keys: Sequence[np.ndarray]) -> bool:
    """Whether the trial's number, the last of `keys`, changes with every move, as jsPsych's `trial_index` does."""
    acts = steps.acts
    if not (steps.steps[acts] > 1).any():
        return False
    columns, size = [key[acts] for key in keys], int(acts.sum())
    return len(groups(columns, size)[1]) == len(groups([*columns, steps.steps[acts]], size)[1])


def _split_into_trials(
    rows: Rows, steps: Steps, keys: Sequence[np.ndarray], counter: Counter | None, problems: Problems
) -> np.ndarray:
    """Tell the trials apart where nothing numbers them: a new one begins where the step starts again."""
    sitting = groups([rows.file, *keys], len(rows))[0]
    place = np.arange(len(rows))
    if counter is not None:
        by_sitting = pd.Series(counter.values).groupby(sitting)
        place = np.where((by_sitting.nunique() == by_sitting.size()).to_numpy()[sitting], counter.values, place)
    order = np.lexsort([place, sitting])
    ordered = steps.take(order)
    step, acts = ordered.steps, ordered.acts
    opens = np.diff(sitting[order], prepend=-1) != 0
    opens[1:] |= step[1:] < step[:-1]
    repeats = ~opens & (np.diff(step, prepend=-1) == 0)
    if (ordered.sees & ~acts & (step > 0)).any():
        # A move has several screens, so only a second action at one step shows that a trial has begun.
        repeats &= acts & (pd.Series(acts).groupby(np.cumsum(~repeats)).cumsum().to_numpy() > 1)
    opens |= repeats
    wrong = np.zeros(len(rows), bool)
    wrong[order] = np.where(opens, step > 1, np.diff(step, prepend=0) > 1)
    problems.at(
        wrong,
        lambda row: f"{rows.cell(row, 'step')}, but the row before it is not the move before.",
        "With no trial column, the rows must be in the order played. Add one, or name yours under [columns].",
    )
    trial = np.empty(len(rows), np.int64)
    trial[order] = np.cumsum(opens)
    return trial


class Source(NamedTuple):
    """Where each trial's action or observation was written: a column, and the rows if a trial has several."""

    name: str
    rows: np.ndarray | None = None


class Slot(NamedTuple):
    """One move of every trial, as the file lays it out."""

    actions: np.ndarray
    observations: np.ndarray
    forced: np.ndarray
    action_from: Source | None
    observation_from: Source | None
    payoffs: np.ndarray | None = None


@dataclass(frozen=True)
class Trials:
    """Trials in the file's order. Step 0 of the `[trial, step]` arrays holds the first observation.

    Attributes:
        source: The rows that were read.
        rows: One row a trial.
        slot: Which of `slots` each move came from.
        payoffs: NaN where none is recorded. None if the task has none.
    """

    source: Rows
    rows: Rows
    actions: np.ndarray
    observations: np.ndarray
    forced: np.ndarray
    slots: list[Slot]
    slot: np.ndarray
    payoffs: np.ndarray | None

    def cell(self, trial: int, step: int, kind: str) -> str:
        """The file, line, column and value of an action or an observation."""
        slot = self.slots[self.slot[trial, step]]
        origin = slot.action_from if kind == "action" else slot.observation_from
        row = -1 if origin is None else trial if origin.rows is None else origin.rows[trial]
        if origin is None or row < 0:
            return f"{self.rows.where(trial)}: {kind}_{step} is absent"
        return self.source.cell(row, origin.name)


class Places(NamedTuple):
    """What says where each trial belongs.

    Attributes:
        keys: Its participant, then any session, then any blocks within which the count of trials starts again.
        number: The `trial` column.
        counter: Another column that counts trials.
        first: Its first row.
    """

    keys: dict[str, TextColumn]
    number: np.ndarray | None
    counter: Counter | None
    first: np.ndarray


def refuse_repeats(
    rows: Rows, keys: list[np.ndarray], counted: np.ndarray, what: list[str], problems: Problems
) -> None:
    """Among the `counted` rows, no two may share all their keys."""
    places = np.flatnonzero(counted)
    group, first = groups((key[places] for key in keys), len(places))
    if len(first) == len(places):
        return
    earlier = np.arange(len(rows))
    earlier[places] = places[first[group]]

    def describe(row: int) -> str:
        which = ", ".join(f"{name} {quoted(rows[name][row])}" for name in what if name in rows)
        other = earlier[row]
        place = f"{rows.unit} {rows.lines[other]}" if rows.file[other] == rows.file[row] else rows.where(other)
        if "participant" in rows and (spelt := rows["participant"][other]) != rows["participant"][row]:
            which += f". It is {quoted(spelt)} there, but capitals and spaces do not tell people apart"
        return f"{rows.where(row)}: a duplicate of {place}: {which}."

    remedy = "Remove the duplicate."
    if "trial" in what:
        remedy += " If trials are numbered afresh for each day, block or person, name that column under [columns]"
        remedy += " as session, block or participant."
    problems.at(earlier != np.arange(len(rows)), describe, remedy)


def is_long(columns: Container[str], column_map: ColumnMap) -> bool:
    """Whether a sheet with these columns has one row a move."""
    return not column_map.moves and "step" in columns and "action" in columns and "action_1" not in columns


def gather(rows: Rows, task: Task, column_map: ColumnMap, problems: Problems) -> tuple[Trials, Places]:
    """The trials, in the files' order, and where each belongs."""
    keys = {name: names(rows, name, problems) for name in ("participant", "session") if name in rows}
    number = numbers(rows, "trial", problems) if "trial" in rows else None
    counter, sitting = find_counter(rows), [cells.codes for cells in keys.values()]
    steps = _read_steps(rows, sitting, task, column_map, problems) if is_long(rows, column_map) else None
    if steps is not None and number is not None and _counts_rows(steps, [*sitting, number]):
        header = rows.columns["trial"].header
        problems.note("steps", f"{header} changes with every move, so a trial was begun where the step starts again.")
        counter, number = Counter(header, number), None

    counted = np.ones(len(rows), bool) if steps is None else steps.acts
    if number is not None:
        keys |= find_blocks(rows, [*sitting, number, *([] if steps is None else [steps.steps])], counted, problems)
    else:
        count = np.arange(len(rows)) if counter is None else counter.values
        keys |= find_blocks(rows, [*sitting, rows.file, count], counted & ~np.isnan(count), problems, wholly=True)
    codes = [cells.codes for cells in keys.values()]
    what = [*keys, "trial"]

    if steps is None:
        if number is not None:
            refuse_repeats(rows, [*codes, number], ~np.isnan(number), what, problems)
        first, trials, slots = np.arange(len(rows)), rows, _from_trials(rows, task, column_map, problems)
    else:
        kept = np.arange(len(rows)) if number is not None else np.flatnonzero(steps.steps >= 0)
        if not len(kept):
            problems.add(
                f"{rows.files[0]}: no row has a number under {rows.title('step')}, which must count the moves."
            )
            problems.stop()
        trial = number
        if trial is None:
            rows, steps, codes = rows.take(kept), steps.take(kept), [each[kept] for each in codes]
            trial = _split_into_trials(rows, steps, codes, counter.take(kept) if counter else None, problems)
        group, first = groups([*codes, trial], len(rows))
        for filled in (steps.acts, steps.sees):
            refuse_repeats(rows, [group, steps.steps], filled, [*what, "step"], problems)
        trials, slots = _from_moves(rows, steps, group, first, task, column_map, problems)
        first = kept[first]
    places = Places(
        {name: cells.take(first) for name, cells in keys.items()},
        None if number is None else number[first],
        None if counter is None else counter.take(first),
        first,
    )
    used = {theirs(move[key]) for move in column_map.moves for key in move if key != "skip"}
    spent = {rows.columns[name].header for name in used}
    paid = [*payoff_columns(task), "payoff"] if task.payoff is not None else []
    columns = {
        name: column
        for name, column in trials.columns.items()
        if name in task.conditions
        or not (name.startswith("@") or column.header in spent or MOVE_COLUMN.fullmatch(name) or name in paid)
    }
    return _packed(rows, replace(trials, columns=columns), slots, task), places


def _from_trials(rows: Rows, task: Task, column_map: ColumnMap, problems: Problems) -> list[Slot]:
    if column_map.moves:
        moves = [{key: theirs(move[key]) for key in move if key != "skip"} for move in column_map.moves]
    else:
        last = max(int(found[2]) for found in map(MOVE_COLUMN.fullmatch, rows.columns) if found)
        kinds = ("action", "observation", "forced", "payoff")
        moves = [{kind: f"{kind}_{i}" for kind in kinds} for i in range(1, last + 1)]
    nothing, never = np.full(len(rows), NONE, np.int8), np.zeros(len(rows), bool)
    slots = [_first_observation(rows, None, task, column_map, problems)]
    for place, move in enumerate(moves):
        action, observation, forced = (move.get(kind, "") for kind in ("action", "observation", "forced"))
        slot = Slot(nothing, nothing, flags(rows, forced, problems) if forced in rows else never, None, None)
        if action in rows:
            skip = column_map.moves[place]["skip"] if column_map.moves else []
            actions = decode(rows, action, "action", task, column_map, problems, skip)
            report_unknown(rows, action, "action", actions == UNKNOWN, task, problems)
            slot = slot._replace(actions=actions, action_from=Source(action))
        if observation in rows:
            seen = decode(rows, observation, "observation", task, column_map, problems)
            seen[np.isin(slot.actions, (NONE, SKIP))] = NONE
            report_unknown(rows, observation, "observation", seen == UNKNOWN, task, problems)
            slot = slot._replace(observations=seen, observation_from=Source(observation))
        if task.payoff is not None and (paid := move.get("payoff", f"payoff_{place + 1}")) in rows:
            slot = slot._replace(payoffs=payoffs(rows, paid, slot.actions >= 0, problems))
        slots.append(slot)
    return slots


def _first_observation(
    rows: Rows, at: np.ndarray | None, task: Task, column_map: ColumnMap, problems: Problems
) -> Slot:
    size = len(rows) if at is None else len(at)
    slot = Slot(np.full(size, NONE, np.int8), np.full(size, NONE, np.int8), np.zeros(size, bool), None, None)
    if task.first_observation is None or "observation_0" not in rows:
        return slot
    seen = decode(rows, "observation_0", "observation", task, column_map, problems)
    report_unknown(rows, "observation_0", "observation", seen == UNKNOWN, task, problems)
    seen = seen if at is None else np.where(at < 0, NONE, seen[at])
    return slot._replace(observations=seen, observation_from=Source("observation_0", at))


def _from_moves(
    rows: Rows,
    moves: Steps,
    group: np.ndarray,
    first: np.ndarray,
    task: Task,
    column_map: ColumnMap,
    problems: Problems,
) -> tuple[Rows, list[Slot]]:
    """A move's action and observation may be on separate rows, as when each screen has its own."""

    def row_of(chosen: np.ndarray) -> np.ndarray:
        """For each trial, the first of its rows that is chosen, or -1."""
        found, places = np.full(len(first), -1, np.int32), np.flatnonzero(chosen)[::-1]
        found[group[places]] = places
        return found

    acts, sees, steps = moves.acts, moves.sees, moves.steps
    forced = flags(rows, "forced", problems) if "forced" in rows else np.zeros(len(rows), bool)

    paid = None
    if task.payoff is not None and (column := next((each for each in ("payoff", "payoff_1") if each in rows), None)):
        paid = payoffs(rows, column, steps > 0, problems)

    slots = []
    for step in range(max(task.horizon, steps[acts].max(initial=0)) + 1):
        acted, saw = row_of(acts & (steps == step)), row_of(sees & (steps == step))
        actions = np.where(acted < 0, NONE, moves.actions[acted])
        observations = np.where(saw < 0, NONE, moves.observations[saw])
        imposed = row_of(forced & (steps == step)) >= 0
        if f"forced_{step}" in rows:
            imposed |= row_of(flags(rows, f"forced_{step}", problems)) >= 0
        slots.append(Slot(actions, observations, imposed, Source("action", acted), Source("observation", saw)))
        if paid is not None:
            got = row_of(~np.isnan(paid) & (steps == step))
            slots[-1] = slots[-1]._replace(payoffs=np.where(got < 0, np.nan, paid[got]))
    if "observation_0" in rows:
        slots[0] = _first_observation(rows, row_of(~rows["observation_0"].empty()), task, column_map, problems)

    columns = {}
    for name, (header, cells) in rows.columns.items():
        if name.startswith("@") or (name in column_map.ours and name not in task.conditions):
            continue
        filled = ~cells.empty()
        at = row_of(filled)
        values = cells.numbers()
        values = np.where(np.isnan(values), cells.codes * 1j, values) if np.isnan(values[filled]).any() else values
        differs = filled & (values != values[at[group]])
        if name in task.conditions:
            problems.at(differs, partial(_changed, rows, name, at[group]), "A condition is fixed for a whole trial.")
        if name in task.conditions or not differs.any():
            columns[name] = SourceColumn(header, cells.pick(at))
        else:
            for step in range(1, task.horizon + 1):
                own, other = row_of(filled & acts & (steps == step)), row_of(filled & (steps == step))
                columns.setdefault(f"{name}_{step}", SourceColumn(header, cells.pick(np.where(own < 0, other, own))))
    return replace(rows, columns=columns, file=rows.file[first], lines=rows.lines[first]), slots


def _changed(rows: Rows, name: str, earlier: np.ndarray, row: int) -> str:
    other = earlier[row]
    return f"{rows.cell(row, name)}, but is {quoted(rows[name][other])} on {rows.unit} {rows.lines[other]}."


def _packed(source: Rows, rows: Rows, slots: list[Slot], task: Task) -> Trials:
    """Close the gaps that skipped moves leave."""
    shape = (len(rows), max(len(slots), task.horizon + 1))
    dtype = np.result_type(*{codes.dtype for slot in slots for codes in slot[:2]})
    actions, observations = np.full(shape, NONE, dtype), np.full(shape, NONE, dtype)
    forced, origin = np.zeros(shape, bool), np.zeros(shape, np.int16)
    paid = None if task.payoff is None else np.full(shape, np.nan)
    step, barred = np.zeros(len(rows), np.int16), np.zeros(len(rows), bool)
    for place, slot in enumerate(slots):
        made = slot.actions != SKIP
        at = (np.flatnonzero(made), step[made])
        # A forced skip took an option away, so the move that takes its place was not a free choice.
        barred |= slot.forced
        actions[at], observations[at] = slot.actions[made], slot.observations[made]
        forced[at], origin[at] = barred[made], place
        if paid is not None and slot.payoffs is not None:
            paid[at] = slot.payoffs[made]
        barred &= ~made
        step += made
    return Trials(source, rows, actions, observations, forced, slots, origin, paid)
