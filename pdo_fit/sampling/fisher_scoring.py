"""A Gaussian stand-in for the likelihood, found by Fisher scoring inside EM. It only guides the sampler."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.fisher import Information, by_profile, by_unknown
from pdo_fit.model.priors import Prior
from pdo_fit.model.regression import Draw, Regression, predict

_MOST_ROUNDS = 30
_SETTLED = 0.02  # the largest change, on the link scale, that ends the search
_AVERAGED = 100
_QUARTILES = 1.349  # the interquartile range of a standard normal


class GaussianApproximation(NamedTuple):
    information: Information  # at `mode`
    mode: Draw
    spread_error: np.ndarray  # [spread]: roughly its posterior standard deviation


def gaussian(priors: list[Prior]) -> tuple[np.ndarray, np.ndarray]:
    """The centres and widths of normals with the same quartiles as the priors."""
    low, middle, high = np.reshape([prior.scipy.ppf([0.25, 0.5, 0.75]) for prior in priors], (-1, 3)).T
    return middle, (high - low) / _QUARTILES


def posterior_mean(draws: Draw) -> Draw:
    """Of draws with the leading axes `[chain, draw]`."""
    return Draw(*(leaf.mean(axis=(0, 1)) for leaf in draws))


def approximation_at_mode(conditioned: ConditionedModel) -> GaussianApproximation:
    regression = conditioned.regression
    n_people, n_random = len(regression.participants), len(regression.personal_spread)
    means, widths = gaussian([each.prior for each in regression.shared if each.prior])
    own_means, own_widths = gaussian([each.prior for each in regression.personal if each.prior])
    typical_spreads, spread_widths = gaussian([each.prior for each in regression.spreads])
    shared_mean = np.concatenate([means, np.zeros(len(regression.shared_spread))])
    personal_mean = np.tile(np.concatenate([np.zeros(n_random), own_means]), (n_people, 1))
    shared, personal, spreads = shared_mean, personal_mean, typical_spreads
    size = np.inf

    for round_ in range(_MOST_ROUNDS + 1):
        link_values = predict(regression.owners, regression.design, shared, personal.T)
        information = by_unknown(regression, *by_profile(conditioned.likelihood, link_values))
        if size < _SETTLED or round_ == _MOST_ROUNDS:
            break
        shared_sd = np.concatenate([widths, spreads[regression.shared_spread]])
        personal_sd = np.hstack([spreads[regression.personal_spread].T, np.tile(own_widths, (n_people, 1))])
        shared_step, personal_step, shared_variance, personal_variance = newton_step(
            information, shared - shared_mean, personal - personal_mean, shared_sd, personal_sd
        )
        # Steps are capped, and shrink, because the information of a near-perfect chooser vanishes where its score does
        # not.
        cap = 1 / (1 + round_ / 5)
        change = np.abs(predict(regression.owners, regression.design, shared_step, personal_step.T)).max(axis=0)
        each_change = np.zeros(n_people)
        np.maximum.at(each_change, regression.profiles["who"].to_numpy(), change)
        moved = np.abs(predict(regression.owners, regression.design, shared_step, 0 * personal_step.T)).max()
        shared = shared + shared_step * cap / max(moved, cap)
        personal = personal + personal_step * (cap / np.maximum(each_change, max(moved, cap)))[:, None]
        size = change.max()

        # MacKay's form of the EM update settles in a few rounds; half an effect's worth of prior keeps it off zero.
        squares = _by_spread(regression, shared**2, personal**2)
        learnt = 1 - shared_variance / shared_sd**2, 1 - personal_variance / personal_sd**2
        spreads = np.sqrt((squares + 0.5 * typical_spreads**2) / (_by_spread(regression, *learnt) + 0.5))

    precision = 2 * _by_spread(regression, learnt[0] ** 2, learnt[1] ** 2) / spreads**2 + 1 / spread_widths**2
    return GaussianApproximation(
        information, Draw(shared, personal.T, spreads, np.zeros(len(regression.pairs))), precision**-0.5
    )


def approximation_from_draws(conditioned: ConditionedModel, draws: Draw) -> GaussianApproximation:
    """From a first run's `[chain, draw]`. Near-perfect choosers have a mode that says little of their posterior."""
    flat = draws.thinned(_AVERAGED)
    points = (
        by_profile(conditioned.likelihood, conditioned.regression.link_values(flat.at(i)))
        for i in range(len(flat.shared))
    )
    totals = reduce(lambda one, other: (one[0] + other[0], one[1] + other[1]), points)
    information = by_unknown(conditioned.regression, *(total / len(flat.shared) for total in totals))
    centre = Draw(*(leaf.mean(axis=0) for leaf in flat))
    return GaussianApproximation(information, centre, np.maximum(flat.spreads.std(axis=0), 0.05 * centre.spreads))


def _by_spread(regression: Regression, shared: np.ndarray, personal: np.ndarray) -> np.ndarray:
    """Sum values of the effects, `[shared]` and `[participant, personal]`, by the spread that governs them."""
    which = np.concatenate([regression.shared_spread, regression.personal_spread.ravel()])
    values = np.concatenate(
        [shared[len(regression.coefficients) :], personal.T[: len(regression.personal_spread)].ravel()]
    )
    return np.bincount(which, values, len(regression.spreads))


def newton_step(
    information: Information, shared: np.ndarray, personal: np.ndarray, shared_sd: np.ndarray, personal_sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The Newton steps and posterior variances of unknowns that lie `shared` and `personal` from their prior means."""
    within = np.linalg.inv(information.personal + np.eye(personal.shape[1]) / personal_sd[:, None] ** 2)
    pull = information.personal_score - personal / personal_sd**2
    carried = within @ information.cross
    schur = information.shared + np.diag(shared_sd**-2) - np.tensordot(information.cross, carried, ((0, 1), (0, 1)))
    covariance = np.linalg.inv(schur)
    shared_step = covariance @ (information.shared_score - shared / shared_sd**2 - np.tensordot(pull, carried))
    personal_step = np.einsum("pde,pe->pd", within, pull) - carried @ shared_step
    personal_variance = np.einsum("pdd->pd", within) + ((carried @ covariance) * carried).sum(axis=2)
    return shared_step, personal_step, np.diag(covariance), personal_variance
