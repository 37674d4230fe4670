"""Whether mixtures find people who do not try, whether their posteriors are calibrated, and what they cost.

    python benchmarks/mixtures.py careless [--studies 20]
    python benchmarks/mixtures.py calibration [--studies 100]
    python benchmarks/mixtures.py cost

Each part runs in one process, so that its studies share their compiled code.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from false_effects import BY_GROUP, TASKS

import pdo_fit as pf

SAMPLER = {"chains": 2, "warmup": 200, "draws": 400, "progress": False}
AGENTS = {"planner": {"agent": "pdo"}, "careless": {"agent": "habit"}, "myopic": {"agent": "pdo", "lookahead": 1}}
MAZE, (DESIGN, TYPICAL_BETA, HABITS) = pf.tasks.tmaze(), TASKS["tmaze"]


def mixture(over: str, *names: str) -> dict:
    return {"over": over, "agents": {name: AGENTS[name] for name in names}}


def people(count: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    truth = pd.DataFrame({"participant": range(count), "beta": TYPICAL_BETA * rng.lognormal(0, 0.3, count)})
    truth[HABITS] = rng.normal(0, 0.3, (count, len(HABITS)))
    return truth


def careless(studies: int = 20) -> None:
    """Fourteen controls and fourteen patients come from one population, but five of the patients choose at random."""
    model = pf.Model(
        MAZE, parameters={"beta": pf.Free(BY_GROUP)}, mixture=mixture("participant", "planner", "careless")
    )
    guesses, rows = np.arange(28) >= 23, []
    for seed in range(studies):
        truth = people(28, seed).assign(group=np.repeat(["control", "patient"], 14), lapse=1.0 * guesses)
        fit = model.fit(pf.Model(MAZE).simulate(DESIGN, truth=truth, seed=seed).choices, seed=seed, **SAMPLER)
        named = fit.membership().query("agent == 'careless'")["probability"].to_numpy() > 0.5
        effect = fit.contrasts().iloc[0]
        rows.append(
            {
                "guessers found": (named & guesses).sum(),
                "others taken for guessers": (named & ~guesses).sum(),
                "intervals that cover no effect": effect["lower"] < 1 < effect["upper"],
                "trusted fits": fit.trustworthy,
            }
        )
    print(
        f"In {studies} studies with {guesses.sum() * studies} guessers:", pd.DataFrame(rows).sum().to_string(), sep="\n"
    )


def calibration(studies: int = 100) -> None:
    """Eight people play 40 trials of the cue bandit. With so few, many people's component stays in doubt."""
    design = pd.DataFrame({"cue_cost": [0.5, 2], "repeats": 20})
    parameters = {"beta": pf.Free(mean="Normal(-1, 0.7)", sd="HalfNormal(0.5)"), "habit_ask": 0, "habit_risky": 0}
    for over, other in (("participant", "careless"), ("move", "myopic")):
        model = pf.Model(pf.tasks.cue_bandit(), parameters=parameters, mixture=mixture(over, "planner", other))
        result = model.calibrate(design, 8, replicates=studies, seed=1, **SAMPLER)
        print(
            f"\nA planner and {other}, over {over}s:",
            result.table.round(3).to_string(index=False),
            sep="\n",
            flush=True,
        )


def _timed(model: pf.Model, choices: pd.DataFrame) -> np.ndarray:
    """CPU and wall seconds of `Model.fit` once its code is compiled, and the smallest ESS in the population."""
    model.fit(choices, seed=0, **SAMPLER | {"draws": 10})
    began = np.array([time.process_time(), time.perf_counter()])
    fit = model.fit(choices, seed=1, **SAMPLER)
    return np.append([time.process_time(), time.perf_counter()] - began, fit.population()["ess_bulk"].min())


def cost() -> None:
    """Twenty-four people play the T-maze. The mixture is fitted to its own simulation, and so is the planner alone."""
    print(
        "| over | k | CPU s, plain | mixture | ratio | wall ratio | least ESS, plain | mixture |\n" + "|---" * 8 + "|"
    )
    for over in ("participant", "move"):
        for k in (2, 3):
            model = pf.Model(MAZE, mixture=mixture(over, *list(AGENTS)[:k]))
            truth = people(24, 0).assign(**{f"share_{name}": -1.0 for name in list(AGENTS)[1:k]})
            plain, mixed = (
                _timed(each, each.simulate(DESIGN, truth=truth, seed=1).choices) for each in (pf.Model(MAZE), model)
            )
            ratios = f"{mixed[0] / plain[0]:.1f} | {mixed[1] / plain[1]:.1f}"
            print(
                f"| {over} | {k} | {plain[0]:.1f} | {mixed[0]:.1f} | {ratios} | {plain[2]:.0f} | {mixed[2]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (careless, calibration, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--studies", type=int, default=argparse.SUPPRESS)
    arguments = vars(parser.parse_args())
    warnings.simplefilter("ignore", pf.FitWarning)
    parts[arguments.pop("part")](**arguments)
