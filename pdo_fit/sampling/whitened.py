"""The posterior in coordinates where it is close to a standard normal.

Given the spreads and correlations, the guide's Gaussian likelihood and the priors make all coefficients and effects
jointly normal, with a precision `L Lᵀ` and a mean `m`. The sampler moves `z`, and the unknowns are `m + L⁻ᵀ z`. With
its log-Jacobian this is an exact change of variables however poor the guide is. It is non-centred where the data say
little, and centred where they say much.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.linalg import solve_triangular

from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.hierarchy import LKJ_CONCENTRATION, lower_triangle
from pdo_fit.model.priors import Prior, PriorVector, unconstrain
from pdo_fit.model.regression import PARTICIPANT, Block, DesignMatrices, Draw, predict
from pdo_fit.pomdp.parameters import Array
from pdo_fit.sampling.fisher_scoring import approximation_at_mode, approximation_from_draws
from pdo_fit.sampling.linalg import gram, inverse_root, product

# Past this many shared unknowns, factorising them all in every gradient costs more than it saves: the effects of
# groupings are then non-centred, and only the coefficients are whitened.
_MOST_WHITENED = 64
_STATIC = {"static": True}


class Quadratic(NamedTuple):
    """The guide, with the coefficients' own priors, as `-x'Hx / 2 + b'x`. `b` is the last column of each matrix."""

    personal: Array  # [personal, personal + shared + 1, participant]
    shared: Array  # [shared, shared + 1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Whitened:
    """A sampling target. What is static decides the compiled code; the rest is data to it."""

    policy_fn: PolicyFn = field(metadata=_STATIC)
    owners: tuple[tuple[int, ...], tuple[int, ...]] = field(metadata=_STATIC)
    blocks: tuple[Block, ...] = field(metadata=_STATIC)
    shared_spread: tuple[int, ...] = field(metadata=_STATIC)
    cells: TrialGroups
    counts: list[Array]
    design: DesignMatrices
    coefficient_priors: PriorVector
    separate_priors: PriorVector
    spread_priors: PriorVector
    personal_spread: Array  # [random effect, participant], or [random effect, 1] if spreads do not differ by group
    spread_unit: Array
    spread_origin: Array
    quadratic: Quadratic

    @property
    def _sizes(self) -> list[int]:
        n_personal, _, n_people = self.quadratic.personal.shape
        pairs = [len(block.members) * (len(block.members) - 1) // 2 for block in self.blocks]
        return [len(self.spread_unit), len(self.quadratic.shared), n_personal * n_people, *pairs]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def spreads_and_correlations(self) -> np.ndarray:
        """Their places in a position."""
        return np.r_[: self._sizes[0], sum(self._sizes[:3]) : self.size]

    def draw(self, position: Array) -> Draw:
        return self._unwhiten(position)[0]

    def log_density(self, position: Array) -> Array:
        draw, log_prior = self._unwhiten(position)
        shared, personal = (np.eye(len(self.policy_fn.varying))[:, list(owner)] for owner in self.owners)
        link_values = predict((shared, personal), self.design, draw.shared, draw.personal)
        return log_prior + self.policy_fn.log_likelihood(link_values, self.cells, self.counts)

    def _unwhiten(self, position: Array) -> tuple[Draw, Array]:
        """The unknowns, and the prior's log-density at `position`, up to a constant."""
        z_spreads, z_shared, z_personal, *z_blocks = jnp.split(position, np.cumsum(self._sizes)[:-1])
        n_personal, _, n_people = self.quadratic.personal.shape
        n_random, n_coefficients = len(self.personal_spread), len(z_shared) - len(self.shared_spread)

        # A softplus reaches towards zero as a logarithm does, but leaves the prior's upper tail as gentle as it is.
        z_spreads = self.spread_origin + z_spreads
        softplus = jnp.logaddexp(z_spreads, 0)
        spreads, log_prior = self.spread_priors.constrain(jnp.log(self.spread_unit * softplus))
        log_prior += (z_spreads - softplus - jnp.log(softplus)).sum()
        shared_sd, personal_sd = spreads[np.array(self.shared_spread, int)], spreads[self.personal_spread]
        log_prior -= jnp.log(shared_sd).sum() + jnp.log(personal_sd).sum() * n_people / personal_sd.shape[1]

        factors, inverse_correlation, shared_blocks = [], np.eye(n_random), []
        for block, z in zip(self.blocks, z_blocks, strict=True):
            members = np.array(block.members)
            n_levels = n_people if block.grouping == PARTICIPANT else members.shape[1]
            factor, inverse, log_density = _correlations(z, len(members), n_levels)
            factors.append(factor)
            log_prior += log_density
            if block.grouping == PARTICIPANT:
                place = np.eye(n_random)[members[:, 0]]
                inverse_correlation = inverse_correlation + place.T @ (inverse - np.eye(len(members))) @ place
            else:
                shared_blocks.append((members - n_coefficients, inverse - np.eye(len(members))))

        precision = inverse_correlation[..., None] / (personal_sd[:, None] * personal_sd)
        shared, personal, log_jacobian = _solve(
            self.quadratic, precision, shared_sd, z_shared, z_personal.reshape(n_personal, n_people)
        )

        standard, random = shared[n_coefficients:] / shared_sd, personal[:n_random]
        log_prior -= (standard**2).sum() / 2 + (precision * random[:, None] * random).sum() / 2
        log_prior -= sum((standard[places] * (extra @ standard[places])).sum() / 2 for places, extra in shared_blocks)
        coefficients, coefficient_density = self.coefficient_priors.constrain(shared[:n_coefficients])
        separate, separate_density = self.separate_priors.constrain(personal[n_random:])
        draw = Draw(
            jnp.concatenate([coefficients, shared[n_coefficients:]]),
            jnp.concatenate([random, separate]),
            spreads,
            jnp.concatenate([jnp.zeros(0), *map(lower_triangle, factors)]),
        )
        return draw, log_prior + coefficient_density + separate_density + log_jacobian


def _correlations(z: Array, size: int, n_levels: int) -> tuple[Array, Array, Array]:
    """A block's Cholesky factor, its inverse correlations, and their log-density with that of `n_levels` normals."""
    transform, free = dist.biject_to(dist.constraints.corr_cholesky), z / 3
    factor = transform(free)
    inverse = solve_triangular(factor, np.eye(size), lower=True)
    log_density = dist.LKJCholesky(size, LKJ_CONCENTRATION, validate_args=False).log_prob(factor)
    log_density += transform.log_abs_det_jacobian(free, factor) - n_levels * jnp.log(jnp.diag(factor)).sum()
    return factor, inverse.T @ inverse, log_density


def _solve(
    quadratic: Quadratic, precision: Array, shared_sd: Array, z_shared: Array, z_personal: Array
) -> tuple[Array, Array, Array]:
    """`m + L⁻ᵀ z` and its log-Jacobian, eliminating each participant's block first and the shared unknowns last."""
    n_personal, n_shared = len(z_personal), len(z_shared)
    n_coefficients = n_shared - len(shared_sd)
    personal, shared = quadratic
    log_jacobian, given = jnp.zeros(()), jnp.zeros(0)
    if n_shared > _MOST_WHITENED and len(shared_sd):
        given, log_jacobian = z_shared[n_coefficients:] * shared_sd, jnp.log(shared_sd).sum()
        weights = jnp.append(-given, 1.0)
        linear = jnp.einsum("dgp,g->dp", personal[:, n_personal + n_coefficients :], weights)
        personal = jnp.concatenate([personal[:, : n_personal + n_coefficients], linear[:, None]], axis=1)
        shared = jnp.column_stack(
            [shared[:n_coefficients, :n_coefficients], shared[:n_coefficients, n_coefficients:] @ weights]
        )
        n_shared, z_shared = n_coefficients, z_shared[:n_coefficients]
    else:
        shared = shared + jnp.pad(shared_sd**-2, (n_coefficients, 0))[:, None] * np.eye(n_shared, n_shared + 1)

    if n_personal:
        padding = [(0, n_personal - len(precision))] * 2 + [(0, 0)]
        root, log_scale = inverse_root(personal[:, :n_personal] + jnp.pad(precision, padding))
        carried = product(root, personal[:, n_personal:])
        shared = shared - gram(carried)[:-1]
        log_jacobian += log_scale
    if n_shared:
        factor = jnp.linalg.cholesky(shared[:, :-1], symmetrize_input=False)
        inverse = solve_triangular(factor, np.eye(n_shared), lower=True)
        z_shared = (z_shared + inverse @ shared[:, -1]) @ inverse
        log_jacobian -= jnp.log(jnp.diag(factor)).sum()
    if n_personal:
        z_personal = z_personal + (jnp.append(-z_shared, 1.0)[:, None] * carried).sum(axis=1)
        z_personal = (root * z_personal[:, None]).sum(axis=0)
    return jnp.concatenate([z_shared, given]), z_personal, log_jacobian


def whiten(conditioned: ConditionedModel, earlier: Draw | None = None) -> Whitened:
    """The guide comes from `earlier` draws if there are any, and else from the mode."""
    regression, likelihood = conditioned.regression, conditioned.likelihood
    information, mode, spread_error = (
        approximation_at_mode(conditioned) if earlier is None else approximation_from_draws(conditioned, earlier)
    )

    def unbounded(priors: list[Prior | None], values: np.ndarray) -> np.ndarray:
        """Each unknown's unbounded value, the slope of the map back, and its prior's precision and linear term."""
        out = np.stack([values, np.ones_like(values), 0 * values, 0 * values])
        for i, prior in enumerate(priors):
            if prior:
                low, middle, high = unconstrain(prior, prior.scipy.ppf([0.16, 0.5, 0.84]))[0]
                out[0, i], out[1, i] = unconstrain(prior, values[i])
                out[2, i], out[3, i] = 4 / (high - low) ** 2, middle * 4 / (high - low) ** 2
        return out

    at, slope, precision, linear = unbounded([each.prior for each in regression.shared], mode.shared)
    own_at, own_slope, own_precision, own_linear = unbounded(
        [each.prior for each in regression.personal], mode.personal
    )
    shared = information.shared * slope[:, None] * slope
    cross = information.cross.transpose(1, 2, 0) * own_slope[:, None] * slope[:, None]
    personal = information.personal.transpose(1, 2, 0) * own_slope[:, None] * own_slope
    linear = linear + information.shared_score * slope + shared @ at + np.einsum("dgp,dp->g", cross, own_at)
    own_linear = (
        own_linear
        + information.personal_score.T * own_slope
        + np.einsum("dgp,g->dp", cross, at)
        + (personal * own_at).sum(axis=1)
    )
    personal = personal + np.eye(len(personal))[..., None] * own_precision

    # Near the mode, the softplus's output is about the spread itself; its unit is then the spread's standard error.
    spread_priors = [each.prior for each in regression.spreads]
    free, rate = np.reshape([unconstrain(*pair) for pair in zip(spread_priors, mode.spreads, strict=True)], (-1, 2)).T
    ratio = np.maximum(rate / spread_error, 0.5)
    by_group = (regression.personal_spread != regression.personal_spread[:, :1]).any()
    return Whitened(
        likelihood.policy_fn,
        (tuple(regression.owners[0].argmax(axis=0).tolist()), tuple(regression.owners[1].argmax(axis=0).tolist())),
        regression.blocks,
        tuple(regression.shared_spread.tolist()),
        likelihood.cells.without_regular_profile(),
        likelihood.counts_by_level,
        regression.design,
        PriorVector.of([each.prior for each in regression.shared if each.prior]),
        PriorVector.of([each.prior for each in regression.personal if each.prior]),
        PriorVector.of(spread_priors),
        regression.personal_spread if by_group else regression.personal_spread[:, :1],
        np.exp(free) / ratio,
        ratio + np.log(-np.expm1(-ratio)),
        Quadratic(
            np.concatenate([personal, cross, own_linear[:, None]], axis=1),
            np.column_stack([shared + np.diag(precision), linear]),
        ),
    )
