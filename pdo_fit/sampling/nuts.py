"""Sample a target by NUTS: warm the chains up together, and then draw."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from pdo_fit.model.regression import Draw
from pdo_fit.sampling.chains import Chains, joined
from pdo_fit.sampling.transition import Record, Target

# Where each window of warm-up ends, as a share of it. The first finds the posterior, and the second lets chains settle
# that have started again. The next two each end with a new mass matrix, and the last tunes the step size alone.
_WINDOWS = np.array([0.2, 0.27, 0.45, 0.8, 1.0])
_FEWEST_TO_REFIT = 20  # transitions in the first window
_WELL_WHITENED = 20  # leapfrogs a transition
_MOST_WIDENED = 3


class Samples(NamedTuple):
    """Each array starts with the axes `[chain, draw]`."""

    draws: Draw
    stats: dict[str, np.ndarray]


def sample(
    chains: Chains,
    draws: int,
    warmup: int,
    accept: float,
    refit: Callable[[Draw], Target] | None = None,
    more: Callable[[Samples], int] = lambda samples: 0,
) -> Samples:
    """`refit` makes a better target from early draws. The chains go on for as many draws as `more` asks."""
    _warm_up(chains, warmup, accept, refit)
    samples = Samples(*chains.run(draws)[:2])
    while extra := more(samples):
        samples = joined([samples, Samples(*chains.run(extra)[:2])], axis=1)
    return samples


def _warm_up(chains: Chains, warmup: int, accept: float, refit: Callable[[Draw], Target] | None) -> None:
    first, settling, *for_mass, last = np.diff(np.ceil(warmup * _WINDOWS), prepend=0).astype(int).tolist()
    early = jax.tree.map(lambda leaf: leaf[:, first // 3 :], chains.tune(first, accept))
    if refit and first >= _FEWEST_TO_REFIT and early.stats["n_steps"].mean() > _WELL_WHITENED:
        chains.start(refit(early.draws))
    if settling:
        chains.tune(settling, accept)
    for length in for_mass:
        record = chains.tune(length, accept)
        chains.state = chains.state._replace(inverse_mass=_inverse_mass(record, chains.state.inverse_mass))
    chains.tune(last, accept)


def _inverse_mass(record: Record, so_far: np.ndarray) -> np.ndarray:
    """Each coordinate's variance over all chains, within limits. The value `so_far` counts as one more draw.

    The least is the ratio of the sds of the positions and the gradients, which for independent normals is their
    variance from any two draws. The most keeps a wide coordinate with steep walls from shortening every step.
    """
    count = record.position[..., 0].size
    positions = (count * record.position.var(axis=(0, 1)) + so_far) / (count + 1)
    gradients = (count * record.gradient.var(axis=(0, 1)) + 1 / so_far) / (count + 1)
    least = np.sqrt(positions / gradients)
    return np.clip(positions, least, _MOST_WIDENED * least)
