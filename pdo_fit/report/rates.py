"""Arrange the predictive checks for display: prior and posterior side by side, at the nodes that matter most."""

import pandas as pd

from pdo_fit.posterior.predictive_checks import MISFIT

PLACE = ["participant", "view", "node", "level"]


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
