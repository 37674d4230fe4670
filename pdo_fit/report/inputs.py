"""What plots and pages take from a fit: its population's draws, and its predictive checks arranged for display."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.errors import require_known
from pdo_fit.posterior.fit_tables import FitTables, review_of
from pdo_fit.posterior.predictive_checks import MISFIT

Names = str | Sequence[str] | None
PLACE = ["participant", "view", "node", "level"]


def approximation(fit: FitTables) -> str | None:
    """The method's name, if the fit is only approximate."""
    return review_of(fit).result.approximate


def only(table: pd.DataFrame, column: str, names: Names, kind: str | None = None) -> pd.DataFrame:
    """The rows whose `column` is one of `names`, or all of them if none is given."""
    wanted = [names] if isinstance(names, str) else [str(name) for name in (() if names is None else names)]
    require_known(wanted, table[column].unique(), kind or column)
    return table[table[column].isin(wanted)] if wanted else table


def unknowns(fit: FitTables, parameters: Names = None) -> pd.DataFrame:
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
    over = f"of {term} over {row.grouping}" if term else f"over {row.grouping}"
    if row.kind == "correlation":
        return f"{row.parameter}\ncorrelation {over}"
    if row.kind == "sd":
        return f"{name}\nsd {over}"
    return f"{name}\n{'median of participants' if row.kind == 'median' else row.term}"


def draws(fit: FitTables, group: str = "population") -> np.ndarray:
    """`[chain, draw, row of the population table]`, of the posterior or of the `prior_population`."""
    return review_of(fit).result.groups[group]["values"].to_numpy()


def divergent(fit: FitTables) -> np.ndarray:
    """`[chain, draw]`: whether each transition diverged. An approximation has none."""
    stats = review_of(fit).result.groups.get("sample_stats")
    return np.zeros(draws(fit).shape[:2], bool) if stats is None else stats["diverging"].to_numpy().astype(bool)


def side_by_side(checks: pd.DataFrame) -> pd.DataFrame:
    """The posterior rows of `checks`, with `prior_lower`, `prior_upper`, and whether the rate is `outside` its band."""
    prior, posterior = (checks[checks["source"] == source] for source in ("prior", "posterior"))
    # Both sources list the same rates in the same order.
    return posterior.assign(
        prior_lower=prior["lower"].to_numpy(),
        prior_upper=prior["upper"].to_numpy(),
        outside=~posterior["observed"].between(posterior["lower"], posterior["upper"]),
    ).reset_index(drop=True)


def busiest(rates: pd.DataFrame, most: int) -> pd.DataFrame:
    """For each participant and view, the nodes with the most decisions that fit in `most` lines, and at least one.

    A line is one level of one node. The lines of a node come together, and `line` numbers them.
    """
    lines = rates.assign(
        at=rates.groupby(PLACE[:3], sort=False).ngroup(), line=rates.groupby(PLACE, sort=False).ngroup()
    )
    nodes = lines.drop_duplicates("line").groupby("at")
    sizes = nodes[PLACE[:2]].first().assign(n=nodes["n"].sum(), lines=nodes.size())
    ranked = sizes.sort_values("n", ascending=False, kind="stable").groupby(PLACE[:2])
    fits = (ranked["lines"].cumsum() <= most) | (ranked.cumcount() == 0)
    kept = lines[lines["at"].isin(fits.index[fits])].sort_values(["at", "line"], kind="stable")
    return kept.assign(line=pd.factorize(kept["line"])[0]).drop(columns="at")


def p_text(p: float) -> str:
    """A predictive p-value. None of the replicates being as far out as the data is not a p of zero."""
    return f"= {p:.3f}" if p else f"< {MISFIT}"
