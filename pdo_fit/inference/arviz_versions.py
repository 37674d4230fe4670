"""What differs between ArviZ 0.x (`InferenceData`) and 1.x (`DataTree`)."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    import arviz as az


def inference_data(groups: Mapping[str, xr.Dataset], attrs: Mapping[str, Any]) -> Any:
    """The installed ArviZ's own container."""
    if az.__version__.startswith("0."):
        return az.InferenceData(attrs=dict(attrs), **groups)
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def ess_and_r_hat(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bulk effective sample size and rank-normalised split R-hat of each quantity in `[chain, draw, quantity]`."""
    # ArviZ wants two chains for R-hat, so a single one is compared with itself in halves.
    compared = draws if len(draws) > 1 else draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, draws.shape[2])
    dims = ("chain", "draw", "quantity")
    with np.errstate(all="ignore"):
        ess, r_hat = az.ess(xr.Dataset({"x": (dims, draws)})), az.rhat(xr.Dataset({"x": (dims, compared)}))
    return ess["x"].to_numpy(), r_hat["x"].to_numpy()
