"""The fit's tables, rounded and arranged for the eye."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.data import summary
from pdo_fit.errors import listed
from pdo_fit.posterior.diagnostics import ESS, R_HAT
from pdo_fit.posterior.fit_tables import FitTables
from pdo_fit.report.inputs import approximation, unknowns


class Table(NamedTuple):
    """Text cells. The columns after the first `labels` hold numbers, and the rows in `flagged` need attention."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int
    flagged: frozenset[int] = frozenset()


def number(value: float) -> str:
    """Three significant digits, with no exponent in the range that parameters usually take."""
    if not np.isfinite(value):
        return "–"
    text = f"{value:,.0f}" if 99.95 <= abs(value) < 1e7 else f"{value + 0.0:#.3g}"
    return "−" + text[1:] if value < 0 else text


def _intervals(rows: pd.DataFrame) -> list[str]:
    return [f"{number(low)} to {number(high)}" for low, high in zip(rows["lower"], rows["upper"], strict=True)]


def arranged(caption: str, labels: pd.DataFrame, numbers: dict[str, list[str]]) -> Table:
    """Columns of labels that say nothing are dropped."""
    labels = labels.loc[:, (labels != "").any()]
    rows = [[*named, *values] for named, *values in zip(labels.to_numpy().tolist(), *numbers.values(), strict=True)]
    return Table(caption, [*labels, *numbers], rows, labels.shape[1])


def typical(fit: FitTables) -> Table:
    rows = fit.population().query("kind == 'median'")
    caption = "The typical participant, on the natural scale"
    if fit.about["factor_levels"] or fit.about["centring"]:
        caption += ", with factors at their reference levels (unless named) and scores at their centres"
    labels = rows[["parameter", "term"]].replace({"term": {"Intercept": ""}})
    return arranged(caption, labels, {"mean": list(map(number, rows["mean"])), "95% interval": _intervals(rows)})


def population(fit: FitTables) -> Table:
    rows = unknowns(fit)
    numbers = {name: list(map(number, rows[name])) for name in ("mean", "sd")} | {"95% interval": _intervals(rows)}
    caption, doubtful = "Coefficients, standard deviations and correlations, on the link scale", []
    if not approximation(fit):
        numbers["ESS"] = [f"{each:,.0f}" for each in rows["ess_bulk"]]
        numbers["R\N{NON-BREAKING HYPHEN}hat"] = [f"{each:.3f}" for each in rows["r_hat"]]
        doubtful = np.flatnonzero(~((rows["r_hat"] <= R_HAT[0]) & (rows["ess_bulk"] >= ESS[0]))).tolist()
        if doubtful:
            caption += f". Shaded rows have an R-hat above {R_HAT[0]} or an ESS below {ESS[0]}"
    table = arranged(caption, rows[["parameter", "kind", "grouping", "term", "scale"]], numbers)
    return table._replace(flagged=frozenset(doubtful))


def by_participant(rows: pd.DataFrame, column: str) -> Table:
    """One row a participant, and a column for each value of `column` in each within-participant cell."""
    cells = [f"{number(mean)} ({interval})" for mean, interval in zip(rows["mean"], _intervals(rows), strict=True)]
    cells = ["not used" if np.isnan(mean) else cell for mean, cell in zip(rows["mean"], cells, strict=True)]
    caption = "Posterior means, with 95% intervals"
    if "lower_bound_only" in rows and rows["lower_bound_only"].any():
        cells = [f"{cell} †" if marked else cell for cell, marked in zip(cells, rows["lower_bound_only"], strict=True)]
        caption += ". † Their own choices give only a lower bound: the mean and the upper end are the population's"
    heads = rows[column].where(rows["cell"] == "", rows[column] + " (" + rows["cell"] + ")")
    wide = rows.assign(head=heads, text=cells).drop_duplicates(["participant", "head"])
    people = rows["participant"].unique()
    wide = wide.pivot(index="participant", columns="head", values="text").reindex(index=people).fillna("")
    numbers = {head: list(wide[head]) for head in heads.unique()}
    return arranged(caption, pd.DataFrame({"participant": people}), numbers)


def as_read(fit: FitTables) -> Table:
    """The table of `pdo-fit check`."""
    people = summary.by_participant(fit.data)
    counts = {name: [f"{count:,}" for count in column] for name, column in people.select_dtypes("number").items()}
    caption = "Sessions in the order that was fitted, and the trials with a missed response"
    return arranged(caption, people.drop(columns=list(counts)), counts)


def left_out(fit: FitTables) -> Table:
    reasons = fit.data.left_out.groupby("reason", sort=False)
    labels = pd.DataFrame(
        [(reason, listed(_whose(rows), 60)) for reason, rows in reasons], columns=["reason", "whose (how many)"]
    )
    return arranged("", labels, {"total": [f"{total:,}" if total else "" for total in reasons["trials"].sum()]})


def _whose(rows: pd.DataFrame) -> list[str]:
    ranked = rows.sort_values("trials", ascending=False, kind="stable")
    return [f"{row.participant} ({row.trials:,})" if row.trials else row.participant for row in ranked.itertuples()]
