"""The model in plain NumPyro, non-centred, and draws from its prior."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import PARTICIPANT, Draw, Regression
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.parameters import Array

LKJ_CONCENTRATION = 2.0


def from_standard(
    regression: Regression,
    coefficients: Array,
    separate: Array,
    spreads: Array,
    factors: Sequence[Array],
    shared: Array,
    personal: Array,
) -> Draw:
    """A draw, from standard normal `shared` and `personal` effects and each block's Cholesky factor of correlations."""
    xp = namespace(spreads, shared, personal)
    first = len(regression.coefficients)
    for block, factor in zip(regression.blocks, factors, strict=True):
        if block.grouping == PARTICIPANT:
            rows = np.ravel(block.members)
            personal = _put(personal, (..., rows, slice(None)), factor @ personal[..., rows, :])
        else:
            places = np.array(block.members) - first
            shared = _put(shared, (..., places), factor @ shared[..., places])
    return Draw(
        xp.concatenate([coefficients, shared * spreads[..., regression.shared_spread]], axis=-1),
        xp.concatenate([personal * spreads[..., regression.personal_spread], separate], axis=-2),
        spreads,
        xp.concatenate([spreads[..., :0], *map(lower_triangle, factors)], axis=-1),
    )


def lower_triangle(factor: Array) -> Array:
    """The correlations that a Cholesky factor stands for, in the order of `Draw.correlations`."""
    return (factor @ factor.swapaxes(-1, -2))[(..., *np.tril_indices(factor.shape[-1], -1))]


def _put(array: Array, index: Any, values: Array) -> Array:
    if isinstance(array, jax.Array):
        return array.at[index].set(values)
    array = array.copy()
    array[index] = values
    return array


def numpyro_model(conditioned: ConditionedModel) -> Draw:
    """Sites are named as in the posterior. Each parameter's value `[participant]` is a deterministic one."""
    regression, likelihood = conditioned.regression, conditioned.likelihood
    n_people = len(regression.participants)

    def vector(sites: list[Array], *shape: int) -> Array:
        return jnp.stack(sites) if sites else jnp.zeros((0, *shape))

    def standard(name: str, *shape: int) -> Array:
        return (
            numpyro.sample(name, dist.Normal().expand(shape).to_event(len(shape))) if all(shape) else jnp.zeros(shape)
        )

    coefficients = [
        numpyro.sample(
            f"{each.parameter}_effect[{each.term}]" if each.column else f"{each.parameter}_mean", each.prior.numpyro
        )
        for each in regression.shared
        if each.prior
    ]
    separate = [
        numpyro.sample(f"{each.parameter}_separate", each.prior.numpyro.expand((n_people,)).to_event(1))
        for each in regression.personal
        if each.prior
    ]
    spreads = [
        numpyro.sample(
            f"{each.parameter}_sd" if each.is_plain else f"{each.parameter}_effect_sd[{each.label}]", each.prior.numpyro
        )
        for each in regression.spreads
    ]
    factors = [
        numpyro.sample(f"correlation_factor_{i}", dist.LKJCholesky(len(block.members), LKJ_CONCENTRATION))
        for i, block in enumerate(regression.blocks)
    ]
    draw = from_standard(
        regression,
        vector(coefficients),
        vector(separate, n_people),
        vector(spreads),
        factors,
        standard("group_effects", len(regression.shared_spread)),
        standard("participant_effects", *regression.personal_spread.shape),
    )
    policy_fn = likelihood.policy_fn
    reference = policy_fn.natural(regression.link_values(draw, regression.reference_profiles()))
    for name, values in zip(regression.parameters, reference, strict=True):
        numpyro.deterministic(name, values)
    numpyro.factor(
        "choices", policy_fn.log_likelihood(regression.link_values(draw), likelihood.cells, likelihood.counts_by_level)
    )
    return draw


def prior_draws(regression: Regression, rng: np.random.Generator, *shape: int) -> Draw:
    """Draws from the prior of `numpyro_model`, with the leading axes `shape`.

    They are made in NumPy, with no compiling.
    """

    def each(unknowns: Sequence[Any], *more: int) -> np.ndarray:
        draws = [unknown.prior.scipy.rvs((*shape, *more), rng) for unknown in unknowns]
        return np.moveaxis(np.reshape(draws, (len(draws), *shape, *more)), 0, len(shape))

    return from_standard(
        regression,
        each(regression.coefficients),
        each(regression.separate, len(regression.participants)),
        each(regression.spreads),
        [_lkj_factor(rng, len(block.members), shape) for block in regression.blocks],
        rng.standard_normal((*shape, len(regression.shared_spread))),
        rng.standard_normal((*shape, *regression.personal_spread.shape)),
    )


def _lkj_factor(rng: np.random.Generator, size: int, shape: tuple[int, ...]) -> np.ndarray:
    # The correlations of a Wishart matrix with size + 2 * concentration - 1 degrees of freedom are LKJ. Bartlett's
    # decomposition gives its Cholesky factor.
    factor = np.tril(rng.standard_normal((*shape, size, size)), -1)
    freedom = size + 2 * LKJ_CONCENTRATION - 1 - np.arange(size)
    factor += np.eye(size) * np.sqrt(rng.chisquare(freedom, (*shape, size)))[..., None]
    return factor / np.linalg.norm(factor, axis=-1, keepdims=True)
