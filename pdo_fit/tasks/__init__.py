"""What a participant faces. The built-in tasks are the public names here."""

from pdo_fit.tasks._cue_bandit import cue_bandit
from pdo_fit.tasks._reversal_tmaze import reversal_tmaze
from pdo_fit.tasks._run_and_tumble import run_and_tumble
from pdo_fit.tasks._tmaze import tmaze

__all__ = ["cue_bandit", "reversal_tmaze", "run_and_tumble", "tmaze"]
