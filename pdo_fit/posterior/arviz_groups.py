"""The log-likelihood of each trial and replicated choices, for each draw.

Both are large, so they are made on request.
"""

import numpy as np
import pandas as pd
import xarray as xr

from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.regression import Draw
from pdo_fit.posterior.summaries import SAMPLE


def _thin(draws: Draw, per_chain: int) -> tuple[Draw, dict[str, np.ndarray]]:
    chains, length = draws.group_level.shape[:2]
    kept = np.unique(np.linspace(0, length - 1, per_chain).astype(int))
    flat = Draw(*(leaf[:, kept].reshape(chains * len(kept), *leaf.shape[2:]) for leaf in draws))
    return flat, {"chain": np.arange(chains), "draw": kept}


def log_likelihood(conditioned: ConditionedModel, draws: Draw, per_chain: int) -> xr.Dataset:
    """ArviZ's `log_likelihood` group, for the trials that hold a choice. `trial` is the row in the data's table."""
    flat, coords = _thin(draws, per_chain)
    trials = np.unique(conditioned.likelihood.decisions.trial)
    values = conditioned.likelihood.by_trial(conditioned.parameter_draws(flat), trials)
    by_chain = values.reshape(len(coords["chain"]), -1, len(trials))
    return xr.Dataset({"choices": ((*SAMPLE, "trial"), by_chain)}, {**coords, "trial": trials})


def predictive(conditioned: ConditionedModel, draws: Draw, per_chain: int, rng: np.random.Generator) -> xr.Dataset:
    """An ArviZ predictive group: an action for each decision that was faced, coded as in `observed_data`."""
    made, task = conditioned.likelihood.decisions, conditioned.spec.bound.task
    flat, coords = _thin(draws, per_chain)
    values = np.full((len(flat.group_level), len(conditioned.data), task.horizon), -1, np.int16)
    for i, row in enumerate(values):
        row[made.trial, made.step] = conditioned.likelihood.sample(rng, conditioned.regression.link_values(flat.at(i)))
    return xr.Dataset(
        {"action": ((*SAMPLE, "trial", "step"), values.reshape(len(coords["chain"]), -1, *values.shape[1:]))}, coords
    )


def observed(trials: pd.DataFrame, actions: list[str], horizon: int) -> xr.Dataset:
    """ArviZ's `observed_data` group: each move's place in the task's actions, or -1 where none was made."""
    codes = np.column_stack([pd.Index(actions).get_indexer(trials[f"action_{step + 1}"]) for step in range(horizon)])
    coords = {"trial": np.arange(len(trials)), "step": np.arange(1, horizon + 1)}
    return xr.Dataset({"action": (("trial", "step"), codes.astype(np.int16), {"labels": " ".join(actions)})}, coords)
