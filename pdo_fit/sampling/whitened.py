"""The posterior in coordinates where it is close to a standard normal.

Given the standard deviations and correlations, a Gaussian approximation to the likelihood and the priors make all
effects jointly normal, with a precision `L Lᵀ` and a mean `m`. The sampler moves `z`, and the effects are `m + L⁻ᵀ z`.
With its log-Jacobian this is an exact change of variables however poor the approximation is. It is non-centred where
the data say little, and centred where they say much.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular
from jaxtyping import Int

from pdo_fit.model import population
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.priors import Prior, PriorVector, unconstrain
from pdo_fit.model.regression import Block, DesignMatrices, Draw, HeavyTails, predict
from pdo_fit.pomdp.parameters import Array
from pdo_fit.sampling.fisher_scoring import approximation_at_mode, approximation_from_draws
from pdo_fit.sampling.linalg import gram, inverse_root, product

# Past this many group-level effects, factorising them all in every gradient costs more than it saves: the effects of
# groupings are then non-centred, and only the coefficients are whitened.
_MOST_WHITENED = 64
_STATIC = {"static": True}


class Quadratic(NamedTuple):
    """The approximation, with the coefficients' priors, as `-x'Hx / 2 + b'x`. `b` is the last column of each matrix."""

    individual: Array  # [personal, personal + shared + 1, participant]
    group_level: Array  # [shared, shared + 1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Whitened:
    """A sampling target. What is static decides the compiled code; the rest is data to it."""

    n_parameters: int = field(metadata=_STATIC)
    owners: tuple[tuple[int, ...], tuple[int, ...]] = field(metadata=_STATIC)
    blocks: tuple[Block, ...] = field(metadata=_STATIC)
    tails: tuple[HeavyTails, ...] = field(metadata=_STATIC)
    group_level_sd_index: tuple[int, ...] = field(metadata=_STATIC)
    log_likelihood: Callable[[Array], Array]
    design: DesignMatrices
    coefficient_priors: PriorVector
    separate_priors: PriorVector
    sd_priors: PriorVector
    individual_sd_index: Int[Array, "random_effect participant"]  # with one column if they do not differ by group
    sd_bounded: Array  # whether its prior has an upper end
    sd_unit: Array
    sd_origin: Array
    quadratic: Quadratic

    @property
    def _sizes(self) -> list[int]:
        n_individual, _, n_people = self.quadratic.individual.shape
        pairs = [len(block.members) * (len(block.members) - 1) // 2 for block in self.blocks]
        return [len(self.sd_unit), len(self.quadratic.group_level), n_individual * n_people, *pairs]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def sds_and_correlations(self) -> np.ndarray:
        """Their places in a position."""
        return np.r_[: self._sizes[0], sum(self._sizes[:3]) : self.size]

    def draw(self, position: Array) -> Draw:
        return self._unwhiten(position)[0]

    def log_density(self, position: Array) -> Array:
        draw, log_prior = self._unwhiten(position)
        group_level, individual = (np.eye(self.n_parameters)[:, list(owner)] for owner in self.owners)
        link_values = predict((group_level, individual), self.design, draw.group_level, draw.individual)
        return log_prior + self.log_likelihood(link_values)

    def _unwhiten(self, position: Array) -> tuple[Draw, Array]:
        """The effects, and the prior's log-density at `position`, up to a constant."""
        z_sds, z_group_level, z_individual, *z_blocks = jnp.split(position, np.cumsum(self._sizes)[:-1])
        n_individual, _, n_people = self.quadratic.individual.shape
        n_random, n_coefficients = len(self.individual_sd_index), len(z_group_level) - len(self.group_level_sd_index)

        # A softplus reaches towards zero as a logarithm does, but leaves the prior's upper tail as gentle as it is.
        # A prior with an upper end needs none: under its logit, a softplus would give a tail as heavy as a Cauchy's.
        z_sds = self.sd_origin + z_sds
        softplus = jnp.logaddexp(z_sds, 0)
        free = jnp.where(self.sd_bounded, self.sd_unit * z_sds, jnp.log(self.sd_unit * softplus))
        sds, log_prior = self.sd_priors.constrain(free)
        log_prior += jnp.where(self.sd_bounded, 0, z_sds - softplus - jnp.log(softplus)).sum()
        group_level_sd = sds[np.array(self.group_level_sd_index, int)]

        factors = []
        for block, z in zip(self.blocks, z_blocks, strict=True):
            transform, free = dist.biject_to(dist.constraints.corr_cholesky), z / 3
            factors.append(transform(free))
            log_prior += population.correlation_prior(len(block.members)).log_prob(factors[-1])
            log_prior += transform.log_abs_det_jacobian(free, factors[-1])

        participants = population.of_participants(self.blocks, factors, sds[self.individual_sd_index], self.tails)
        group_level, individual, log_jacobian = _solve(
            self.quadratic,
            participants.precision,
            group_level_sd,
            z_group_level,
            z_individual.reshape(n_individual, n_people),
        )

        random = individual[:n_random]
        log_prior += participants.log_density(random).sum()
        log_prior += population.log_density_of_groupings(self.blocks, factors, group_level, group_level_sd)
        coefficients, coefficient_density = self.coefficient_priors.constrain(group_level[:n_coefficients])
        separate, separate_density = self.separate_priors.constrain(individual[n_random:])
        draw = Draw(
            jnp.concatenate([coefficients, group_level[n_coefficients:]]),
            jnp.concatenate([random, separate]),
            sds,
            jnp.concatenate([jnp.zeros(0), *map(population.lower_triangle, factors)]),
        )
        return draw, log_prior + coefficient_density + separate_density + log_jacobian


def _solve(
    quadratic: Quadratic, precision: Array, group_level_sd: Array, z_group_level: Array, z_individual: Array
) -> tuple[Array, Array, Array]:
    """`m + L⁻ᵀ z` and its log-Jacobian, eliminating each participant's block first and the group-level effects last."""
    n_individual, n_group_level = len(z_individual), len(z_group_level)
    n_coefficients = n_group_level - len(group_level_sd)
    individual, group_level = quadratic
    log_jacobian, given = jnp.zeros(()), jnp.zeros(0)
    if n_group_level > _MOST_WHITENED and len(group_level_sd):
        given, log_jacobian = z_group_level[n_coefficients:] * group_level_sd, jnp.log(group_level_sd).sum()
        weights = jnp.append(-given, 1.0)
        linear = jnp.einsum("dgp,g->dp", individual[:, n_individual + n_coefficients :], weights)
        individual = jnp.concatenate([individual[:, : n_individual + n_coefficients], linear[:, None]], axis=1)
        group_level = jnp.column_stack(
            [group_level[:n_coefficients, :n_coefficients], group_level[:n_coefficients, n_coefficients:] @ weights]
        )
        n_group_level, z_group_level = n_coefficients, z_group_level[:n_coefficients]
    else:
        group_level = group_level + jnp.pad(group_level_sd**-2, (n_coefficients, 0))[:, None] * np.eye(
            n_group_level, n_group_level + 1
        )

    if n_individual:
        padding = [(0, n_individual - len(precision))] * 2 + [(0, 0)]
        root, log_scale = inverse_root(individual[:, :n_individual] + jnp.pad(precision, padding))
        carried = product(root, individual[:, n_individual:])
        group_level = group_level - gram(carried)[:-1]
        log_jacobian += log_scale
    if n_group_level:
        factor = jnp.linalg.cholesky(group_level[:, :-1], symmetrize_input=False)
        inverse = solve_triangular(factor, np.eye(n_group_level), lower=True)
        z_group_level = (z_group_level + inverse @ group_level[:, -1]) @ inverse
        log_jacobian -= jnp.log(jnp.diag(factor)).sum()
    if n_individual:
        z_individual = z_individual + (jnp.append(-z_group_level, 1.0)[:, None] * carried).sum(axis=1)
        z_individual = (root * z_individual[:, None]).sum(axis=0)
    return jnp.concatenate([z_group_level, given]), z_individual, log_jacobian


def whiten(conditioned: ConditionedModel, earlier: Draw | None = None) -> Whitened:
    """The approximation comes from `earlier` draws if there are any, and else from the mode."""
    regression = conditioned.regression
    information, mode, sd_error = (
        approximation_at_mode(conditioned) if earlier is None else approximation_from_draws(conditioned, earlier)
    )

    def unbounded(priors: list[Prior | None], values: np.ndarray) -> np.ndarray:
        """Each effect's unbounded value, the slope of the map back, and its prior's precision and linear term."""
        out = np.stack([values, np.ones_like(values), 0 * values, 0 * values])
        for i, prior in enumerate(priors):
            if prior:
                low, middle, high = unconstrain(prior, prior.scipy.ppf([0.16, 0.5, 0.84]))[0]
                out[0, i], out[1, i] = unconstrain(prior, values[i])
                out[2, i], out[3, i] = 4 / (high - low) ** 2, middle * 4 / (high - low) ** 2
        return out

    at, slope, precision, linear = unbounded([each.prior for each in regression.group_level], mode.group_level)
    own_at, own_slope, own_precision, own_linear = unbounded(
        [each.prior for each in regression.individual], mode.individual
    )
    group_level = information.group_level * slope[:, None] * slope
    cross = information.cross.transpose(1, 2, 0) * own_slope[:, None] * slope[:, None]
    individual = information.individual.transpose(1, 2, 0) * own_slope[:, None] * own_slope
    linear = linear + information.group_level_score * slope + group_level @ at + np.einsum("dgp,dp->g", cross, own_at)
    own_linear = (
        own_linear
        + information.individual_score.T * own_slope
        + np.einsum("dgp,g->dp", cross, at)
        + (individual * own_at).sum(axis=1)
    )
    individual = individual + np.eye(len(individual))[..., None] * own_precision

    # Near the mode, the softplus's output is about the standard deviation itself, in units of its standard error.
    sd_priors = [each.prior for each in regression.sds]
    free, rate = np.reshape([unconstrain(*pair) for pair in zip(sd_priors, mode.sds, strict=True)], (-1, 2)).T
    ratio = np.maximum(rate / sd_error, 0.5)
    bounded = np.isfinite([prior.scipy.support()[1] for prior in sd_priors])
    by_group = (regression.individual_sd_index != regression.individual_sd_index[:, :1]).any()
    return Whitened(
        len(regression.parameters),
        (tuple(regression.owners[0].argmax(axis=0).tolist()), tuple(regression.owners[1].argmax(axis=0).tolist())),
        regression.blocks,
        regression.tails,
        tuple(regression.group_level_sd_index.tolist()),
        conditioned.likelihood.total(),
        regression.design,
        PriorVector.of([each.prior for each in regression.group_level if each.prior]),
        PriorVector.of([each.prior for each in regression.individual if each.prior]),
        PriorVector.of(sd_priors),
        regression.individual_sd_index if by_group else regression.individual_sd_index[:, :1],
        bounded,
        np.where(bounded, 1, np.exp(free)) / ratio,
        np.where(bounded, free * ratio, ratio + np.log(-np.expm1(-ratio))),
        Quadratic(
            np.concatenate([individual, cross, own_linear[:, None]], axis=1),
            np.column_stack([group_level + np.diag(precision), linear]),
        ),
    )
