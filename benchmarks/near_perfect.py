"""Time a fit of twelve near-perfect choosers beside one of twelve ordinary people.

    python benchmarks/near_perfect.py

Both play the reference design, and are fitted with the reference model and the default sampler, each in a process of
its own with nothing compiled. They differ only in whether β is near 40 or near 1.5.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from cases import REFERENCE, SIX

import pdo_fit as pf

SEED, PEOPLE, SD = 2026, 12, 0.3
MODEL = pf.Model(peers.MAZE, parameters=SIX)


def study(beta: float) -> pd.DataFrame:
    """Every parameter varies between people, on its link scale."""
    truth = pd.DataFrame(np.random.default_rng(SEED).normal(0, SD, (PEOPLE, len(peers.SIX))), columns=peers.SIX)
    positive = ["beta", "loss_aversion", "cost_sensitivity"]
    truth[positive] = np.exp(truth[positive]) * [beta, 1, 1]
    return MODEL.simulate(REFERENCE / "design.csv", truth=truth.assign(participant=range(PEOPLE)), seed=SEED).choices


def fit(path: str) -> dict:
    data = pf.read_choices(path, MODEL.task)
    wall, cpu = time.perf_counter(), time.process_time()
    result = MODEL.fit(data, seed=SEED, progress=False)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    rows, stats = pd.concat([result.population(), result.participants()]), result.idata["sample_stats"]
    return {
        "seconds": wall,
        "CPU seconds": cpu,
        "leapfrogs a draw": float(stats["n_steps"].mean()),
        "ESS": rows["ess_bulk"].min(),
        "R-hat": rows["r_hat"].max(),
        "divergent share": float(stats["diverging"].mean()),
        "lower bounds on beta": int(result.participants().query("parameter == 'beta'")["lower_bound_only"].sum()),
    }


def cold_fit(beta: float) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        study(beta).to_csv(path := Path(folder) / "choices.csv", index=False)
        settings = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
        return json.loads(subprocess.check_output([sys.executable, __file__, path], env=settings))


if __name__ == "__main__":
    warnings.simplefilter("ignore", pf.FitWarning)
    if sys.argv[1:]:
        print(json.dumps(fit(sys.argv[1])))
    else:
        easy, hard = cold_fit(1.5), cold_fit(40)
        print(pd.DataFrame([easy, hard], ["beta near 1.5", "beta near 40"]).round(3).to_string())
        wall, cpu = (hard[each] / easy[each] for each in ("seconds", "CPU seconds"))
        met = wall <= 5 and hard["R-hat"] < 1.05 and hard["divergent share"] < 0.01
        print(f"\n{wall:.1f} × the time, and {cpu:.1f} × the CPU time.")
        print(f"The target (5 ×, R-hat under 1.05, under 1% divergences) is {'met' if met else 'missed'}.")
