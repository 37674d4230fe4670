"""PSIS-LOO by trial.

A cell's counts are not one observation: each trial is left out alone. But trials with the same cell and the same path
have the same likelihood under every draw, so each such *pattern* is scored once.
"""

import numpy as np
import pandas as pd

from pdo_fit.comparison.psis import Scores, batches, log_policies, reweighted
from pdo_fit.likelihood.choice import Likelihood
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.fisher import summing
from pdo_fit.model.regression import Draw

_MOST_VALUES = 1_000_000  # of patterns × draws, held at once


def score_trials(conditioned: ConditionedModel, draws: Draw) -> Scores:
    """For each trial that holds a choice, in the data's order. `draws` are `[chain, draw]`."""
    flat = draws.thinned(draws.shared.shape[0] * draws.shared.shape[1])
    pattern, example = _patterns(conditioned.likelihood)
    size = max(_MOST_VALUES // len(flat.shared), 1)
    chunks = [example[start : start + size] for start in range(0, len(example), size)]
    # One width, rounded up, lets all chunks and similar studies share compiled code.
    width = 2 ** (max(len(np.unique(conditioned.likelihood.cell[chunk])) for chunk in chunks) - 1).bit_length()
    parts = [reweighted(_log_likelihood(conditioned, flat, chunk, width)) for chunk in chunks]
    return Scores(*(np.concatenate(field)[pattern] for field in zip(*parts, strict=True)))


def _patterns(likelihood: Likelihood) -> tuple[np.ndarray, np.ndarray]:
    """The pattern of each trial that holds a choice, and one trial of each pattern. Patterns are sorted by cell."""
    made = likelihood.decisions
    trials, row = np.unique(made.trial, return_inverse=True)
    paths = np.full((len(trials), made.step.max() + 1), -1)
    paths[row, made.step] = made.node * likelihood.counts.shape[1] + made.action
    keys = pd.DataFrame(np.column_stack([likelihood.cell[trials], paths]))
    pattern = keys.groupby(list(keys.columns)).ngroup().to_numpy()
    return pattern, trials[np.unique(pattern, return_index=True)[1]]


def _log_likelihood(conditioned: ConditionedModel, draws: Draw, trials: np.ndarray, width: int) -> np.ndarray:
    """`[trial, draw]`. Only these trials' cells are solved."""
    regression, policy_fn, made, every = (
        conditioned.regression,
        conditioned.likelihood.policy_fn,
        conditioned.likelihood.decisions,
        conditioned.likelihood.cells,
    )
    starts, ends = (np.searchsorted(made.trial, trials, side) for side in ("left", "right"))
    moves = np.concatenate([np.arange(start, end) for start, end in zip(starts, ends, strict=True)])
    total = summing(np.repeat(np.arange(len(trials)), ends - starts), len(trials))
    used, cell = np.unique(made.cell[moves], return_inverse=True)
    used = np.pad(used, (0, width - len(used)), mode="edge")
    cells = every.take(used)._replace(profile=np.arange(width))
    profiles = regression.profiles.iloc[every.profile[used]]
    values = np.empty((len(trials), len(draws.shared)))
    for batch in batches(policy_fn, cells, len(draws.shared)):
        logs = log_policies(policy_fn, cells, regression.link_values(Draw(*(leaf[batch] for leaf in draws)), profiles))
        values[:, batch] = total @ logs[:, made.node[moves], made.action[moves], cell].T
    return values
