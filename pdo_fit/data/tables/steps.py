"""Read a table with one row a move: which move of which trial each row belongs to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.data.choices import NONE
from pdo_fit.data.order import Counter
from pdo_fit.data.tables.column_map import ColumnMap
from pdo_fit.data.tables.labels import UNKNOWN, decode, report_unknown
from pdo_fit.data.tables.rows import Problems, Rows
from pdo_fit.data.tables.text_column import groups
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


def read_steps(rows: Rows, keys: Sequence[np.ndarray], task: Task, column_map: ColumnMap, problems: Problems) -> Steps:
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
    return Steps(codes["action"], codes["observation"], np.where(valid, steps + from_zero, -1).astype(np.int8))


def counts_rows(steps: Steps, keys: Sequence[np.ndarray]) -> bool:
    """Whether the trial's number, the last of `keys`, changes with every move, as jsPsych's `trial_index` does."""
    acts = steps.acts
    if not (steps.steps[acts] > 1).any():
        return False
    columns, size = [key[acts] for key in keys], int(acts.sum())
    return len(groups(columns, size)[1]) == len(groups([*columns, steps.steps[acts]], size)[1])


def split_into_trials(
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
