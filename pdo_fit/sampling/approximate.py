"""Quick looks at a posterior: a normal approximation, at its mode or by variational inference.

In the whitened coordinates the effects are all but integrated out, so the mode does not collapse onto a standard
deviation of zero as the joint mode of a hierarchical model does.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import SVI, Trace_ELBO
from scipy import optimize

from pdo_fit.jit import jit
from pdo_fit.model.regression import Draw
from pdo_fit.pomdp.parameters import Array
from pdo_fit.sampling.nuts import Samples
from pdo_fit.sampling.transition import potential
from pdo_fit.sampling.whitened import Whitened

_SVI_STEPS = 3_000
_NUDGE = 1e-4

potential_and_gradient = jit(jax.value_and_grad(potential, argnums=1))


@jit
def _draws(target: Whitened, positions: Array) -> Draw:
    return jax.lax.map(target.draw, positions)


def laplace(target: Whitened, rng: np.random.Generator, draws: int) -> tuple[Samples, bool]:
    """Draws from a normal at the mode, and whether the search for the mode ended well."""
    found = optimize.minimize(
        lambda z: jax.device_get(potential_and_gradient(target, z)),
        np.zeros(target.size),
        jac=True,
        method="L-BFGS-B",
        options={"ftol": 1e-14},
    )
    # Whitening has made the curvature 1 in the coefficients and effects. That of the rest is measured.
    outer = target.sds_and_correlations
    slopes = [potential_and_gradient(target, found.x + _NUDGE * (np.arange(target.size) == i))[1] for i in outer]
    hessian = (np.reshape(slopes, (len(outer), target.size)) - found.jac)[:, outer] / _NUDGE
    strengths, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    noise = rng.standard_normal((draws, target.size))
    noise[:, outer] = (noise[:, outer] / np.sqrt(np.abs(strengths))) @ directions.T
    return _samples(target, found.x + noise), bool(np.abs(found.jac).max() < 0.05 and (strengths > 0).all())


@jit
def _optimise(target: Whitened, seed: Array) -> tuple[dict[str, Array], Array]:
    def model() -> None:
        position = numpyro.sample("z", dist.ImproperUniform(dist.constraints.real, (), (target.size,)))
        numpyro.factor("posterior", target.log_density(position))

    def guide() -> None:
        loc = numpyro.param("loc", jnp.zeros(target.size))
        numpyro.sample(
            "z", dist.Normal(loc, jnp.exp(numpyro.param("log_scale", jnp.full(target.size, -0.5)))).to_event(1)
        )

    def step(state: Any, _: None) -> Any:
        return svi.stable_update(state)

    svi = SVI(model, guide, numpyro.optim.Adam(lambda i: 0.05 * 0.02 ** (i / _SVI_STEPS)), Trace_ELBO())
    state, losses = jax.lax.scan(step, svi.init(jax.random.key(seed)), length=_SVI_STEPS)
    return svi.get_params(state), losses


def variational(target: Whitened, rng: np.random.Generator, draws: int) -> tuple[Samples, bool]:
    """Draws from a mean-field normal fitted by SVI, and whether its objective had stopped improving."""
    fitted, losses = jax.device_get(_optimise(target, rng.integers(2**31)))
    earlier, later = np.split(losses[_SVI_STEPS // 2 :], 2)
    settled = np.nanmedian(earlier) - np.nanmedian(later) < np.nanstd(later)
    noise = rng.standard_normal((draws, target.size))
    return _samples(target, fitted["loc"] + np.exp(fitted["log_scale"]) * noise), bool(settled)


def _samples(target: Whitened, positions: np.ndarray) -> Samples:
    return Samples(Draw(*(np.asarray(leaf)[None] for leaf in _draws(target, positions))), {})
