"""Trials in the order played: which follows which, and the runs over which a participant learns."""

import numpy as np
import pandas as pd

from pdo_fit.agents.learners.scan import TrialData
from pdo_fit.data.choices import NONE
from pdo_fit.pomdp.task import Task


def follows_on(table: pd.DataFrame) -> np.ndarray:
    """Whether each trial has one before it in the same session of the same participant."""
    run = table[[name for name in ("participant", "session") if name in table]]
    return (run == run.shift()).all(axis=1).to_numpy()


def forced_moves(table: pd.DataFrame, horizon: int) -> np.ndarray:
    """`[trial, step]`."""
    return table.reindex(columns=[f"forced_{step + 1}" for step in range(horizon)], fill_value=False).to_numpy(bool)


def runs_of(task: Task, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The trials as a grid `[place in the run, run]`, and whether each entry is real. A short run repeats its last."""
    whole = task.learning is None or task.learning.across_sessions
    starts = np.flatnonzero(~follows_on(table[["participant"]] if whole else table))
    lengths = np.diff(starts, append=len(table))
    place = np.arange(lengths.max())[:, None]
    return starts + np.minimum(place, lengths - 1), place < lengths


def record_of(
    actions: np.ndarray, forced: np.ndarray, seen: np.ndarray, nodes: np.ndarray, trials: np.ndarray, real: np.ndarray
) -> TrialData:
    """From arrays `[trial, step]`, the record of `trials`. One that is not `real` counts as missed."""
    moved = actions[:, 0] != NONE
    missed = ~(real & moved[trials])
    rows = np.where(missed, moved.argmax(), trials)
    arrays = actions, np.where(forced, NONE, actions), seen, np.where(actions == NONE, NONE, nodes)
    steps_first = (np.moveaxis(array[rows], -1, 0).astype(np.int32) for array in arrays)
    return TrialData._make([*steps_first, missed])
