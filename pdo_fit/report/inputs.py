"""What plots and the page need of a fit, and the draws behind its population table."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from pdo_fit.data.choices import Choices
from pdo_fit.errors import Finding, require_known
from pdo_fit.posterior.result import Result

Names = str | Sequence[str] | None


class Fitted(Protocol):
    """The part of `Fit` that is read here. None of it needs the task once a fit has been saved."""

    @property
    def _result(self) -> Result: ...
    @property
    def findings(self) -> list[Finding]: ...
    @property
    def trustworthy(self) -> bool: ...
    @property
    def data(self) -> Choices: ...
    @property
    def about(self) -> dict[str, Any]: ...
    def population(self) -> pd.DataFrame: ...
    def participants(self) -> pd.DataFrame: ...
    def contrasts(self) -> pd.DataFrame: ...
    def derived(self) -> pd.DataFrame: ...
    def decompose(self) -> pd.DataFrame: ...
    def checks(self) -> pd.DataFrame: ...
    def misfit(self) -> pd.DataFrame: ...


def only(table: pd.DataFrame, column: str, names: Names, kind: str | None = None) -> pd.DataFrame:
    """The rows whose `column` is one of `names`, or all of them if none is given."""
    wanted = [names] if isinstance(names, str) else [str(name) for name in (() if names is None else names)]
    require_known(wanted, table[column].unique(), kind or column)
    return table[table[column].isin(wanted)] if wanted else table


def unknowns(fit: Fitted, parameters: Names = None) -> pd.DataFrame:
    """The population table's rows with a `label`, less the medians that only restate a coefficient.

    The index is each row's place in `draws`. A correlation belongs to both of its parameters.
    """
    rows = fit.population()
    with_coefficients = rows.loc[rows["kind"] == "coefficient", "parameter"]
    rows = rows[(rows["kind"] != "median") | ~rows["parameter"].isin(with_coefficients)]
    owners = rows["parameter"].str.split(", ").explode().to_frame()
    rows = rows.loc[only(owners, "parameter", parameters).index.unique()]
    return rows.assign(label=[_label(row) for row in rows.itertuples()])


def _label(row: Any) -> str:
    name = row.parameter if row.scale in ("identity", "natural") else f"{row.scale} {row.parameter}"
    term = "" if row.term in ("Intercept", "Intercept, Intercept") else row.term
    if row.kind == "correlation":
        return f"{row.parameter}\ncorrelation" + f" of {term}" * bool(term) + f" over {row.grouping}"
    if row.kind == "sd":
        return f"{name}\nsd" + f" of {term}" * bool(term) + f" over {row.grouping}"
    return f"{name}\n{'median of participants' if row.kind == 'median' else row.term}"


def draws(fit: Fitted, group: str = "population") -> np.ndarray:
    """`[chain, draw, row of the population table]`, of the posterior or of the `prior_population`."""
    return fit._result.groups[group]["values"].to_numpy()


def divergent(fit: Fitted) -> np.ndarray:
    """`[chain, draw]`: whether each transition diverged. An approximation has none."""
    stats = fit._result.groups.get("sample_stats")
    return np.zeros(draws(fit).shape[:2], bool) if stats is None else stats["diverging"].to_numpy().astype(bool)
