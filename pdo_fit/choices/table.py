"""`Choices`: trials that have been read and checked."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pdo_fit.errors import Finding
from pdo_fit.tasks.task import Task

NONE = -1  # the code of a move that was not made, or an observation that was not recorded


@dataclass(frozen=True, eq=False, repr=False)
class Choices:
    """Trials that the task can produce, in the order in which each participant played them.

    Attributes:
        table: One row a trial: `participant`, `session` if there are sessions, `trial`, the conditions, any covariates,
            and the moves under the task's own labels.
        left_out: What was left out and why: the columns `participant`, `reason` and `trials`.
    """

    table: pd.DataFrame
    left_out: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["participant", "reason", "trials"]))
    # The `file` and `line` of each trial, for messages.
    _origin: pd.DataFrame | None = None
    # The task that the trials were checked against.
    _task: Task | None = None
    # Doubts about how the files were read. A fit repeats them.
    _findings: tuple[Finding, ...] = ()

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<Choices: {len(self):,} trials of {len(self.participants):,} participants>"

    @property
    def participants(self) -> list[str]:
        """The participants' names, in the table's order."""
        return list(self.table["participant"].unique())

    def _codes(self, stem: str, labels: tuple[str, ...], steps: range) -> np.ndarray:
        """`[trial, step]`: each label's place in `labels`, or NONE."""
        codes = np.full((len(self), len(steps)), NONE, np.int32)
        for place, step in enumerate(steps):
            if (name := f"{stem}_{step}") in self.table:
                codes[:, place] = pd.Index(labels).get_indexer(self.table[name])
        return codes

    def _where(self, row: int) -> str:
        """Where a trial came from, to open a message."""
        if self._origin is None:
            return f"Participant {self.table['participant'].iloc[row]}, trial {self.table['trial'].iloc[row]}"
        return f"{self._origin['file'].iloc[row]}, line {self._origin['line'].iloc[row]}"
