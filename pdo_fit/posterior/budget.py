"""Bound the work that follows sampling, and show its progress.

Each derived table solves the task once for every posterior draw that it uses. A large study uses fewer draws, so that
no table takes much longer than it does for a small one.
"""

from collections.abc import Iterator

import numpy as np
from rich.console import Console
from rich.progress import track

from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import Draw

MOST_PROBABILITIES = 50_000_000  # that one table may work out, over all its draws
FEWEST_DRAWS = 100


def affordable(conditioned: ConditionedModel, wanted: int, fewest: int = FEWEST_DRAWS) -> int:
    """How many of the `wanted` draws a table may use."""
    return int(np.clip(MOST_PROBABILITIES // conditioned.likelihood.cost, min(fewest, wanted), wanted))


def each_draw(draws: Draw, step: str, progress: bool) -> Iterator[Draw]:
    """The draws along a leading axis, one at a time, under a progress bar named `step`."""
    for i in counted(len(draws.group_level), step, progress):
        yield draws.at(i)


def counted(total: int, step: str, progress: bool) -> Iterator[int]:
    """`range(total)`, under a progress bar named `step`."""
    if progress:
        yield from track(range(total), step, console=Console(stderr=True))
    else:
        yield from range(total)
