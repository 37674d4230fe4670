"""Find participants whose choices are no better than guessing.

A fit gives such a person a very low β, which drags down the mean of their group. An effect on β may then be nothing but
a difference in how many people tried.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pdo_fit.agents.mixture import latent_shares, members_of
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
    if beats_chance.any() and not _allows_for_guessers(conditioned):
        usual_gain = np.median(gain[beats_chance] / choices[beats_chance])
        at_chance = ~beats_chance & (usual_gain * choices > _CLEARLY * needed)
    return pd.DataFrame(
        {"participant": regression.participants, "choices": choices, "gain": gain, "at_chance": at_chance}
    )


def _allows_for_guessers(conditioned: ConditionedModel) -> bool:
    """An agent with no parameters of its own only plays its habits, and one that always lapses only guesses."""
    bound = conditioned.spec.bound
    guesses = [not each.agent.parameters or dict(each.fixed).get("lapse") == 1 for each, _ in members_of(bound)]
    return any(guesses) if latent_shares(bound) else all(guesses)


def chance_findings(table: pd.DataFrame, model: Mapping[str, Any]) -> list[Finding]:
    """`model` is the fit's record of its model."""
    guessers = table.loc[table["at_chance"], "participant"]
    if guessers.empty:
        return []
    message = (
        f"{len(guessers)} of {len(table)} participants chose at chance: {listed(guessers, 20)}. The model predicts "
        "their choices no better than guessing does. They pull the estimates of their group towards chance, so an "
        f"effect may only be a difference in how many people tried. {_advice(model)}"
    )
    return [Finding("warning", "at_chance", message)]


def _advice(model: Mapping[str, Any]) -> str:
    """The lines of a mixture with guessers. A lapse of 1 keeps them from having any say in the others' habits."""
    mixture = model.get("mixture")
    if mixture and mixture["over"] == "move":
        return "Fit again without them, and report both fits."
    names = [each["name"] for each in mixture["components"]] if mixture else ["attentive"]
    name = next(each for each in ("careless", *(f"careless_{i}" for i in range(len(names)))) if each not in names)
    lines = [f'agents.{name} = {{ agent = "habit", lapse = 1 }}']
    where = "this line to the model file's [mixture]"
    if not mixture:
        agent = json.dumps(model["agent"], ensure_ascii=False)
        lines = ["[mixture]", 'over = "participant"', f"agents.attentive = {{ agent = {agent} }}", *lines]
        where = "these lines to the end of the model file (in Python, the same is Model's `mixture`)"
    return (
        f"Give guessers a component of their own, by adding {where}:\n"
        + "".join(f"    {line}\n" for line in lines)
        + f"To ask whether groups differ in how many guess, give share_{name} a formula."
    )
