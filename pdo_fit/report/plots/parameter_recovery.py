"""True against recovered values."""

import numpy as np
from matplotlib.figure import Figure

from pdo_fit.report.plots import style as canvas
from pdo_fit.report.plots.studies import at_size
from pdo_fit.report.plots.style import ALARM, MUTED, SERIES, TEXT, Style, dot
from pdo_fit.studies.parameter_recovery import CELL, Scored

_MANY = 300


def recovery(recovery: Scored, participants: int | None = None, trials: int | None = None) -> Figure:
    """Each estimate and 95% interval against the truth, at one size of study: by default the largest."""
    estimates, size = at_size(recovery.estimates, participants, trials)
    scores, _ = at_size(recovery.table, *estimates[CELL].iloc[0])
    columns = min(len(scores), 3)
    untrusted, replicates = scores[["untrusted", "replicates"]].iloc[0]
    figure, panels = canvas.grid(
        f"Parameter recovery, {size}",
        canvas.approximate_in(scores),
        len(scores),
        columns,
        2.6,
        left=0.6,
        gap=0.75,
        above=0.6,
        below=0.5,
        width=max(3.35 * columns, 5.5),
        key=[(dot(SERIES[0]), "95% interval holds the truth"), (dot(ALARM, "D"), "misses it")],
        note=f"{untrusted} of {replicates} fits are not to be trusted." if untrusted else "",
    )
    for axes, score in zip(panels, scores.itertuples(), strict=True):
        rows = estimates[estimates["parameter"] == score.parameter]
        covered, many = rows["true"].between(rows["lower"], rows["upper"]), len(rows) > _MANY
        for part, colour, marker in ((rows[covered], SERIES[0], "o"), (rows[~covered], ALARM, "D")):
            style: Style = {"color": colour, "rasterized": many}
            ends = (part["true"], part["true"]), (part["lower"], part["upper"])
            canvas.segments(axes, *ends, linewidth=0.7, alpha=0.12 if many else 0.35, **style)
            axes.plot(part["true"], part["mean"], marker, markersize=1.5 if many else 3.2, zorder=3, **style)
        limits = min(axes.get_xlim() + axes.get_ylim()), max(axes.get_xlim() + axes.get_ylim())
        axes.plot(limits, limits, color=MUTED, linewidth=0.8, linestyle="--")
        axes.set(xlim=limits, ylim=limits)
        name = canvas.plain(score.parameter if score.scale == "identity" else f"{score.scale} {score.parameter}", 36)
        correlation = "" if np.isnan(score.correlation) else f"r = {score.correlation:.2f}, "
        scored = f"{correlation}coverage {score.coverage:.0%}\nbias {score.bias:.2g}, RMSE {score.rmse:.2g}"
        axes.set_title(f"{name}\n{scored}", y=1, **TEXT)
        axes.set_xlabel("true", **TEXT)
        axes.set_ylabel("recovered", **TEXT)
    return figure
