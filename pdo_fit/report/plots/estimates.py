"""Intervals: of each participant's values, and of the predictors' effects."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from pdo_fit.posterior.fit_tables import FitTables
from pdo_fit.report.inputs import Names, approximation, only
from pdo_fit.report.plots import style
from pdo_fit.report.plots.style import ALARM, FAINT, MUTED, SERIES, TEXT, Style, dot

MOST_NAMED = 60  # more participants than this are drawn in rank order, without names
_MOST_CONTRASTS = 40
_WIDE = 50  # a ratio of largest to smallest that calls for a log scale
_UNITS = {"effort": "effort (nats)"}


def participants(fit: FitTables, parameters: Names = None) -> Figure:
    """Each participant's posterior mean and 95% interval, on the natural scale, for all `parameters` or those named.

    Args:
        fit: A fit.
        parameters: The name or names to draw. By default, all.

    Returns:
        A matplotlib `Figure`.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> pf.plots.participants(fit, "beta").savefig("participants.png")
    """
    logs = {name for name, link in fit.about["links"].items() if link == "log"}
    return _people(fit, "Each participant's parameters", only(fit.participants(), "parameter", parameters), logs)


def derived(fit: FitTables) -> Figure:
    """Each participant's effort and expected utility for one trial.

    Args:
        fit: A fit.

    Returns:
        A matplotlib `Figure`.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> pf.plots.derived(fit).savefig("derived.png")
    """
    return _people(fit, "Effort and expected utility of one trial", _quantities(fit.derived()), set())


def decomposition(fit: FitTables, quantities: Names = None) -> Figure:
    """The terms of each participant's objective, as `fit.decompose()` gives them.

    Args:
        fit: A fit.
        quantities: The term or terms to draw. By default, all.

    Returns:
        A matplotlib `Figure`.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> pf.plots.decomposition(fit, "epistemic_value").savefig("decomposition.png")
    """
    title, table = "The terms of the objective for one trial, in nats", fit.decompose()
    if table.empty:
        return style.nothing(title, approximation(fit), "The objective is not defined for this model.")
    table = _quantities(only(table, "quantity", quantities))
    # Several terms grow in step with β, so a few participants would flatten the rest on a linear scale.
    means = table.groupby("parameter")["mean"]
    return _people(fit, title, table, set(means.max().index[means.max() > _WIDE * means.min()]))


def _quantities(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(parameter=table["quantity"].replace(_UNITS).str.replace("_", " "))


def _people(fit: FitTables, title: str, table: pd.DataFrame, logs: set[str]) -> Figure:
    names = list(table["parameter"].unique())
    cells = [cell for cell in table["cell"].unique() if cell]
    colours = {"": style.INK if cells else SERIES[0]} | {cell: SERIES[i % len(SERIES)] for i, cell in enumerate(cells)}
    order = _ranked(table[table["parameter"] == names[0]], table["participant"])
    named = len(order) <= MOST_NAMED
    labels = [style.plain(name, 24) for name in order] if named else []
    layers = table.groupby("parameter")["cell"].nunique().max()
    lines = math.ceil(len(names) / (6 if named else 4))
    columns = math.ceil(len(names) / lines)

    note = "Posterior means and 95% intervals."
    if len(order) > 1:
        note += f" Sorted by {names[0]}." if named else f" Each panel ranks the {len(order):,} participants afresh."
    if len(cells) > len(SERIES):
        note += f" There are {len(cells)} cells, so colours repeat; the table tells them apart."
    figure, panels = style.grid(
        title,
        approximation(fit),
        len(names),
        columns,
        max(len(order) * min(0.11 + 0.03 * layers, 0.3), 0.4) if named else 2.6,
        left=style.room_for(labels),
        gap=0.3,
        above=0.4,
        key=[(dot(colours[cell]), cell) for cell in cells[: len(SERIES)]],
        note=note,
    )
    for i, (axes, name) in enumerate(zip(panels, names, strict=True)):
        rows = table[table["parameter"] == name]
        _intervals(axes, rows, order if named else _ranked(rows, rows["participant"]), colours, named)
        if logged := name in logs and rows["lower"].min() > 0:
            style.log_x(axes, rows["lower"].min(), rows["upper"].max())
        elif rows["lower"].min() < 0 < rows["upper"].max():
            axes.axvline(0, color=MUTED, linewidth=0.6, linestyle=":", zorder=1)
        shown = [] if i % columns else labels
        style.name_rows(axes, range(len(shown)), shown)
        axes.set_ylim(-0.5 if named else -0.02 * len(order), len(order) - 0.5 if named else 1.02 * len(order))
        style.heading(axes, f"{name}\n(log scale)" if logged else name, 2)
    return figure


def _ranked(rows: pd.DataFrame, everyone: pd.Series) -> pd.Index:
    means = rows.groupby("participant")["mean"].mean().reindex(everyone.unique())
    return means.sort_values(kind="stable").index


def _intervals(axes: Axes, rows: pd.DataFrame, order: pd.Index, colours: dict[str, str], named: bool) -> None:
    if named and len(order) > 2:
        stripes = np.arange(0, len(order), 2)
        corners = [[(0, y - 0.5), (1, y - 0.5), (1, y + 0.5), (0, y + 0.5)] for y in stripes]
        shade = PolyCollection(corners, transform=axes.get_yaxis_transform(), facecolors=FAINT, zorder=0)
        axes.add_collection(shade, autolim=False)
    cells = rows.groupby("cell", sort=False)
    for layer, (cell, part) in enumerate(cells):
        y = order.get_indexer(part["participant"]) + 0.8 * (0.5 - (layer + 0.5) / len(cells))
        look: Style = {"color": colours[str(cell)], "rasterized": not named}
        line = {"linewidth": 1.1} if named else {"linewidth": 0.5, "alpha": 0.3}
        style.segments(axes, (part["lower"], part["upper"]), (y, y), **line, **look)
        axes.plot(part["mean"], y, "o", markersize=3 if named else 1, zorder=3, **look)


def contrasts(fit: FitTables, parameters: Names = None) -> Figure:
    """Each predictor's effect on the typical participant: a ratio for a positive parameter, or else a difference.

    Args:
        fit: A fit.
        parameters: The name or names to draw. By default, all.

    Returns:
        A matplotlib `Figure`.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> pf.plots.contrasts(fit).savefig("contrasts.png")
    """
    title, table = "Effects of the predictors", fit.contrasts()
    if table.empty:
        return style.nothing(title, approximation(fit), "No formula of this model has a predictor.")
    table = only(table, "parameter", parameters)
    note = "Posterior medians and 95% intervals. The dotted line is no effect."
    if len(table) > _MOST_CONTRASTS:
        note += f" The first {_MOST_CONTRASTS} of {len(table)} contrasts are shown."
    table = table.head(_MOST_CONTRASTS)
    if "step" in table:  # a table stored in format 1 has only a rise of 1
        table = table.assign(
            level=table["step"], **{end: table[f"step_{end}"] for end in ("estimate", "lower", "upper")}
        )
    table = table.assign(label=[style.plain(_contrast_label(row), 64, 2) for row in table.itertuples()])
    groups = table.groupby("parameter", sort=False)
    mimicked = table["mimics"] != ""
    figure, panels = style.grid(
        title,
        approximation(fit),
        len(groups),
        1,
        groups.size().max() * (0.32 if table["label"].str.contains("\n").any() else 0.22) + 0.1,
        left=style.room_for(table["label"]),
        below=0.5,
        key=[(dot(ALARM, "D"), "a fixed parameter could mimic this")] if mimicked.any() else [],
        note=note,
    )
    for axes, (name, rows) in zip(panels, groups, strict=True):
        y, ratio = np.arange(len(rows)), rows["kind"].iloc[0] == "ratio"
        for marked, part in rows.assign(y=y).groupby(rows["mimics"] != ""):
            colour, marker = (ALARM, "D") if marked else (SERIES[0], "o")
            style.segments(axes, (part["lower"], part["upper"]), (part["y"], part["y"]), color=colour, linewidth=1.6)
            axes.plot(part["estimate"], part["y"], marker, color=colour, markersize=5)
        axes.plot([float(ratio)] * 2, [-0.6, len(rows) - 0.4], color=MUTED, linewidth=0.8, linestyle=":")
        if ratio and rows["lower"].min() > 0:
            style.log_x(axes, min(rows["lower"].min(), 1), max(rows["upper"].max(), 1))
        style.name_rows(axes, y, list(rows["label"]))
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.set_xlabel("ratio" if ratio else "difference", **TEXT)
        style.heading(axes, str(name))
    return figure


def _contrast_label(row: Any) -> str:
    change = f"{row.level} against {row.reference}" if row.reference else f"{row.level.removeprefix('+')} higher"
    return f"{row.predictor}: {change}, where {row.given}" if row.given else f"{row.predictor}: {change}"
