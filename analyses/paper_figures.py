"""Redraw Figures 3 and 4 of the Path Divergence Objective paper, and write their points.

    python analyses/paper_figures.py --out figures

Every agent makes two moves in the cued T-maze, with uniform habits, a reward of 1 and a punishment of 4. The paper's
code counts in bits, so its β is ours divided by ln 2, and its divergence is our effort divided by ln 2.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

import pdo_fit as pf

BIT = math.log(2)
FIGURE_BETAS = [0, 1, 2, 4, 8, 16, 32, 64]
CUE_COSTS = np.arange(-4, 36) / 20
# Free-energy agents weigh a nat of information as they weigh a unit of reward, and all but maximise the sum.
DECISIVE = {"beta": 1e6, "curiosity": 1e6}
LINES = {f"PDO, β = {beta}": ("pdo", {"beta": beta * BIT}) for beta in FIGURE_BETAS} | {
    "Expected value": ("expected_value", {"beta": math.inf}),
    "EFE": ("efe", DECISIVE),
    "Sophisticated EFE": ("sophisticated", DECISIVE),
}
# The rivals' lines overlap, so each is narrower than the one under it.
RIVALS = {
    "expected_value": {"color": "black", "linewidth": 3.5, "alpha": 0.3, "zorder": 1},
    "efe": {"color": "#d55e00", "linewidth": 2, "linestyle": "--"},
    "sophisticated": {"color": "#cc79a7", "linewidth": 2, "linestyle": ":"},
}


def points() -> pd.DataFrame:
    """Solve each line's agent at each cost of the cue."""
    rows = []
    for line, (agent, values) in LINES.items():
        for cost in CUE_COSTS:
            policy = pf.solve(pf.tasks.tmaze(), agent, cue_cost=cost, **values)
            first_move = {f"p_{action}": p for action, p in policy.probabilities([]).items()}
            where = {"line": line, "agent": agent, "beta": values["beta"], "cue_cost": cost}
            rows.append(where | {"expected_utility": policy.expected_utility, "kl_bits": policy.kl / BIT} | first_move)
    return pd.DataFrame(rows)


def plot(table: pd.DataFrame, column: str, label: str, title: str) -> Figure:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    shades = iter(colormaps["viridis"](np.linspace(0.9, 0, len(FIGURE_BETAS))))
    for (line, agent), rows in table.groupby(["line", "agent"], sort=False):
        style = RIVALS.get(agent) or {"color": next(shades), "linewidth": 1.2}
        axes.plot(rows["cue_cost"], rows[column], label=line, **style)
    axes.set(xlabel="Cost of the cue", ylabel=label, title=title)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, title="β in the paper's bits")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder for the figures and their points")
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    table = points()
    table.to_csv(out / "paper_figures.csv", index=False)
    reward = plot(table, "expected_utility", "Mean reward", "Figure 3: what each agent earns")
    effort = plot(table, "kl_bits", "Divergence from the prior policy (bits)", "Figure 4: the effort that it spends")
    reward.savefig(out / "figure_3.png", dpi=150)
    effort.savefig(out / "figure_4.png", dpi=150)


if __name__ == "__main__":
    main()
