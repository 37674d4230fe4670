"""What the ways of scoring held-out data share: Pareto-smoothed importance sampling."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pdo_fit.arviz_compat import pareto_smooth


class Scores(NamedTuple):
    """Each array has one entry for each held-out unit: a trial, or a participant."""

    elpd: np.ndarray  # the log-probability of its choices, given all the other units
    fitted: np.ndarray  # the same, given its own choices too
    pareto_k: np.ndarray
    reliable: np.ndarray


def k_limit(n_draws: int) -> float:
    """The largest Pareto k at which so many draws still give a usable estimate. It is ArviZ's rule."""
    return float(min(1 - 1 / np.log10(n_draws), 0.7))


def reweighted(log_likelihood: np.ndarray) -> Scores:
    """Take each unit of `[unit, draw]` out of the posterior, by Pareto-smoothed importance sampling."""
    n_draws = log_likelihood.shape[1]
    log_weights, k = pareto_smooth(-log_likelihood)
    elpd = logsumexp(log_weights + log_likelihood, axis=1)
    return Scores(elpd, logsumexp(log_likelihood, axis=1) - np.log(n_draws), k, k <= k_limit(n_draws))
