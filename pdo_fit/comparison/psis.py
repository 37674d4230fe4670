"""What the ways of scoring held-out data share: policies for many draws at once, and the reweighting of draws."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

from pdo_fit.arviz_compat import pareto_smooth
from pdo_fit.jit import jit
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.pomdp.parameters import Array

_MOST_ENTRIES = 1_000_000  # probabilities solved in one call
_LARGEST_BATCH = 256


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


def batches(policy_fn: PolicyFn, cells: TrialGroups, n: int) -> Iterator[slice]:
    """Cut `n` draws into the batches that `log_policies` solves in one call."""
    size = _batch_size(policy_fn, cells)
    return (slice(start, start + size) for start in range(0, n, size))


def log_policies(policy_fn: PolicyFn, cells: TrialGroups, link_values: np.ndarray) -> np.ndarray:
    """`[draw, node, action, cell]`, for one batch of `[draw, parameter, profile]`."""
    spare = _batch_size(policy_fn, cells) - len(link_values)
    padded = np.pad(link_values, ((0, spare), (0, 0), (0, 0)), mode="edge")
    return np.asarray(_log_policies(policy_fn, padded, cells))[: len(link_values)]


def _batch_size(policy_fn: PolicyFn, cells: TrialGroups) -> int:
    entries = len(policy_fn.graph) * len(policy_fn.bound.task.actions) * len(cells.profile)
    return int(np.clip(_MOST_ENTRIES // entries, 1, _LARGEST_BATCH))


@partial(jit, static_argnums=0)
def _log_policies(policy_fn: PolicyFn, link_values: Array, cells: TrialGroups) -> Array:
    return jax.lax.map(lambda values: policy_fn.log_policy(policy_fn.natural(values), cells), link_values)
