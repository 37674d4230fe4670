"""The page of a comparison: the standings, the task's usual picture, and each model's own verdict."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pdo_fit.comparison.compare import Comparison
from pdo_fit.comparison.standings import SMALL
from pdo_fit.errors import listed
from pdo_fit.pomdp.guide import guide_of
from pdo_fit.posterior.behaviour import REPLICATES, can_be_replayed, predicted
from pdo_fit.posterior.fit_tables import FitTables, review_of
from pdo_fit.report import html, plots, tables
from pdo_fit.report.inputs import approximation
from pdo_fit.report.methods import study_size
from pdo_fit.report.plots import style
from pdo_fit.report.plots.behaviour import behaviour
from pdo_fit.report.verdict import Status, Verdict, verdict


def usual_picture(fits: Mapping[str, FitTables], seed: int) -> Figure | None:
    """The data beside each model's simulations. None if the task has no picture, or the data lack what it needs."""
    models = {name: review_of(fit).conditioned for name, fit in fits.items()}
    first, *rest = models.values()
    guide = guide_of(first.spec.bound.task)
    if not guide or not guide.picture or any(guide_of(each.spec.bound.task) is not guide for each in rest):
        return None
    if (observed := guide.picture.table(first.data.table)).empty:
        return None
    panels = {"the data": observed.assign(margin=2 * observed["se"])}
    for name, conditioned in models.items():
        rng = np.random.default_rng(seed)
        table = predicted(conditioned, review_of(fits[name]).result.draws, guide.picture, rng)
        panels[f"{name}, simulated"] = table.assign(margin=2 * table["sd"])
    note = f"Means over participants, ± 2 standard errors of the data, or 2 sd of {REPLICATES} simulated studies. "
    if all(map(can_be_replayed, models.values())):
        note += "Each model played the whole experiment by itself."
    else:
        note += "The data do not say what other choices would have brought, so each choice was made again after the "
        note += "participant's real trials before it, which is an easier test than playing alone."
    approximate = listed(dict.fromkeys(filter(None, map(approximation, fits.values()))))
    return behaviour(guide.picture, panels, observed, note, approximate)


def render(
    comparison: Comparison, fits: Mapping[str, FitTables], reports: Mapping[str, str], picture: Figure | None
) -> str:
    """`reports` holds the path from this page to each fit's own report."""
    first, verdicts = next(iter(fits.values())), {name: verdict(fit) for name, fit in fits.items()}
    status, headline = _headline(comparison, verdicts)
    with html.house_style():
        standings = html.image(plots.comparison(comparison))
        usual = html.image(picture) if picture else None
        rates = {} if picture else {name: html.image(plots.predicted(fit)) for name, fit in fits.items()}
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
        usual=usual,
        rates=rates,
    )


def _headline(comparison: Comparison, verdicts: Mapping[str, Verdict]) -> tuple[Status, str]:
    """To beat its rivals is not to fit the data."""
    if not comparison.trustworthy:
        return "bad", "There is no verdict."
    table = comparison.table
    wins = table[table["standing"] == "best"]
    if wins.empty:
        return "care", "No model is clearly best."
    if wins["model"].nunique() > 1:
        return "care", "Which model is best depends on what is left out."
    best = wins["model"].iloc[0]
    if len(wins) < table["by"].nunique():
        return "care", f"{best} leads, but is clearly best only for a left-out {wins['by'].iloc[0]}."
    if verdicts[best].status == "bad":
        return "care", f"{best} predicts best, but fails its own checks."
    doubted = any(finding.level == "warning" for finding in comparison.findings)
    return "care" if doubted else verdicts[best].status, f"{best} predicts best."


def _scores(by: str, rows: pd.DataFrame) -> tables.Table:
    def with_error(score: str, error: str) -> list[str]:
        return [f"{a:z,.1f} ± {b:,.1f}".replace("-", "−") for a, b in zip(rows[score], rows[error], strict=True)]

    numbers = {
        "difference": with_error("elpd_diff", "se_diff"),
        "elpd": with_error("elpd", "se"),
        "unreliable scores": [f"{count:,}" for count in rows["bad_k"]],
    }
    return tables.arranged(f"Predicting a left-out {by}, with standard errors", rows[["model", "standing"]], numbers)
