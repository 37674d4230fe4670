"""Find participants whose posterior has a second peak, which the sampler never reached.

All chains start near one peak. If a deep valley parts it from another, they agree with each other, and R-hat sees
nothing. So each participant's effects climb again from scattered starts, with the population held at its mean.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import stats

from pdo_fit.errors import Finding, listed
from pdo_fit.model import population
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.fisher import by_effect
from pdo_fit.model.regression import Draw
from pdo_fit.posterior.budget import MOST_PROBABILITIES

_ROUNDS = 8
_MOST_PAIRS = 4  # of opposite starts, so that every effect is tried on both sides of its prior's centre
_RARE = 0.001  # the tail of the draws, and of the sampled peak, in which another peak must lie
Effects = Float[np.ndarray, "participant individual"]


class Peak(NamedTuple):
    effects: Effects
    precision: Float[np.ndarray, "participant individual individual"]
    log_mass: Float[np.ndarray, " participant"]  # by Laplace's approximation, up to a constant


def missed_peaks(conditioned: ConditionedModel, draws: Draw) -> list[Finding]:
    """Name those for whom a peak outside the `[chain, draw]` has more mass than the one inside."""
    regression, centre = conditioned.regression, draws.mean()
    if not regression.individual:
        return []
    prior = population.normal_prior(regression, centre.sds)
    sampled = climb(conditioned, centre, centre.individual.T)
    lowest, highest = np.quantile(draws.individual, [_RARE, 1 - _RARE], axis=(0, 1)).swapaxes(1, 2)
    far = stats.chi2.isf(_RARE, len(regression.individual))

    cost_of_pair = 2 * _ROUNDS * len(regression.parameters) * conditioned.likelihood.cost
    pairs = int(np.clip(MOST_PROBABILITIES // cost_of_pair, 1, _MOST_PAIRS))
    scatter = np.random.default_rng(0).standard_normal((pairs, *prior.individual_sd.shape))
    missed = np.zeros(len(regression.participants), bool)
    for z in (*scatter, *-scatter):
        other = climb(conditioned, centre, prior.individual_mean + z * prior.individual_sd)
        gap = other.effects - sampled.effects
        is_apart = np.einsum("pd,pde,pe->p", gap, sampled.precision, gap) > far
        is_unvisited = ((other.effects < lowest) | (other.effects > highest)).any(axis=1)
        missed |= is_apart & is_unvisited & (other.log_mass > sampled.log_mass)
    if not missed.any():
        return []
    message = (
        f"The sampler missed a better explanation of {missed.sum()} of {len(missed)} participants: "
        f"{listed(np.array(regression.participants)[missed].tolist(), 20)}. Quite different values, which no chain "
        "reached, are more probable than those in the tables. Do not use their estimates. Fit again without them, or "
        "with a prior that rules out the values that make no sense."
    )
    return [Finding("warning", "missed_peak", message)]


def climb(conditioned: ConditionedModel, centre: Draw, effects: Effects) -> Peak:
    """Fisher scoring of every participant's effects at once, with all else as in `centre`."""
    regression, likelihood = conditioned.regression, conditioned.likelihood
    _, _, mean, sd = population.normal_prior(regression, centre.sds)
    for round_ in range(_ROUNDS):
        link_values = regression.link_values(centre._replace(individual=effects.T))
        # Far from the data the information can overflow. That participant then steps towards the prior's centre.
        score, fisher = (np.nan_to_num(each, posinf=0, neginf=0) for each in likelihood.fisher(link_values))
        information = by_effect(regression, score, fisher)
        precision = information.individual + np.eye(effects.shape[1]) / sd[:, None] ** 2
        pull = information.individual_score - (effects - mean) / sd**2
        step = np.einsum("pde,pe->pd", np.linalg.pinv(precision, hermitian=True), pull)
        longest = 1 / (1 + round_ / 2)  # in widths of the prior
        effects = effects + step / np.abs(step / sd / longest).max(axis=1, keepdims=True).clip(min=1)
    log_volume = -np.linalg.slogdet(precision)[1] / 2
    return Peak(effects, precision, _log_density(conditioned, centre._replace(individual=effects.T)) + log_volume)


def _log_density(conditioned: ConditionedModel, draw: Draw) -> Float[np.ndarray, " participant"]:
    """Of each participant's choices and effects, under the real prior and not the normal one that guides the climb."""
    regression, likelihood = conditioned.regression, conditioned.likelihood
    who = regression.design_rows["who"].to_numpy()[regression.design_row[likelihood.decisions.trial]]
    choices = np.bincount(who, likelihood.by_decision(regression.link_values(draw)), len(regression.participants))
    only = Draw(*(leaf[None] for leaf in draw))
    return choices + population.log_prior_of_effects(regression, only, draw.individual.T[None, None])[0, 0]
