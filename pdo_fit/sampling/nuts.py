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
    """The ratio of the sds of the positions and the gradients, within chains. The value `so_far` counts as one draw.

    For independent normals it is their variance, from any two draws. Elsewhere it lies between the posterior's width
    and the sharpness of its walls.
    """
    positions, gradients = (each.var(axis=1).sum(axis=0) * each.shape[1] for each in (record.position, record.gradient))
    return np.sqrt((positions + so_far) / (gradients + 1 / so_far))
