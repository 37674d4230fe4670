"""What each participant's policy costs and earns, with posterior uncertainty."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from pdo_fit.agents.utilities import utilities_on
from pdo_fit.inference.compiling import jit
from pdo_fit.inference.information import summing
from pdo_fit.inference.kernel import Cells, Kernel, memory_of
from pdo_fit.inference.layout import Draw
from pdo_fit.inference.setup import Setup
from pdo_fit.inference.summaries import cell_labels, describe, discrete_within
from pdo_fit.planning import induction, preferences, terms
from pdo_fit.tasks.quantities import Array

DRAWS = 1_000
_QUANTITIES = {"effort": induction.effort, "expected_utility": induction.expected_utility}
_PLAIN_TERMS = ("entropy", "epistemic_value")
_TERMS = (
    "objective",
    "energy",
    "entropy",
    "divergence",
    "epistemic_value",
    "pragmatic_value",
    "intention_behaviour_gap",
)
# A large study is decomposed at fewer draws. Both sizes count numbers: in all, and in memory at once.
_WORK, _CHUNK, _FEWEST_DRAWS = 20_000_000, 1_000_000, 200


@partial(jit, static_argnums=0)
def _by_cell(kernel: Kernel, natural: Array, cells: Cells) -> Array:
    play = kernel.play(natural, cells)
    return jnp.stack(
        [jnp.broadcast_to(each(play.problem, play.log_policy), cells.profile.shape) for each in _QUANTITIES.values()]
    )


def derived(setup: Setup, draws: Draw) -> pd.DataFrame:
    """Each quantity for one trial, averaged over the participant's own trials in each within-participant cell."""
    likelihood, draws = setup.likelihood, draws.thinned(DRAWS)
    cells = jax.device_put(likelihood.cells)
    values = (_by_cell(likelihood.kernel, setup.natural(draws.at(i)), cells) for i in range(len(draws.shared)))
    return _summary(setup, list(_QUANTITIES), values)


def decompose(setup: Setup, draws: Draw) -> pd.DataFrame:
    """The objective's terms under Theorem 3's preference model, averaged as in `derived`.

    Those that need the preference model are left out if the agent has no β or no plan, or if the task is too large to
    sum over.
    """
    if "beta" in setup.spec.player.parameters and not setup.spec.player.rule:
        with suppress(preferences.TooManyPathsError):
            return _decompose(setup, draws, _TERMS)
    return _decompose(setup, draws, _PLAIN_TERMS)


def _decompose(setup: Setup, draws: Draw, names: Sequence[str]) -> pd.DataFrame:
    _, size = _terms(setup, draws.thinned(1), names)
    draws = draws.thinned(int(np.clip(_WORK // size, _FEWEST_DRAWS, DRAWS)))
    chunk = max(_CHUNK // size, 1)
    chunks = (Draw(*(leaf[i : i + chunk] for leaf in draws)) for i in range(0, len(draws.shared), chunk))
    return _summary(setup, names, (draw for each in chunks for draw in _terms(setup, each, names)[0]))


def _terms(setup: Setup, draws: Draw, names: Sequence[str]) -> tuple[np.ndarray, int]:
    """`[draw, term, cell]`, and how many numbers one draw takes. All draws are one NumPy batch, so nothing compiles."""
    kernel, cells, count = setup.likelihood.kernel, setup.likelihood.cells, len(draws.shared)
    player, graph, batch = kernel.player, kernel.graph, count * len(cells.profile)
    by_draw = [setup.natural(draws.at(i)) for i in range(count)]
    natural, memory = np.hstack([each[:, cells.profile] for each in by_draw]), None
    if cells.record:
        memories = (memory_of(kernel, each, cells) for each in by_draw)
        memory = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *memories)
    conditions = {name: np.tile(each, count) for name, each in cells.conditions.items()}
    values = player.complete(
        {**dict(kernel.constants), **conditions, **dict(zip(kernel.varying, natural, strict=True))}
    )
    play = player.play(graph, values, None if cells.previous is None else np.tile(cells.previous, count), memory)
    log_policy = [np.asarray(logs) for logs in play.log_policy]

    means = terms.expectations(play.problem, log_policy)
    found = {"entropy": means.entropy, "epistemic_value": means.information}
    size = graph.child[..., 0].size * play.problem.steps[0].belief.shape[1]
    if names != _PLAIN_TERMS:
        beta, utilities = np.broadcast_to(values["beta"], batch), utilities_on(player.task, graph, values)
        sums = preferences.over_observations(play.problem, graph.root, utilities, beta, log_policy)
        found, size = terms.under_observation_preferences(means, beta, sums), size + sums.size
    table = np.stack([np.broadcast_to(found[name], batch).reshape(count, -1) for name in names], axis=1)
    return table, size * len(cells.profile)


def _summary(setup: Setup, quantities: Sequence[str], draws: Iterable[Array]) -> pd.DataFrame:
    """From each draw's `[quantity, cell]`."""
    layout, likelihood = setup.layout, setup.likelihood
    labels = cell_labels(layout, layout.profiles, discrete_within(layout, layout.codings))
    row, rows = pd.MultiIndex.from_arrays([layout.profiles["who"], labels]).factorize()
    weights = summing(row[likelihood.cells.profile], len(rows)) * np.bincount(
        likelihood.cell, minlength=len(likelihood.cells.profile)
    )
    weights = (weights / weights.sum(axis=1)[:, None]).tocsr()
    values = [weights @ np.asarray(each).T for each in draws]
    named = [(layout.participants[who], quantity, cell) for who, cell in rows for quantity in quantities]
    return pd.DataFrame(named, columns=["participant", "quantity", "cell"]).join(
        describe(np.reshape(values, (len(values), -1)))
    )
