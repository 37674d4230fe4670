"""The probability of each later trial, given only the participant's trials before it.

A learner's later choices depend on the trial that would be left out, so leaving out one trial leaks. Here a trial is
taken out of the posterior together with all that follow it for that participant. Where behaviour drifts, that is too
far to go by reweighting, and the model is fitted again with everyone's trials cut short.
"""

from dataclasses import fields, replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pdo_fit.arviz_compat import pareto_smooth
from pdo_fit.comparison.psis import Scores, k_limit
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import Draw
from pdo_fit.posterior.fit import Sampler, fit
from pdo_fit.posterior.result import Result

SHARE = 0.25  # of each participant's trials
# Refits keep these shares of the later trials, in turn, while more than `_TOLERATED` of the scores are unreliable.
_CUTS, _TOLERATED = (0.0, 0.5, 0.25, 0.75), 0.1
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 4_000, 1_000, 20_000_000


def later_trials(conditioned: ConditionedModel) -> np.ndarray:
    """The last of each participant's trials that hold a choice, as rows of the data."""
    trials = np.unique(conditioned.likelihood.decisions.trial)
    by_person = pd.Series(trials).groupby(conditioned.data.table["participant"].to_numpy()[trials])
    return trials[by_person.cumcount(ascending=False) < SHARE * by_person.transform("size")]


def score_later_trials(conditioned: ConditionedModel, result: Result) -> Scores:
    """For each of `later_trials`, from whichever fit has the lowest Pareto k there."""
    trials = later_trials(conditioned)
    who = conditioned.data.table["participant"].to_numpy()[trials]
    by_person = pd.Series(trials).groupby(who)
    place = (by_person.cumcount() / by_person.transform("size")).to_numpy()

    scores = _reweighted(_log_likelihoods(conditioned, result.draws, trials), who, np.ones(len(trials), bool))
    for cut in _CUTS:
        if 1 - scores.reliable.mean() <= _TOLERATED or result.approximate or not result.trustworthy:
            break
        sampler = Sampler(**{each.name: result.about["sampler"][each.name] for each in fields(Sampler)})
        refit = fit(
            replace(conditioned, likelihood=conditioned.likelihood.without(trials[place >= cut])),
            sampler,
            result.about["seed"],
        )
        if refit.trustworthy:
            other = _reweighted(_log_likelihoods(conditioned, refit.draws, trials), who, place < cut)
            scores = Scores._make(
                np.where(other.pareto_k < scores.pareto_k, *pair)
                for pair in zip(other._replace(fitted=scores.fitted), scores, strict=True)
            )
    return scores


def _log_likelihoods(conditioned: ConditionedModel, draws: Draw, trials: np.ndarray) -> np.ndarray:
    """`[trial, draw]`, from `[chain, draw]`."""
    flat = draws.thinned(int(np.clip(_MOST_VALUES // len(trials), _FEWEST_DRAWS, _MOST_DRAWS)))
    return conditioned.likelihood.by_trial(conditioned.parameter_draws(flat), trials).T


def _reweighted(own: np.ndarray, who: np.ndarray, counted: np.ndarray) -> Scores:
    """Weights swap the participant's trials that the fit `counted` for those before the one that is scored."""
    before = pd.DataFrame(own).groupby(who).cumsum().to_numpy() - own
    seen = pd.DataFrame(own * counted[:, None]).groupby(who).transform("sum").to_numpy()
    log_weights, k = pareto_smooth(before - seen)
    fitted = logsumexp(own, axis=1) - np.log(own.shape[1])
    return Scores(logsumexp(log_weights + own, axis=1), fitted, k, k <= k_limit(own.shape[1]))
