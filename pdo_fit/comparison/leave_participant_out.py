"""The probability of a participant's choices, given everyone else's, with their own effects integrated out.

With y their choices, u their own effects and φ everything else, there are two steps.

1. For each posterior draw of φ, p(y | φ) = ∫ p(y | u, φ) p(u | φ) du is estimated by importance sampling, from a
   Gaussian that the Fisher information places where the integrand is.
2. The draws of φ have seen y. Weighting them by 1 / p(y | φ) takes it out again.

The reciprocal of an unbiased estimate is biased. So one of the points of step 1 is the posterior's own draw of u, which
comes from p(u | y, φ): that makes the reciprocal unbiased, for any proposal and any number of points. Noise from both
steps ends up in the same weights, where one Pareto k sees it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pdo_fit.comparison.psis import Scores, reweighted
from pdo_fit.likelihood.base import draws_at_once
from pdo_fit.model import population
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.priors import gaussian
from pdo_fit.model.regression import Draw

MOST_DRAWS = 2_000
POINTS = 8  # values of a participant's effects for each draw
_CALIBRATION_DRAWS = 300
_SHRINKAGE = 20  # the proposal's own shape counts as this many draws against the shape that the draws show


class _Gaussian(NamedTuple):
    """Effects are `centre + root @ standard normal`. The leading axes are `[draw, participant]`."""

    centre: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray  # upper triangular


def score_participants(conditioned: ConditionedModel, draws: Draw, rng: np.random.Generator) -> Scores:
    """For each participant, in the data's order. `draws` are `[chain, draw]`."""
    flat = draws.thinned(MOST_DRAWS)
    if not conditioned.regression.individual:
        return reweighted(_log_likelihood(conditioned, flat).T)
    proposal = _Proposal(conditioned, draws.thinned(_CALIBRATION_DRAWS))
    size = draws_at_once(conditioned.likelihood.cost)
    batches = (flat.at(slice(start, start + size)) for start in range(0, len(flat.group_level), size))
    log_weights = np.concatenate([_log_weights(conditioned, some, proposal, rng) for some in batches], axis=1)
    scores = reweighted(logsumexp(log_weights, axis=0).T - np.log(POINTS))
    # The draw's own point, which makes the reciprocal unbiased, would bias the probability itself upwards.
    proposed = np.concatenate(log_weights[1:])
    return scores._replace(fitted=logsumexp(proposed, axis=0) - np.log(len(proposed)))


def _log_weights(
    conditioned: ConditionedModel, draws: Draw, proposal: "_Proposal", rng: np.random.Generator
) -> np.ndarray:
    """`[point, draw, participant]`. The mean of the weights over the points estimates p(y | φ)."""
    effects, log_proposal = proposal.points(draws, rng)
    log_likelihood = np.stack(
        [_log_likelihood(conditioned, draws._replace(individual=u.swapaxes(1, 2))) for u in effects]
    )
    log_weights = (
        log_likelihood + population.log_prior_of_effects(conditioned.regression, draws, effects) - log_proposal
    )
    # A proposed point may be so far out that a parameter overflows.
    log_weights[1:][np.isnan(log_weights[1:])] = -np.inf
    return log_weights


def _log_likelihood(conditioned: ConditionedModel, draws: Draw) -> np.ndarray:
    """`[draw, participant]`."""
    return conditioned.likelihood.by_participant(conditioned.parameter_draws(draws))


class _Proposal:
    """An approximation to p(u | y, φ): a quadratic log-likelihood times the population, adjusted to fit some draws."""

    def __init__(self, conditioned: ConditionedModel, draws: Draw) -> None:
        self.regression = regression = conditioned.regression
        self.mean = draws.mean(axis=0)
        self.information = conditioned.information(self.mean)
        self.separate = gaussian(regression.separate)

        # The likelihood of a near-perfect chooser is far from quadratic. The draws show how far.
        steps = (draws.at(slice(start, start + 50)) for start in range(0, len(draws.group_level), 50))
        z = np.concatenate([_standardised(self._quadratic(some), some) for some in steps])
        self.shift = z.mean(axis=0)
        scatter = np.einsum("spd,spe->pde", z - self.shift, z - self.shift)
        self.shape = np.linalg.cholesky((scatter + _SHRINKAGE * np.eye(z.shape[-1])) / (len(z) + _SHRINKAGE))

    def points(self, draws: Draw, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Effects `[point, draw, participant, effect]` and their log-density. The first point is the draw's own."""
        base = self._quadratic(draws)
        own = _times(np.linalg.inv(self.shape), _standardised(base, draws) - self.shift)
        noise = rng.standard_normal((POINTS - 1, *own.shape))
        proposed = base.centre + _times(base.root, self.shift + _times(self.shape, noise))
        squares = np.concatenate([own[None], noise]) ** 2 + np.log(2 * np.pi)
        log_density = -0.5 * squares.sum(axis=-1) + _log_det(base.inverse_root) - _log_det(self.shape)
        return np.concatenate([draws.individual.swapaxes(1, 2)[None], proposed]), log_density

    def _quadratic(self, draws: Draw) -> _Gaussian:
        information, (centres, widths) = self.information, self.separate
        n_random = len(self.regression.individual_sd_index)
        precision = np.tile(information.individual, (len(draws.group_level), 1, 1, 1))
        precision[..., :n_random, :n_random] += population.of_draws(self.regression, draws).precision.transpose(
            2, 3, 0, 1
        )
        precision[..., n_random:, n_random:] += np.diag(widths**-2)
        linear = information.individual_score + _times(information.individual, self.mean.individual.T)
        linear = linear - np.tensordot(draws.group_level - self.mean.group_level, information.cross, (1, 2))
        linear[..., n_random:] += centres / widths**2
        inverse_root = np.linalg.cholesky(precision).swapaxes(-1, -2)
        root = np.linalg.inv(inverse_root)
        return _Gaussian(_times(root, _times(root.swapaxes(-1, -2), linear)), root, inverse_root)


def _standardised(base: _Gaussian, draws: Draw) -> np.ndarray:
    return _times(base.inverse_root, draws.individual.swapaxes(1, 2) - base.centre)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...de,...e->...d", matrices, vectors)


def _log_det(triangular: np.ndarray) -> np.ndarray:
    return np.log(np.einsum("...ii->...i", triangular)).sum(axis=-1)
