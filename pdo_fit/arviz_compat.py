"""What differs between ArviZ 0.x (`InferenceData`) and 1.x (`DataTree`)."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    import arviz as az

_DIMS = ("chain", "draw", "quantity")
_EQUAL = 1e-6  # log-weights that differ by less leave only rounding for a tail


def inference_data(groups: Mapping[str, Any], attrs: Mapping[str, Any]) -> Any:
    """The installed ArviZ's own container."""
    if az.__version__.startswith("0."):
        return az.InferenceData(attrs=dict(attrs), **groups)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def bulk_ess(draws: np.ndarray) -> np.ndarray:
    """Of each quantity in `[chain, draw, quantity]`."""
    with np.errstate(all="ignore"):
        return az.ess(xr.Dataset({"x": (_DIMS, draws)}))["x"].to_numpy()


def ess_and_r_hat(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bulk effective sample size and rank-normalised split R-hat of each quantity in `[chain, draw, quantity]`."""
    # ArviZ wants two chains for R-hat, so a single one is compared with itself in halves.
    compared = draws if len(draws) > 1 else draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    with np.errstate(all="ignore"):
        return bulk_ess(draws), az.rhat(xr.Dataset({"x": (_DIMS, compared)}))["x"].to_numpy()


def pareto_smooth(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ArviZ's PSIS of each row of `[row, draw]`: the normalised log-weights, and Pareto's k.

    Equal weights need no smoothing, and get k = 0. Where no tail can be fitted, the weights stay raw and k is infinite.
    """
    smoothed, k = np.array(log_weights, float), np.full(len(log_weights), np.inf)
    with np.errstate(all="ignore"):
        for i, row in enumerate(log_weights):
            if np.ptp(row) < _EQUAL:
                k[i] = 0.0
            elif np.isfinite(row).all():
                with suppress(ValueError):  # too few draws, or a tail of equal values
                    weights, shape = _psis(row)
                    if np.isfinite(weights).all() and np.isfinite(shape):
                        smoothed[i], k[i] = weights, shape
        return smoothed - logsumexp(smoothed, axis=1, keepdims=True), k


def _psis(log_weights: np.ndarray) -> tuple[np.ndarray, Any]:
    if az.__version__.startswith("0."):
        return az.psislw(log_weights)
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_weights)  # it takes a log-likelihood, and negates it
