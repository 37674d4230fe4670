"""Count how often a false effect on β draws its warning, and set predicted shifts beside real refits.

    python benchmarks/false_effects.py [--task tmaze|cue_bandit] [--studies 20] [--refits 5]

Twelve controls and twelve patients come from one population, so every effect of the group on β is false.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd

import pdo_fit as pf

BY_GROUP = "1 + group + (1|participant)"
SAMPLER = {"chains": 2, "warmup": 200, "draws": 400, "target_accept": 0.9, "progress": False}
TOPICS = {"alternative", "no_random_intercept", "at_chance"}
# Each case's formula for β, and the warning that it should draw.
CASES = {
    "clean data": (BY_GROUP, None),
    "patients lapse on 10% of moves": (BY_GROUP, "alternative"),
    "no (1|participant)": ("1 + group", "no_random_intercept"),
    "five patients choose at random": (BY_GROUP, "at_chance"),
}
MAZE = pd.DataFrame(
    itertools.product([0.25, 1], [1, 2], [1, 4]), columns=["cue_cost", "reward_size", "punishment_size"]
)
# Each task's design of 200 trials, its typical β, and its habits.
TASKS = {
    "tmaze": (MAZE.assign(repeats=25), 1.5, ["habit_left", "habit_right", "habit_cue"]),
    "cue_bandit": (pd.DataFrame({"cue_cost": [0, 1, 2, 4], "repeats": 50}), 1.0, ["habit_ask", "habit_risky"]),
}


def simulate(task: str, case: str, seed: int) -> pd.DataFrame:
    design, typical_beta, habits = TASKS[task]
    rng, patient = np.random.default_rng(seed), np.arange(24) >= 12
    truth = pd.DataFrame({"participant": range(24), "group": np.where(patient, "patient", "control"), "lapse": 0.0})
    truth["beta"] = typical_beta * rng.lognormal(0, 0.3, 24)
    truth[habits] = rng.normal(0, 0.3, (24, len(habits)))
    if case == "patients lapse on 10% of moves":
        truth.loc[patient, "lapse"] = 0.1
    if case == "five patients choose at random":
        truth.loc[19:, "lapse"] = 1.0
    return pf.Model(getattr(pf.tasks, task)()).simulate(design, truth=truth, seed=seed).choices


def fit(task: str, choices: pd.DataFrame, seed: int, **formulas: str) -> pf.Fit:
    parameters = {name: pf.Free(formula) for name, formula in formulas.items()}
    return pf.Model(getattr(pf.tasks, task)(), parameters=parameters).fit(choices, seed=seed, **SAMPLER)


def main(task: str, studies: int, refits: int) -> None:
    print(f"| {task} | intervals that exclude no effect | its warning | any of the three |\n|---|---|---|---|")
    shifts = []
    for case, (formula, topic) in CASES.items():
        false, warned, any_warning = 0, 0, 0
        for seed in range(studies):
            choices = simulate(task, case, seed)
            fitted = fit(task, choices, seed, beta=formula)
            effect, topics = fitted.contrasts().iloc[0], {each.topic for each in fitted.findings}
            false += not effect["lower"] < 1 < effect["upper"]
            warned += topic in topics and (topic != "alternative" or "lapse" in effect["mimics"])
            any_warning += bool(topics & TOPICS)
            if topic == "alternative" and seed < refits:
                refitted = fit(task, choices, seed, beta=formula, lapse=formula).contrasts().iloc[0]
                predicted = fitted.alternatives().query("freed == 'lapse'")["shift"].item()
                shifts.append((predicted, np.log(refitted["estimate"] / effect["estimate"])))
        print(f"| {case} | {false} of {studies} | {warned if topic else ''} | {any_warning} |", flush=True)
    print("\nThe shift in the log ratio of β when lapse is freed:")
    for predicted, real in shifts:
        print(f"predicted {predicted:.3f}, refitted {real:.3f}: {predicted / real:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--task", choices=TASKS, default="tmaze")
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--refits", type=int, default=5)
    warnings.simplefilter("ignore", pf.FitWarning)
    main(**vars(parser.parse_args()))
