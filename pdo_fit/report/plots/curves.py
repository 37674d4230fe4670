"""Learning curves: choice rates over the course of the experiment, against the model's bands."""

from matplotlib.figure import Figure

from pdo_fit.report.inputs import Fitted, only
from pdo_fit.report.plots import style
from pdo_fit.report.plots.style import SERIES, TEXT, dot

_MOST_NODES = 9


def learning_curves(fit: Fitted, participant: str | None = None) -> Figure:
    """Each action's rate at the busiest decision nodes, for the group or a participant."""
    rates = fit.checks().query("source == 'posterior' and view == 'time'")
    if participant is None or len(fit.data.participants) == 1:
        rates = rates[rates["participant"] == ""]
    else:
        rates = only(rates[rates["participant"] != ""], "participant", str(participant))
    edges = rates["level"].str.extract(r"(\d+)–(\d+)").astype(float)
    rates = rates.assign(time=edges.mean(axis=1)).sort_values("time", kind="stable")
    traffic = rates.groupby("node", sort=False)["n"].sum()
    nodes = traffic.index[traffic.rank(ascending=False, method="first") <= _MOST_NODES]
    actions = rates.groupby("action", sort=False)["n"].sum().nlargest(len(SERIES)).index
    columns = min(len(nodes), 3)
    figure, panels = style.grid(
        "Learning curves" + (f" of {participant}" if participant else ""),
        fit._result.approximate,
        len(nodes),
        columns,
        1.7,
        above=0.4,
        below=0.5,
        gap=0.5,
        width=max(3.3 * columns, 5.0),
        key=[(dot(colour), action) for action, colour in zip(actions, SERIES, strict=False)],
        note="Dots are observed rates. Bands hold 95% of the rates that the posterior predicts, each choice given the "
        "trials before it."
        + f" These are the {len(nodes)} busiest of {len(traffic)} nodes."
        * (len(nodes) < len(traffic)),
    )
    for axes, node in zip(panels, nodes, strict=True):
        for action, colour in zip(actions, SERIES, strict=False):
            line = rates[(rates["node"] == node) & (rates["action"] == action)]
            axes.fill_between(line["time"], line["lower"], line["upper"], color=colour, alpha=0.25, linewidth=0)
            axes.plot(line["time"], line["observed"], "o-", color=colour, markersize=3, linewidth=0.8)
        axes.set(xlim=(0, 100), ylim=(-0.03, 1.03))
        axes.set_xlabel("% of each participant's trials", **TEXT)
        style.heading(axes, node, 2)
    return figure
