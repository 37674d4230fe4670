"""Which planner do people resemble when they plan three moves ahead, and what changes with age?

    python analyses/space_adventure.py choices.csv --out DIR

The data were collected by Steffen, Marković and colleagues (2023, Scientific Reports, "Shorter planning depth and
higher response noise during sequential decision-making in old age"), who publish them under the MIT licence at
https://github.com/jeffensen/plandepth_age. The table has one row a trial: the columns of the task `space_adventure`,
`group` (young or old), and the reaction times `rt_1` to `rt_3`.
"""

from pathlib import Path

import pandas as pd
from planners import compare, fitted, planners, run, time_against_effort

import pdo_fit as pf

TASK = pf.tasks.space_adventure()
BY_AGE = pf.Free("1 + group + (1|participant)")
FREE = {"beta": BY_AGE, "habit_jump": BY_AGE}
DEPTHS = {"three": 3, "two": 2, "one": 1}
MODELS = planners(TASK, lambda name: FREE, BY_AGE) | {
    # As in the paper: softmax over optimal values, to a depth that is drawn afresh for each move.
    "mixture of depths": pf.Model(
        TASK,
        parameters={**FREE, "share_two": BY_AGE, "share_one": BY_AGE},
        mixture={
            "over": "move",
            "agents": {name: {"agent": "expected_value", "lookahead": depth} for name, depth in DEPTHS.items()},
        },
    )
}


def moves_with_times(fit: pf.Fit) -> pd.DataFrame:
    trials = fit.data.table[["participant", "trial", "steps", "rt_1", "rt_2", "rt_3"]]
    times = pd.wide_to_long(trials, "rt", ["participant", "trial"], "step", sep="_").reset_index()
    return fit.decisions().merge(times, on=["participant", "trial", "step"])


def depth_by_age(fit: pf.Fit) -> pd.DataFrame:
    """The mean share of each depth among a group's people, and the mean depth."""
    shares = fit.membership().pivot(index="participant", columns="agent", values="probability")
    shares["depth"] = sum(depth * shares[name] for name, depth in DEPTHS.items())
    return shares.groupby(fit.data.table.groupby("participant")["group"].first()).mean()


def main(file: Path, out: Path, **sampler: int) -> bool:
    """Returns whether the comparison can be trusted."""
    data = pf.read_choices(file, TASK)
    fits = {name: fitted(name, model, data, out, **sampler) for name, model in MODELS.items()}
    result = compare(fits, out)
    for name in ("pdo", "pdo with a discount", "mixture of depths"):
        print(f"{name}:", *fits[name].contrasts()["text"], sep="\n", end="\n\n")
    print(depth_by_age(fits["mixture of depths"]).round(2).to_string(), end="\n\n")
    pf.plots.contrasts(fits["mixture of depths"]).savefig(out / "depth_by_age.png", dpi=150)

    fit = fits["pdo with a discount"]
    fit.report(out / "report.html")
    pf.plots.contrasts(fit).savefig(out / "age.png", dpi=150)
    time_against_effort(moves_with_times(fit), ["step", "steps"], out)
    return result.trustworthy


if __name__ == "__main__":
    run(main, __doc__)
