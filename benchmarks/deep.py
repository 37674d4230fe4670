"""Time deep tasks, and print the table of docs/benchmarks.md.

    python benchmarks/deep.py [gradient] [compiling] [commands] [everyone]

Each measurement has a process of its own, with empty caches of JAX's and of Numba's compiled code. The public data and
the reference study are read from ../shared.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import pdo_fit as pf
from pdo_fit.cli import main
from pdo_fit.jit import jit
from pdo_fit.model.defaults import resolve
from pdo_fit.sampling.chains import Chains
from pdo_fit.sampling.whitened import whiten

SHARED = Path(__file__).resolve().parents[2] / "shared"
BOXES = SHARED / "data/eisenberg2019_information_sampling/moves.csv.gz"
PLANETS = SHARED / "data/steffen2023_space_adventure/choices.csv"
Rows = Iterator[tuple[str, str, str, bool]]  # the work, what was measured, the target, and whether it is met


def time_gradient(path: str, agent: str) -> dict:
    """Nanoseconds for each node and policy. The calls are in one compiled loop, as a sampler's are."""
    task, calls = pf.tasks.information_sampling(), 200
    conditioned = resolve(pf.Model(task, agent)._spec, pf.read_choices(path, task))
    likelihood = conditioned.likelihood
    start = np.full((len(likelihood.parameters), len(conditioned.regression.design_rows)), -1.0)
    climb = jit(lambda total, x: jax.lax.fori_loop(0, calls, lambda _, x: x + 1e-9 * jax.grad(total)(x), x))
    total, times = jax.device_put(likelihood.total()), []
    for _ in range(6):
        began = time.perf_counter()
        climb(total, start).block_until_ready()
        times.append(time.perf_counter() - began)
    return {"ns": 1e9 * np.median(times[1:]) / calls / (likelihood.cost // len(task.actions))}


def time_compiling(path: str, name: str, options: str) -> dict:
    """All that comes between the data and the first transition: the graph, the checks, whitening and the sampler."""
    task = getattr(pf.tasks, name)(**json.loads(options))
    data, began = pf.read_choices(path, task), time.perf_counter()
    conditioned = resolve(pf.Model(task)._spec, data)
    target = whiten(conditioned)
    Chains(target, np.random.default_rng(1), 1)
    return {"seconds": time.perf_counter() - began, "nodes": len(conditioned.likelihood.graph)}


def time_command(*arguments: str) -> dict:
    """`pdo-fit fit`, from the file to the report."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        with suppress(SystemExit):
            main(["fit", *arguments, "--seed", "1", "--quiet", "--out", out])
        assert (Path(out) / "report.html").exists()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": time.perf_counter() - began, "gb": peak / 1e9}


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.fifty = folder, folder / "fifty.csv"
        moves = pd.read_csv(BOXES)
        moves[moves["participant"].isin(moves["participant"].unique()[:50])].to_csv(self.fifty, index=False)
        self.measure = cache(self._measure)

    def _measure(self, *arguments: object, numba: str | None = None) -> dict:
        caches = {name: tempfile.mkdtemp(dir=self.folder) for name in ("JAX_COMPILATION_CACHE_DIR", "NUMBA_CACHE_DIR")}
        if numba:
            caches["NUMBA_CACHE_DIR"] = str(self.folder / numba)
        command = [sys.executable, __file__, "--case", *map(str, arguments)]
        printed = subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, check=True).stdout
        return json.loads(printed.splitlines()[-1])

    def gradient(self) -> Rows:
        for agent in ("pdo", "expected_value", "sophisticated", "efe"):
            ns = self.measure("time_gradient", self.fifty, agent, numba="kept")["ns"]
            yield f"information sampling, a gradient of `{agent}`", f"{ns:.0f} ns a node and policy", "60 ns", ns <= 60

    def compiling(self) -> Rows:
        beads = self.folder / "beads.csv"
        truth = pd.DataFrame({"participant": range(20), "beta": 4.0, "habit_choose_blue": -2, "habit_choose_red": -2})
        study = pf.Model(pf.tasks.beads(199)).simulate(pd.DataFrame({"repeats": [20]}), truth=truth, seed=1)
        study.choices.to_csv(beads, index=False)
        for moves, *case in (
            (26, self.fifty, "information_sampling", "{}"),
            (200, beads, "beads", '{"most_draws": 199}'),
        ):
            run = self.measure("time_compiling", *case)
            work = f"before the first transition, {moves} moves and {run['nodes']:,} nodes"
            yield work, f"{run['seconds']:.1f} s", "15 s", run["seconds"] < 15

    def commands(self) -> Rows:
        study = SHARED / "reference/study"
        reference = self.measure("time_command", study / "choices.csv", "--model", study / "model.toml")["seconds"]
        cases = {
            "the Space Adventure, with a free discount": (PLANETS, "--task", "space_adventure", "--free", "discount"),
            "information sampling, 50 people": (self.fifty, "--task", "information_sampling"),
        }
        for work, arguments in cases.items():
            seconds = self.measure("time_command", *arguments)["seconds"]
            measured = f"{seconds / reference:.1f} × the reference study; {seconds:.0f} s against {reference:.0f} s"
            yield f"from file to report: {work}", measured, "5 ×", seconds <= 5 * reference

    def everyone(self) -> Rows:
        few, run = (
            self.measure("time_command", path, "--task", "information_sampling") for path in (self.fifty, BOXES)
        )
        ratio = run["seconds"] / few["seconds"]
        measured = f"{ratio:.1f} × the time of 50, {run['gb']:.1f} GB; {run['seconds']:.0f} s"
        yield "information sampling, all 522 people", measured, "12 ×, 4 GB", ratio <= 12 and run["gb"] < 4


if __name__ == "__main__":
    if sys.argv[1:2] == ["--case"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
        sys.exit()
    every = ["gradient", "compiling", "commands", "everyone"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(every)}; all by default")
    parts = parser.parse_args().parts or every
    if set(parts) - set(every):
        parser.error(f"the parts are {', '.join(every)}")
    if not SHARED.is_dir():
        parser.error(f"there is no folder {SHARED}, which holds the data")
    print("| work | measured | target | met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        for part in parts:
            for *cells, met in getattr(bench, part)():
                print("|", " | ".join([*cells, "yes" if met else "**no**"]), "|", flush=True)
