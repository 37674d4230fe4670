"""The standard tasks, one a file. In: a task's options and constant conditions. Out: a `Task`."""

from collections.abc import Callable

from pdo_fit.errors import require_known
from pdo_fit.pomdp.library import TASKS
from pdo_fit.pomdp.task import Task
from pdo_fit.tasks._balloon import balloon
from pdo_fit.tasks._bandit import bandit
from pdo_fit.tasks._beads import beads
from pdo_fit.tasks._cue_bandit import cue_bandit
from pdo_fit.tasks._go_no_go import go_no_go
from pdo_fit.tasks._information_sampling import information_sampling
from pdo_fit.tasks._iowa_gambling import iowa_gambling
from pdo_fit.tasks._observe_or_bet import observe_or_bet
from pdo_fit.tasks._reversal_bandit import reversal_bandit
from pdo_fit.tasks._reversal_tmaze import reversal_tmaze
from pdo_fit.tasks._run_and_tumble import run_and_tumble
from pdo_fit.tasks._space_adventure import space_adventure
from pdo_fit.tasks._stimulus_response import stimulus_response
from pdo_fit.tasks._tmaze import tmaze
from pdo_fit.tasks._two_step import two_step

__all__ = [
    "balloon",
    "bandit",
    "beads",
    "cue_bandit",
    "go_no_go",
    "information_sampling",
    "iowa_gambling",
    "observe_or_bet",
    "reversal_bandit",
    "reversal_tmaze",
    "run_and_tumble",
    "space_adventure",
    "stimulus_response",
    "tmaze",
    "two_step",
]


def built_in(name: str) -> Callable[..., Task]:
    """The function that makes the built-in task of this name."""
    require_known([name], sorted(TASKS), "task")
    return TASKS[name]
