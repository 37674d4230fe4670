"""Plots of a comparison between fits, and of model recovery."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdo_fit.comparison.compare import Comparison
from pdo_fit.comparison.standings import SMALL
from pdo_fit.report.plots import style
from pdo_fit.report.plots.style import ALARM, FAINT, INK, MUTED, PRIOR, SERIES, TEXT, band, dot
from pdo_fit.studies.model_recovery import NO_WINNER, ModelRecovery

_MARKS = {"best": (SERIES[2], "*"), "tied": (SERIES[0], "o"), "worse": (MUTED, "s"), "undecided": (ALARM, "X")}


def comparison(comparison: Comparison) -> Figure:
    """Each model's distance from the highest score, with two standard errors, and its chance of being the commonest.

    Args:
        comparison: What `compare` returns.

    Returns:
        A matplotlib `Figure`.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> habit = pf.Model(pf.tasks.cue_bandit(), "habit").fit(fit.data, method="map", seed=1, progress=False)
        >>> comparison = pf.compare([fit, habit])
        >>> pf.plots.comparison(comparison).savefig("comparison.png")
    """
    table, selection = comparison.table, comparison.selection
    ways, models = list(table["by"].unique()), list(table["model"].unique())
    labels, count = [style.plain(name, 30) for name in models], len(ways) + (not selection.empty)
    figure, panels = style.grid(
        "Model comparison",
        style.approximate_in(table),
        count,
        count,
        0.3 * len(models) + 0.2,
        left=style.room_for(labels),
        below=0.55,
        key=[(dot(*mark), name) for name, mark in _MARKS.items() if name in set(table["standing"])]
        + [(band(FAINT), f"within {SMALL:g} nats")],
        note=comparison.verdict,
    )
    for axes, by in zip(panels, ways, strict=False):
        axes.axvspan(-SMALL, SMALL, color=FAINT, linewidth=0)
        for row in table[table["by"] == by].itertuples():
            (colour, marker), place = _MARKS[row.standing], models.index(row.model)
            axes.plot(row.elpd_diff + row.se_diff * np.array([-2, 2]), [place, place], color=colour, linewidth=1.2)
            axes.plot(row.elpd_diff, place, marker, color=colour, markersize=5.5)
        # A null model lies hundreds of nats behind, and would squeeze all the others into one point.
        axes.set_xscale("symlog", linthresh=10, linscale=1.5)
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
        low, high = axes.dataLim.intervalx
        axes.set_xlim(min(1.3 * low, -11), max(1.3 * high, 6))
        style.heading(axes, f"Left-out {by}s")
        axes.set_xlabel("elpd difference ± 2 se (log past 10)", **TEXT)
    if not selection.empty:
        _exceedance(panels[-1], selection.set_index("model").loc[models])
    for i, axes in enumerate(panels):
        style.name_rows(axes, range(len(models)), [""] * len(models) if i else labels)
        axes.set_ylim(len(models) - 0.5, -0.5)
    return figure


def _exceedance(axes: Axes, selection: pd.DataFrame) -> None:
    reliable = selection["reliable"].all()
    axes.barh(range(len(selection)), selection["protected_exceedance"], 0.55, color=SERIES[0] if reliable else PRIOR)
    axes.axvline(1 / len(selection), color=MUTED, linewidth=0.8, linestyle="--")
    axes.set_xlim(0, 1)
    style.heading(axes, "The commonest model" + ("" if reliable else " (unreliable)"))
    axes.set_xlabel("protected exceedance probability", **TEXT)


def confusion(recovery: ModelRecovery) -> Figure:
    """For each model that made the data, the share of studies that each model won, or that had no winner.

    Args:
        recovery: What `recover_models` returns.

    Returns:
        A matplotlib `Figure`.

    Example:
        >>> models = [pf.Model(pf.tasks.cue_bandit(), agent) for agent in ("pdo", "habit")]
        >>> design = pd.DataFrame({"cue_cost": [0, 2], "repeats": 20})
        >>> recovery = pf.recover_models(models, design, 4, method="map", seed=1, progress=False)
        >>> pf.plots.confusion(recovery).savefig("confusion.png")
    """
    shares, table = recovery.confusion, recovery.table
    rows, columns = ([style.plain(name, 20) for name in names] for names in (shares.index, shares.columns))
    left, studies = style.room_for(rows) + 0.25, table["replicate"].nunique()
    figure, (axes,) = style.grid(
        "Model recovery",
        style.approximate_in(table),
        1,
        1,
        0.5 * len(rows),
        left=left,
        above=0.1,
        below=0.6,
        width=max(left + 0.4 + max(style.room_for(columns), 0.7) * len(columns), 4.5),
        note=f"{studies} simulated stud{'y' if studies == 1 else 'ies'} a row. To win, a model must beat every other.",
    )
    for (i, j), share in np.ndenumerate(shares.to_numpy()):
        name = shares.columns[j]
        colour = MUTED if name in NO_WINNER else SERIES[0] if name == shares.index[i] else ALARM
        fill = {"color": colour, "alpha": 0.15 + 0.85 * share} if share else {"color": FAINT}
        axes.fill_between([j - 0.48, j + 0.48], i - 0.46, i + 0.46, linewidth=0, **fill)
        axes.text(j, i, f"{share:.0%}", color="white" if share > 0.7 else INK, ha="center", va="center", **TEXT)
    style.name_rows(axes, range(len(rows)), rows)
    axes.set_xticks(range(len(columns)), columns, **TEXT)
    axes.tick_params(axis="x", length=0)
    axes.spines["bottom"].set_visible(False)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlabel("winner", labelpad=8, color=MUTED, **TEXT)
    axes.set_ylabel("simulated from", color=MUTED, **TEXT)
    return figure
