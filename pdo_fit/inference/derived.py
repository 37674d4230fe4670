"""What each participant's policy costs and earns, with posterior uncertainty."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from pdo_fit.inference.compiling import jit
from pdo_fit.inference.information import summing
from pdo_fit.inference.layout import Draw
from pdo_fit.inference.likelihood import Cells, Kernel
from pdo_fit.inference.setup import Setup
from pdo_fit.inference.summaries import cell_labels, describe, discrete_within
from pdo_fit.planning import induction
from pdo_fit.tasks.quantities import Array

DRAWS = 1_000
_QUANTITIES = {"effort": induction.effort, "expected_utility": induction.expected_utility}


@partial(jit, static_argnums=0)
def _by_cell(kernel: Kernel, natural: Array, cells: Cells) -> Array:
    play = kernel.play(natural, cells)
    return jnp.stack(
        [jnp.broadcast_to(each(play.problem, play.log_policy), cells.profile.shape) for each in _QUANTITIES.values()]
    )


def derived(setup: Setup, draws: Draw) -> pd.DataFrame:
    """Each quantity for one trial, averaged over the participant's own trials in each within-participant cell."""
    layout, likelihood = setup.layout, setup.likelihood
    labels = cell_labels(layout, layout.profiles, discrete_within(layout, layout.codings))
    row, rows = pd.MultiIndex.from_arrays([layout.profiles["who"], labels]).factorize()
    weights = summing(row[likelihood.cells.profile], len(rows)) * np.bincount(
        likelihood.cell, minlength=len(likelihood.cells.profile)
    )
    weights = (weights / weights.sum(axis=1)[:, None]).tocsr()

    draws, cells = draws.thinned(DRAWS), jax.device_put(likelihood.cells)
    values = [
        weights @ np.asarray(_by_cell(likelihood.kernel, setup.natural(draws.at(i)), cells)).T
        for i in range(len(draws.shared))
    ]
    named = [(layout.participants[who], quantity, cell) for who, cell in rows for quantity in _QUANTITIES]
    return pd.DataFrame(named, columns=["participant", "quantity", "cell"]).join(
        describe(np.reshape(values, (len(values), -1)))
    )
