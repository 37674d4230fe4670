"""The page of a comparison: the standings, and each model's own verdict."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import pandas as pd

from pdo_fit.comparison.compare import Comparison
from pdo_fit.comparison.standings import SMALL
from pdo_fit.errors import listed
from pdo_fit.posterior.fit_tables import FitTables
from pdo_fit.report import html, plots, tables
from pdo_fit.report.methods import study_size
from pdo_fit.report.plots import style
from pdo_fit.report.verdict import Status, Verdict, verdict


def render(comparison: Comparison, fits: Mapping[str, FitTables], reports: Mapping[str, str]) -> str:
    """`reports` holds the path from this page to each fit's own report."""
    first, verdicts = next(iter(fits.values())), {name: verdict(fit) for name, fit in fits.items()}
    status, headline = _headline(comparison, verdicts)
    with html.house_style():
        standings = html.image(plots.comparison(comparison))
    models: list[dict[str, Any]] = [
        {"name": name, "verdict": verdicts[name], "typical": tables.typical(fits[name]), "report": quote(reports[name])}
        for name in comparison.table["model"].unique()
    ]
    return html.fill(
        "comparison.html",
        title=f"Comparison of {len(fits)} models of {first.about['task']['name']}",
        size=study_size(first),
        approximate=style.approximate_in(comparison.table),
        status=status,
        headline=headline,
        comparison=comparison,
        small=f"{SMALL:g}",
        standings=standings,
        scores=[_scores(str(by), rows) for by, rows in comparison.table.groupby("by", sort=False)],
        models=models,
    )


def _headline(comparison: Comparison, verdicts: Mapping[str, Verdict]) -> tuple[Status, str]:
    """A model is named only if it wins however the data are left out. To beat its rivals is not to fit the data."""
    if not comparison.trustworthy:
        return "bad", "There is no verdict."
    table = comparison.table
    wins = table[table["standing"] == "best"]
    if wins.empty:
        return "care", "No model is clearly best."
    if len(wins) < table["by"].nunique() or wins["model"].nunique() > 1:
        leads = listed(f"{row.model} is best for a left-out {row.by}" for row in wins.itertuples())
        return "care", f"The result is mixed: {leads}."
    best = wins["model"].iloc[0]
    if verdicts[best].status == "bad":
        return "care", f"{best} predicts best, but fails its own checks."
    doubted = any(finding.level == "warning" for finding in comparison.findings)
    return "care" if doubted else verdicts[best].status, f"{best} predicts best."


def _scores(by: str, rows: pd.DataFrame) -> tables.Table:
    def with_error(score: str, error: str) -> list[str]:
        return [f"{a:,.1f} ± {b:,.1f}".replace("-", "−") for a, b in zip(rows[score], rows[error], strict=True)]

    numbers = {
        "difference": with_error("elpd_diff", "se_diff"),
        "elpd": with_error("elpd", "se"),
        "unreliable scores": [f"{count:,}" for count in rows["bad_k"]],
    }
    return tables.arranged(f"Predicting a left-out {by}, with standard errors", rows[["model", "standing"]], numbers)
