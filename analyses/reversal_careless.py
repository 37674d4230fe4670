"""Are the people whom a mixture calls careless those who failed the attention checks, which the fit never sees?

    python analyses/reversal_careless.py choices.csv --out DIR

The data are from the three-armed reversal bandit of Zorowitz and colleagues (2023), published under the MIT licence in
`01_Original/` of https://github.com/nivlab/sciops. `attentive` says who passed the checks in the questionnaires.
Everyone is either the authors' learner, with a rate for each sign of the prediction error, or follows habits alone.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from planners import fitted, run
from scipy import stats

import pdo_fit as pf

TASK = pf.tasks.bandit(arms=3)
MODEL = pf.Model(
    TASK,
    parameters={"initial_value": 0.5},
    mixture={"over": "participant", "agents": {"learner": {"agent": "dual_rate"}, "careless": {"agent": "habit"}}},
)


def area_under_curve(score: pd.Series, failed: pd.Series) -> float:
    """The probability that someone who failed the checks scores above someone who passed."""
    return stats.mannwhitneyu(score[failed], score[~failed]).statistic / (failed.sum() * (~failed).sum())


def main(file: Path, out: Path, **sampler: int) -> bool:
    """Returns whether the fit can be trusted."""
    trials = pd.read_csv(file)
    fit = fitted("mixture", MODEL, pf.read_choices(trials.drop(columns="attentive"), TASK), out, **sampler)
    careless = fit.membership().query("agent == 'careless'").set_index("participant")["probability"]
    by_person = trials.assign(missed=trials["action"] != trials["best"]).groupby("participant")
    failed = by_person["attentive"].first()[careless.index] == 0
    print(pd.crosstab(careless.gt(0.5).rename("called careless"), failed.rename("failed the checks")), end="\n\n")
    for name, score in (("membership", careless), ("missing the best arm", by_person["missed"].mean()[careless.index])):
        print(f"Area under the ROC curve, for {name}: {area_under_curve(score, failed):.2f}")

    figure = Figure(figsize=(6, 3), layout="constrained")
    axes, groups = figure.subplots(), [careless[~failed], careless[failed]]
    shares = [np.full(len(each), 1 / len(each)) for each in groups]
    axes.hist(groups, np.linspace(0, 1, 11), weights=shares, label=["passed the checks", "failed them"])
    axes.set(xlabel="probability of being careless", ylabel="share of people")
    axes.legend()
    figure.savefig(out / "membership.png", dpi=150)
    return fit.trustworthy


if __name__ == "__main__":
    run(main, __doc__)
