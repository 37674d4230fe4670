"""What each participant's policy costs and earns, with posterior uncertainty."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from pdo_fit.agents.mixture import members_of
from pdo_fit.agents.utilities import utilities_on
from pdo_fit.likelihood.base import Solved, summing
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import Draw
from pdo_fit.pomdp.parameters import Array
from pdo_fit.posterior.budget import FEWEST_DRAWS, affordable, counted, each_draw
from pdo_fit.posterior.still_to_come import QUANTITIES, from_the_start
from pdo_fit.posterior.summaries import cell_labels, describe, discrete_within
from pdo_fit.theory import normalisers, objective

DRAWS = 1_000
_TERMS = (
    "objective",
    "energy",
    "entropy",
    "divergence",
    "epistemic_value",
    "pragmatic_value",
    "intention_behaviour_gap",
)
# The preference model's sums are far dearer than a policy, so they have a budget of their own. The sizes count numbers:
# what is usually worked out, the most that is for the fewest draws, and what is in memory at once.
_USUAL_WORK, _MOST_WORK, _CHUNK = 10_000_000, 100_000_000, 1_000_000


def _entropy_and_information(solved: Solved) -> list[Array]:
    found = objective.expectations(solved.play.mdp, solved.play.log_policy)
    return [found.entropy, found.information]


def _terms_and_size(solved: Solved) -> list[Array]:
    """`_TERMS`, and then how many numbers they take for one policy."""
    bound, graph, values, play = solved
    log_policy = [np.asarray(logs) for logs in play.log_policy]
    batch = max(np.size(each) for each in values.values())
    beta, utilities = np.broadcast_to(values["beta"], batch), utilities_on(bound.task, graph, values)
    sums = normalisers.over_observations(play.mdp, graph.root, utilities, beta, log_policy)
    found = objective.under_observation_preferences(objective.expectations(play.mdp, log_policy), beta, sums)
    size = graph.child[..., 0].size * play.mdp.steps[0].belief.shape[1] + sums.size
    return [*(found[name] for name in _TERMS), size]


def derived(conditioned: ConditionedModel, draws: Draw, progress: bool = False) -> pd.DataFrame:
    """Each quantity from the start that was seen, averaged over the participant's trials in each of their cells."""
    draws = draws.thinned(affordable(conditioned, DRAWS))
    of_trials = from_the_start(conditioned)
    values = (
        of_trials.evaluate(conditioned.natural(draw)) for draw in each_draw(draws, "Working out effort", progress)
    )
    return _summary(conditioned, QUANTITIES, values, of_trials.place)


def decompose(
    conditioned: ConditionedModel, draws: Draw, progress: bool = False, count: int | None = None
) -> pd.DataFrame:
    """The objective's terms under Theorem 3's preference model, over all starts, and then averaged as in `derived`.

    Those that need the preference model are left out if the agent has no β or no plan, if the task is too large to sum
    over, or if the study is past the budget. A `count` of draws is used however long it takes.
    """
    step, likelihood = "Decomposing the objective", conditioned.likelihood
    plans = all("beta" in bound.parameters and not bound.rule for _, bound in members_of(conditioned.spec.bound))
    # The preference model sums over all outcomes, and of a payoff the agent knows only the mean.
    if plans and conditioned.spec.bound.task.payoff is None:
        with suppress(normalisers.TooManyPathsError):
            size = _size(conditioned, draws)
            if count or size * FEWEST_DRAWS <= _MOST_WORK:
                used = draws.thinned(count or int(np.clip(_USUAL_WORK // size, FEWEST_DRAWS, DRAWS)))
                terms = _in_chunks(conditioned, used, max(_CHUNK // size, 1), step, progress)
                return _summary(conditioned, _TERMS, terms, likelihood.alike)
    used = draws.thinned(count or affordable(conditioned, DRAWS))
    naturals = map(conditioned.natural, each_draw(used, step, progress))
    values = (likelihood.over_policies(_entropy_and_information, natural) for natural in naturals)
    return _summary(conditioned, ("entropy", "epistemic_value"), values, likelihood.alike)


def _size(conditioned: ConditionedModel, draws: Draw) -> int:
    """About how many numbers the terms take at one draw, judged from a few of the policies."""
    labels = np.unique(conditioned.likelihood.alike)
    some = labels[np.unique(np.linspace(0, len(labels) - 1, 64).astype(int))]
    n_policies = conditioned.likelihood.cost // conditioned.likelihood.graph.child[..., 0].size
    return int(_terms(conditioned, draws.thinned(1), some)[0, -1, 0]) * n_policies


def _in_chunks(
    conditioned: ConditionedModel, draws: Draw, chunk: int, step: str, progress: bool
) -> Iterator[np.ndarray]:
    labels = np.arange(conditioned.likelihood.alike.max() + 1)
    for i in counted(math.ceil(len(draws.group_level) / chunk), step, progress):
        yield from _terms(conditioned, draws.at(slice(i * chunk, (i + 1) * chunk)), labels)[:, :-1]


def _terms(conditioned: ConditionedModel, draws: Draw, labels: np.ndarray) -> np.ndarray:
    naturals = [conditioned.natural(draws.at(i)) for i in range(len(draws.group_level))]
    return conditioned.likelihood.over_policies_in_numpy(_terms_and_size, naturals, labels)


def _summary(
    conditioned: ConditionedModel, quantities: Sequence[str], draws: Iterable[Array], column: np.ndarray
) -> pd.DataFrame:
    """From each draw's `[quantity, column]`, and each trial's column."""
    regression = conditioned.regression
    labels = cell_labels(regression, regression.design_rows, discrete_within(regression, regression.codings))
    row, rows = pd.MultiIndex.from_arrays([regression.design_rows["who"], labels]).factorize()
    weights = summing(row[regression.design_row], len(rows)) @ summing(column, column.max() + 1).T
    weights = (weights / weights.sum(axis=1)[:, None]).tocsr()
    values = [weights @ np.asarray(each).T for each in draws]
    named = [(regression.participants[who], quantity, cell) for who, cell in rows for quantity in quantities]
    return pd.DataFrame(named, columns=["participant", "quantity", "cell"]).join(
        describe(np.reshape(values, (len(values), -1)))
    )
