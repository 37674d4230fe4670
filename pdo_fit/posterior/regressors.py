"""What a participant believed, expected and learned on each trial, with posterior uncertainty."""

from functools import partial

import jax
import numpy as np
import pandas as pd

from pdo_fit.agents.learners.scan import TrialData, TrialPosterior, fresh
from pdo_fit.errors import InputError
from pdo_fit.jit import jit
from pdo_fit.likelihood.choice import record_for
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import Draw
from pdo_fit.pomdp.parameters import Array
from pdo_fit.posterior.budget import affordable, each_draw
from pdo_fit.posterior.summaries import describe

DRAWS = 200
MOST_ROWS = 1_000_000


def regressors(conditioned: ConditionedModel, draws: Draw, progress: bool = False) -> pd.DataFrame:
    """One row for each trial and quantity. What follows from a trial's outcome is empty where the trial was missed."""
    likelihood, draws = conditioned.likelihood, draws.thinned(affordable(conditioned, DRAWS))
    policy_fn, cells, place = likelihood.policy_fn, likelihood.cells, likelihood.cell
    record = cells.record
    if record is None:
        cells, place = cells.take(place), np.arange(len(place))
        record = record_for(policy_fn, conditioned.data, place, np.ones(len(place), bool))
    cells, record = jax.device_put((cells, record))
    values = []
    for draw in each_draw(draws, "Working out regressors", progress):
        named = _signals(policy_fn, conditioned.natural(draw), cells, record)
        if len(named) * len(place) > MOST_ROWS:
            raise TooManyRowsError(
                f"That is {len(named)} quantities on {len(place):,} trials, and the limit is {MOST_ROWS:,} rows. Fit "
                "the participants whose regressors you need."
            )
        values.append(np.column_stack(list(named.values()))[place].astype(np.float32).ravel())
    trials = conditioned.data.table.filter(["participant", "session", "trial"])
    rows = trials.merge(pd.DataFrame({"quantity": list(named)}), how="cross")
    return rows.join(describe(np.array(values)).astype(float))


class TooManyRowsError(InputError):
    """The table would not fit in memory."""


@partial(jit, static_argnums=0)
def _signals(policy_fn: PolicyFn, natural: Array, cells: TrialGroups, record: TrialData) -> dict[str, Array]:
    bound, batch = policy_fn.bound, record.missed.size
    record = record.flat()
    values = policy_fn.values(natural, cells)
    memory = policy_fn.memory(natural, cells) or fresh(bound, policy_fn.graph, values, batch)
    play = bound.play(policy_fn.graph, values, cells.previous, memory)
    return TrialPosterior(bound, policy_fn.graph, values, memory, record).regressors(play)
