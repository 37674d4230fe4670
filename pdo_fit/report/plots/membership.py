"""Who follows which component of a mixture."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

from pdo_fit.posterior.fit_tables import FitTables
from pdo_fit.report.inputs import approximation
from pdo_fit.report.plots import style
from pdo_fit.report.plots.estimates import MOST_NAMED
from pdo_fit.report.plots.style import SERIES, TEXT


def membership(fit: FitTables) -> Figure:
    """Each participant's probability of following each component of a mixture or, over moves, its share of their moves.

    Args:
        fit: A fit of a mixture.

    Returns:
        A matplotlib `Figure`.

    Example:
        >>> agents = {"planner": {"agent": "pdo"}, "careless": {"agent": "habit"}}
        >>> model = pf.Model(pf.tasks.cue_bandit(), mixture={"over": "participant", "agents": agents})
        >>> fit = model.fit("choices.csv", method="map", seed=1, progress=False)  # from the example of `Fit`
        >>> pf.plots.membership(fit).savefig("membership.png")
    """
    table, over = fit.membership(), fit.about["model"]["mixture"]["over"]
    wide = table.pivot(index="participant", columns="agent", values="probability")
    wide = wide.loc[table["participant"].unique(), table["agent"].unique()]
    wide = wide.iloc[np.argsort((wide.to_numpy() @ np.arange(wide.shape[1])).round(3), kind="stable")]
    colours = [SERIES[i % len(SERIES)] for i in range(wide.shape[1])]
    named = len(wide) <= MOST_NAMED
    labels = [style.plain(name, 24) for name in wide.index] if named else []
    figure, (axes,) = style.grid(
        "Which component each participant follows" if over == "participant" else "Which component makes the moves",
        approximation(fit),
        1,
        1,
        max(0.16 * len(wide), 0.4) if named else 3.0,
        left=style.room_for(labels),
        above=0.1,
        below=0.5,
        width=7,
        key=[(style.band(colour), name) for colour, name in zip(colours, wide.columns, strict=True)],
        note=f"Posterior means. Each row is one of the {len(wide):,} participants, sorted by component.",
    )
    edges, ends = np.arange(len(wide) + 1) - 0.5, wide.to_numpy().cumsum(axis=1).T
    for colour, end, width in zip(colours, ends, wide.to_numpy().T, strict=True):
        axes.stairs(end, edges, baseline=end - width, orientation="horizontal", fill=True, color=colour, linewidth=0)
    if named:
        style.segments(axes, (0, 1), (edges, edges), color="white", linewidth=1.2)
    style.name_rows(axes, range(len(labels)), labels)
    axes.set(xlim=(0, 1), ylim=(edges[-1], edges[0]))
    axes.xaxis.set_major_locator(FixedLocator([0, 0.25, 0.5, 0.75, 1]))
    axes.set_xlabel("probability" if over == "participant" else "share of moves", **TEXT)
    return figure
