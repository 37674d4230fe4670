"""Time and memory to read a million rows, beside `pandas.read_csv` on the same file.

Run `python benchmarks/reading.py`. Each reading has a process of its own, and its time is CPU time after the imports.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import pdo_fit as pf

ROWS, PEOPLE = 1_000_000, 1_000


def trials() -> pd.DataFrame:
    """T-maze trials in two sessions, with reaction times to the millisecond."""
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    each = ROWS // PEOPLE
    arm, won = rng.choice(["left", "right"], ROWS), rng.random(ROWS) < 0.5
    outcome = np.where(won, "reward", "punishment")
    return pd.DataFrame(
        {
            "participant": np.char.add("p", (row // each).astype(str)),
            "session": np.where(row % each < each // 2, "pre", "post"),
            "trial": row % (each // 2) + 1,
            "cue_cost": rng.choice([0.25, 0.5, 1.0], ROWS),
            "rt": rng.lognormal(0, 0.5, ROWS).round(3),
            **{"action_1": arm, "observation_1": outcome, "action_2": arm, "observation_2": outcome},
        }
    )


def write(folder: str) -> None:
    table = trials()
    table.to_csv(f"{folder}/in_order.csv", index=False)
    table.to_csv(f"{folder}/in_order.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
    precise = table.assign(rt=np.random.default_rng(1).lognormal(0, 0.5, ROWS))
    precise.to_csv(f"{folder}/times_in_full_precision.csv", index=False)
    counted = table.drop(columns="trial").assign(trial_index=np.arange(ROWS) % (ROWS // PEOPLE))
    counted.sample(frac=1, random_state=0).to_csv(f"{folder}/shuffled_with_counter.csv", index=False)
    half = counted[: ROWS // 2].rename(columns={"action_1": "action", "observation_1": "observation"})
    moves = half.drop(columns=["action_2", "observation_2"]).loc[half.index.repeat(2)]
    moves = moves.assign(step=np.arange(ROWS) % 2, trial_index=np.arange(ROWS) % (2 * ROWS // PEOPLE))
    moves.to_csv(f"{folder}/moves_with_no_trial.csv", index=False)


def measure(reader: str, path: str) -> None:
    task, read = pf.tasks.tmaze(reward_size=1, punishment_size=4), pf.read_choices
    start = time.process_time()
    read(path, task) if reader == "ours" else pd.read_csv(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(json.dumps([time.process_time() - start, peak]))


def run(*arguments: object) -> str:
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    print("| file | seconds | times pandas' | peak GB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        run("write", folder)
        for path in sorted(Path(folder).iterdir()):
            (ours, peak), (theirs, _) = (json.loads(run("measure", reader, path)) for reader in ("ours", "pandas"))
            print(f"| {path.name} | {ours:.1f} | {ours / theirs:.1f} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    name, *given = sys.argv[1:] or ["main"]
    {"main": main, "write": write, "measure": measure}[name](*given)
