"""What each participant's policy costs and earns, with posterior uncertainty."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from pdo_fit.agents.utilities import utilities_on
from pdo_fit.jit import jit
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups, memory_of
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.fisher import summing
from pdo_fit.model.regression import Draw
from pdo_fit.planning import backward_induction
from pdo_fit.pomdp.parameters import Array
from pdo_fit.posterior.budget import FEWEST_DRAWS, affordable, counted, each_draw
from pdo_fit.posterior.summaries import cell_labels, describe, discrete_within
from pdo_fit.theory import normalisers, objective

DRAWS = 1_000
_QUANTITIES = {
    "effort": backward_induction.effort,
    "expected_utility": backward_induction.expected_utility,
    "entropy": lambda mdp, log_policy: objective.expectations(mdp, log_policy).entropy,
    "epistemic_value": lambda mdp, log_policy: objective.expectations(mdp, log_policy).information,
}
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
# The preference model's sums are far dearer than a policy, so they have a budget of their own. The sizes count numbers:
# what is usually worked out, the most that is for the fewest draws, and what is in memory at once.
_USUAL_WORK, _MOST_WORK, _CHUNK = 10_000_000, 100_000_000, 1_000_000


@partial(jit, static_argnums=(0, 1))
def _by_cell(policy_fn: PolicyFn, names: tuple[str, ...], natural: Array, cells: TrialGroups) -> Array:
    """`[quantity, cell]`, for those that need no preference model."""
    play = policy_fn.play(natural, cells)
    return jnp.stack(
        [jnp.broadcast_to(_QUANTITIES[name](play.mdp, play.log_policy), cells.profile.shape) for name in names]
    )


def _expectations(
    conditioned: ConditionedModel, draws: Draw, names: tuple[str, ...], step: str, progress: bool
) -> pd.DataFrame:
    policy_fn, cells = conditioned.likelihood.policy_fn, jax.device_put(conditioned.likelihood.cells)
    values = (_by_cell(policy_fn, names, conditioned.natural(draw), cells) for draw in each_draw(draws, step, progress))
    return _summary(conditioned, names, values)


def derived(conditioned: ConditionedModel, draws: Draw, progress: bool = False) -> pd.DataFrame:
    """Each quantity for one trial, averaged over the participant's own trials in each within-participant cell."""
    draws = draws.thinned(affordable(conditioned, DRAWS))
    return _expectations(conditioned, draws, ("effort", "expected_utility"), "Working out effort", progress)


def decompose(
    conditioned: ConditionedModel, draws: Draw, progress: bool = False, count: int | None = None
) -> pd.DataFrame:
    """The objective's terms under Theorem 3's preference model, averaged as in `derived`.

    Those that need the preference model are left out if the agent has no β or no plan, if the task is too large to sum
    over, or if the study is past the budget. A `count` of draws is used however long it takes.
    """
    step = "Decomposing the objective"
    if "beta" in conditioned.spec.bound.parameters and not conditioned.spec.bound.rule:
        with suppress(normalisers.TooManyPathsError):
            size = _size(conditioned, draws)
            if count or size * FEWEST_DRAWS <= _MOST_WORK:
                used = draws.thinned(count or int(np.clip(_USUAL_WORK // size, FEWEST_DRAWS, DRAWS)))
                return _summary(
                    conditioned, _TERMS, _in_chunks(conditioned, used, max(_CHUNK // size, 1), step, progress)
                )
    return _expectations(
        conditioned, draws.thinned(count or affordable(conditioned, DRAWS)), _PLAIN_TERMS, step, progress
    )


def _size(conditioned: ConditionedModel, draws: Draw) -> int:
    """About how many numbers the terms take at one draw, judged from a few of the cells."""
    n_cells = len(conditioned.likelihood.cells.profile)
    some = np.unique(np.linspace(0, n_cells - 1, 64).astype(int))
    return _terms(conditioned, draws.thinned(1), some)[1] * n_cells


def _in_chunks(
    conditioned: ConditionedModel, draws: Draw, chunk: int, step: str, progress: bool
) -> Iterator[np.ndarray]:
    every_cell = np.arange(len(conditioned.likelihood.cells.profile))
    for i in counted(-(-len(draws.shared) // chunk), step, progress):
        yield from _terms(conditioned, Draw(*(leaf[i * chunk : (i + 1) * chunk] for leaf in draws)), every_cell)[0]


def _terms(conditioned: ConditionedModel, draws: Draw, chosen: np.ndarray) -> tuple[np.ndarray, int]:
    """`[draw, term, chosen cell]`, and how many numbers one cell takes. All draws are one NumPy batch."""
    policy_fn, cells, count = conditioned.likelihood.policy_fn, conditioned.likelihood.cells, len(draws.shared)
    bound, graph, batch = policy_fn.bound, policy_fn.graph, count * len(chosen)
    by_draw = [conditioned.natural(draws.at(i)) for i in range(count)]
    memory = None
    if cells.record:
        memories = (memory_of(policy_fn, each, cells) for each in by_draw)
        memory = jax.tree.map(lambda *leaves: np.concatenate([np.take(x, chosen, -1) for x in leaves], -1), *memories)
    cells = cells.take(chosen)
    natural = np.hstack([each[:, cells.profile] for each in by_draw])
    conditions = {name: np.tile(each, count) for name, each in cells.conditions.items()}
    values = bound.complete(
        {**dict(policy_fn.constants), **conditions, **dict(zip(policy_fn.varying, natural, strict=True))}
    )
    play = bound.play(graph, values, None if cells.previous is None else np.tile(cells.previous, count), memory)
    log_policy = [np.asarray(logs) for logs in play.log_policy]

    beta, utilities = np.broadcast_to(values["beta"], batch), utilities_on(bound.task, graph, values)
    sums = normalisers.over_observations(play.mdp, graph.root, utilities, beta, log_policy)
    found = objective.under_observation_preferences(objective.expectations(play.mdp, log_policy), beta, sums)
    table = np.stack([np.broadcast_to(found[name], batch).reshape(count, -1) for name in _TERMS], axis=1)
    return table, graph.child[..., 0].size * play.mdp.steps[0].belief.shape[1] + sums.size


def _summary(conditioned: ConditionedModel, quantities: Sequence[str], draws: Iterable[Array]) -> pd.DataFrame:
    """From each draw's `[quantity, cell]`."""
    regression, likelihood = conditioned.regression, conditioned.likelihood
    labels = cell_labels(regression, regression.profiles, discrete_within(regression, regression.codings))
    row, rows = pd.MultiIndex.from_arrays([regression.profiles["who"], labels]).factorize()
    weights = summing(row[likelihood.cells.profile], len(rows)) * np.bincount(
        likelihood.cell, minlength=len(likelihood.cells.profile)
    )
    weights = (weights / weights.sum(axis=1)[:, None]).tocsr()
    values = [weights @ np.asarray(each).T for each in draws]
    named = [(regression.participants[who], quantity, cell) for who, cell in rows for quantity in quantities]
    return pd.DataFrame(named, columns=["participant", "quantity", "cell"]).join(
        describe(np.reshape(values, (len(values), -1)))
    )
