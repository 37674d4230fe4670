"""The probability of each later trial, given only the participant's trials before it.

A learner's later choices depend on the trial that would be left out, so leaving out one trial leaks. Here a trial is
taken out of the posterior together with all that follow it for that participant.
"""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from pdo_fit.inference.arviz_versions import pareto_smooth
from pdo_fit.inference.held_out import Scores, batches, k_limit, log_policies
from pdo_fit.inference.information import summing
from pdo_fit.inference.layout import Draw
from pdo_fit.inference.setup import Setup

SHARE = 0.25  # of each participant's trials
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 4_000, 1_000, 20_000_000


def later_trials(setup: Setup) -> np.ndarray:
    """The last of each participant's trials that hold a choice, as rows of the data."""
    trials = np.unique(setup.likelihood.decisions.trial)
    by_person = pd.Series(trials).groupby(setup.data.table["participant"].to_numpy()[trials])
    return trials[by_person.cumcount(ascending=False) < SHARE * by_person.transform("size")]


def score_later_trials(setup: Setup, draws: Draw) -> Scores:
    """For each of `later_trials`. `draws` are `[chain, draw]`."""
    likelihood, made, trials = setup.likelihood, setup.likelihood.decisions, later_trials(setup)
    flat = draws.thinned(int(np.clip(_MOST_VALUES // len(trials), _FEWEST_DRAWS, _MOST_DRAWS)))
    n_draws, moves = len(flat.shared), np.flatnonzero(np.isin(made.trial, trials))
    total = summing(np.searchsorted(trials, made.trial[moves]), len(trials))
    own = np.empty((len(trials), n_draws))
    for batch in batches(likelihood.kernel, likelihood.cells, n_draws):
        link_values = setup.layout.link_values(Draw(*(leaf[batch] for leaf in flat)))
        logs = log_policies(likelihood.kernel, likelihood.cells, link_values)
        own[:, batch] = total @ logs[:, made.node[moves], made.action[moves], made.cell[moves]].T

    who = setup.data.table["participant"].to_numpy()[trials]
    from_here_on = pd.DataFrame(own[::-1]).groupby(who[::-1]).cumsum().to_numpy()[::-1]
    log_weights, k = pareto_smooth(-from_here_on)
    fitted = logsumexp(own, axis=1) - np.log(n_draws)
    return Scores(logsumexp(log_weights + own, axis=1), fitted, k, k <= k_limit(n_draws))
