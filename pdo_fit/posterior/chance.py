"""Find participants whose choices are no better than guessing.

A fit gives such a person a very low β, which drags down the mean of their group. An effect on β may then be nothing but
a difference in how many people tried.
"""

import numpy as np
import pandas as pd
from scipy import stats

from pdo_fit.errors import Finding, listed
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import Draw

_LEVEL = 0.01  # of the likelihood-ratio test of a participant against guessing
# A short session cannot beat chance whoever plays it. So a participant is named only if those who do beat it would, on
# as many choices, have passed the test this many times over.
_CLEARLY = 5


def against_chance(conditioned: ConditionedModel, draws: Draw) -> pd.DataFrame:
    """For each participant: their `choices`, the fitted model's `gain` over guessing in nats, and `at_chance`."""
    regression, likelihood, made = conditioned.regression, conditioned.likelihood, conditioned.likelihood.decisions
    logs = likelihood.by_decision(regression.link_values(draws.mean()))
    who = regression.design_rows["who"].to_numpy()[regression.design_row[made.trial]]
    n_people = len(regression.participants)
    choices = np.bincount(who, minlength=n_people)
    gain = np.bincount(who, logs + np.log(likelihood.available.sum(axis=1)), n_people)

    needed = stats.chi2.isf(_LEVEL, max(len(regression.individual), 1)) / 2
    beats_chance = gain > needed
    at_chance = np.zeros(n_people, bool)
    # An agent with no parameters of its own only plays its habits, and guessing is one of its policies.
    if beats_chance.any() and conditioned.spec.bound.agent.parameters:
        usual_gain = np.median(gain[beats_chance] / choices[beats_chance])
        at_chance = ~beats_chance & (usual_gain * choices > _CLEARLY * needed)
    return pd.DataFrame(
        {"participant": regression.participants, "choices": choices, "gain": gain, "at_chance": at_chance}
    )


def chance_findings(table: pd.DataFrame) -> list[Finding]:
    guessers = table.loc[table["at_chance"], "participant"]
    if guessers.empty:
        return []
    message = (
        f"{len(guessers)} of {len(table)} participants chose at chance: {listed(guessers, 20)}. The model predicts "
        "their choices no better than guessing does. They pull the estimates of their group towards chance, so an "
        "effect may only be a difference in how many people tried. Fit again without them, and report both fits."
    )
    return [Finding("warning", "at_chance", message)]
