"""What is recorded of each sample when it is stored, and worked out again by the tests."""

import io
from typing import Any

import numpy as np
import pandas as pd

import pdo_fit as pf

DRAWS = 2  # of each chain, at which every trial's log-likelihood is recorded
TABLES = ("population", "participants", "contrasts", "derived", "decompose", "misfit")


def as_text(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def as_table(text: str) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(text))


def of_tables(fit: pf.Fit) -> dict[str, Any]:
    """What a fit's file holds."""
    return {name: as_text(getattr(fit, name)()) for name in TABLES}


def of_model(fit: pf.Fit) -> dict[str, Any]:
    """What needs the model to be made again from the file."""
    fit.add_log_likelihood(DRAWS)
    (by_trial,) = fit.idata["log_likelihood"].data_vars.values()
    simulated = fit.simulate(seed=1)
    return {
        "log_likelihood": np.ravel(by_trial).round(10).tolist(),
        "simulated_truth": as_text(simulated.truth),
        "simulated_columns": list(simulated.choices),
        "simulated_trials": len(simulated.choices),
    }


def of_comparison(fit: pf.Fit) -> str:
    """A fit's scores on left-out trials and participants. Its rival is itself, since only its own scores matter."""
    table = pf.compare({"one": fit, "other": fit}).table
    return as_text(table.loc[table["model"] == "one", ["by", "elpd"]])


def of_study(result: Any) -> dict[str, str]:
    names = [name for name in ("table", "estimates", "ranks") if hasattr(result, name)]
    return {name: as_text(getattr(result, name)) for name in names}
