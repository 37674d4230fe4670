"""The page of a recovery study."""

from collections.abc import Callable

from matplotlib.figure import Figure

from pdo_fit.report import html, plots, tables
from pdo_fit.report.methods import counted
from pdo_fit.report.plots import style
from pdo_fit.report.plots.studies import at_size
from pdo_fit.studies.parameter_recovery import CELL, Scored

_WELL = 0.7  # the correlation of true and recovered values from which a parameter is called recovered


def render(recovery: Scored) -> str:
    table = recovery.table
    largest, size = at_size(table, None, None)
    poor = largest.loc[~(largest["correlation"] >= _WELL), "parameter"].tolist()
    approximate = style.approximate_in(table)
    if any(finding.level == "untrusted" for finding in recovery.findings):
        status, headline = "bad", "Do not trust these scores."
    elif poor or approximate:
        status, headline = "care", "Some parameters are not recovered well." if poor else "This is a quick look."
    else:
        status, headline = "good", "Every parameter is recovered."
    counts = table.drop_duplicates(CELL)[["replicates", "untrusted", "failed"]].sum()
    labels = table[["parameter", "scale", *CELL]].astype(str)
    numbers = {name: list(map(tables.number, table[name])) for name in ("correlation", "bias", "rmse", "coverage")}
    numbers |= {name: list(map(str, table[name])) for name in counts.index}
    drawn: list[Callable[[Scored], Figure]] = [plots.recovery, plots.cross_correlations, plots.coverage]
    if len(largest) < len(table):
        drawn.append(plots.recovery_by_size)
    with html.house_style():
        images = [html.image(plot(recovery)) for plot in drawn]
    return html.fill(
        "recovery.html",
        status=status,
        headline=headline,
        size=size,
        well=_WELL,
        poor=poor,
        replicates=counted(counts["replicates"], "replicate"),
        counts=counts,
        findings=recovery.findings,
        approximate=approximate,
        scores=tables.arranged("Scores over all replicates, on the link scale", labels, numbers),
        images=images,
    )
