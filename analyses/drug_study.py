"""Does the drug lower β, and do patients lean on habit? From a lab's messy export to a report.

    python analyses/drug_study.py --out DIR

The study is simulated. The drug multiplies the typical β by 0.6 in both groups, and patients lean towards the cue by a
further 0.8. The export has the lab's own names and codes, a title, decimal commas, practice and missed responses.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

import pdo_fit as pf

TASK = pf.tasks.tmaze()
COLUMNS = {
    "participant": "Code",
    "cue_cost": "Price",
    "reward_size": "Gain",
    "punishment_size": "Loss",
    "action_1": "Key 1",
    "observation_1": "Screen 1",
    "action_2": "Key 2",
    "observation_2": "Screen 2",
}
KEYS = {"centre": 0, "left": 1, "right": 2, "cue": 3, "missed": -1}


def write_export(out: Path, participants: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"participant": [f"{i + 1:03}" for i in range(participants)]})
    people["group"] = np.resize(["control", "patient"], participants)
    truth = people.assign(beta=rng.lognormal(0.3, 0.4, participants), habit_cue=rng.normal(0.2, 0.4, participants))
    truth["habit_cue"] += 0.8 * (truth["group"] == "patient")
    dosed = truth.assign(drug="active", beta=truth["beta"] * rng.lognormal(np.log(0.6), 0.2, participants))
    cells = itertools.product(["placebo", "active"], [0.25, 1.0], [1.0, 2.0], [0.5, 3.0])
    design = pd.DataFrame(cells, columns=["drug", "cue_cost", "reward_size", "punishment_size"]).assign(repeats=13)
    trials = pf.Model(TASK).simulate(design, truth=pd.concat([truth.assign(drug="placebo"), dosed]), seed=seed).choices

    trials["Phase"] = np.where(trials["trial"] <= 8, "Practice", "Test")
    trials.loc[rng.random(len(trials)) < 0.02, ["action_2", "observation_2"]] = "missed", ""
    trials = trials.assign(**{name: trials[name].map(KEYS) for name in ("action_1", "action_2")}).drop(columns="group")
    table = trials.rename(columns=COLUMNS).sample(frac=1, random_state=seed).to_csv(sep=";", decimal=",", index=False)
    (out / "export.csv").write_text(f"Maze study, all sessions\n\n{table}", encoding="utf-8-sig", newline="\r\n")
    people.rename(columns={"participant": "Code"}).to_excel(out / "people.xlsx", index=False)


def main(out: Path, participants: int = 40, seed: int = 1) -> pf.Fit:
    out.mkdir(parents=True, exist_ok=True)
    write_export(out, participants, seed)
    data = pf.read_choices(
        out / "export.csv",
        TASK,
        columns=COLUMNS,
        labels={"action": KEYS},
        keep={"Phase": "Test"},
        covariates=out / "people.xlsx",
    )
    # The drug is given within participants, so it gets a random slope. Group is between them, so it gets none.
    parameters = {
        "beta": pf.Free("1 + drug * group + (1 + drug|participant)"),
        "habit_cue": pf.Free("1 + group + (1|participant)"),
    }
    fit = pf.Model(TASK, parameters=parameters, levels={"drug": ["placebo", "active"]}).fit(data, seed=seed)
    fit.save(out / "fit.nc")
    fit.report(out / "report.html")
    print(*fit.contrasts()["text"], *(finding.message for finding in fit.findings), sep="\n")
    return fit


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--participants", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    main(**vars(parser.parse_args()))
