"""Time pdo-fit beside its peers, and print the table of docs/benchmarks.md.

    python benchmarks/run.py [PART...]

Each measurement has a process of its own, and an empty compile cache unless it is called a second run. The reference
study and the Stan program are read from ../shared, and CMDSTAN must name CmdStan's folder.
"""

import argparse
import json
import math
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
SHARED = HERE.parents[1] / "shared"
FORMULA = "1 + group + drug + (1 + drug|participant)"
Rows = Iterator[tuple[str, str, str, bool | None]]  # the work, what was measured, the target, and whether it is met


def rate(run: dict) -> float:
    return run["ess"] / run["seconds"]


def told(run: dict) -> str:
    return f"ESS {run['ess']:,.0f} in {run['seconds']:.1f} s"


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.measure("simulate", folder)

    def measure(self, *arguments: object, cache: str | None = None) -> dict:
        place = self.folder / cache if cache else tempfile.mkdtemp(dir=self.folder)
        settings = {"JAX_COMPILATION_CACHE_DIR": str(place), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1"}
        command = [sys.executable, str(HERE / "cases.py"), *map(str, arguments)]
        return json.loads(subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=True).stdout)

    @cached_property
    def stan(self) -> dict:
        command = [sys.executable, SHARED / "bench/run_stan.py", SHARED / "reference/study/choices.csv"]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        seconds, ess = re.findall(r"sample ([\d.]+) s.*min ESS (\d+)", printed)[0]
        return {"seconds": float(seconds), "ess": float(ess)}

    @cached_property
    def cold(self) -> dict:
        return self.measure("fit", self.folder / "reference.csv", cache="reference")

    def reference(self) -> Rows:
        yield "Stan on the reference study, without compiling", told(self.stan), "", None
        cold, warm = self.cold, self.measure("fit", self.folder / "reference.csv", cache="reference")
        for name, run, least in (("cold", cold, 10), ("second run", warm, 25)):
            ratio = rate(run) / rate(self.stan)
            yield f"the reference study, {name}", f"**{ratio:.1f} × Stan**; {told(run)}", f"{least} ×", ratio >= least
        size = f"{cold['peak_gb']:.2f} GB; {cold['file_mb']:.0f} MB"
        yield "its peak memory; its `fit.nc`", size, "1.5 GB; 30 MB", cold["peak_gb"] < 1.5 and cold["file_mb"] < 30

    def sizes(self) -> Rows:
        cold, run = self.cold, self.measure("fit", self.folder / "reference.csv", FORMULA)
        ratio = rate(cold) / rate(run)
        yield (
            "with a group, a drug and a random slope",
            f"{ratio:.2f} × the time for each ESS; {told(run)}",
            "2 ×",
            ratio <= 2,
        )
        run = self.measure("fit", self.folder / "trials.csv")
        ratio = run["seconds"] / cold["seconds"]
        yield "ten times the trials", f"{ratio:.2f} × the time; {told(run)}", "1.3 ×", ratio <= 1.3
        run = self.measure("fit", self.folder / "participants.csv")
        ratio, peak = run["seconds"] / cold["seconds"], run["peak_gb"]
        yield (
            "ten times the participants",
            f"{ratio:.1f} × the time, {peak:.2f} GB; {told(run)}",
            "15 ×, 2 GB",
            ratio <= 15 and peak < 2,
        )

    def payoffs(self) -> Rows:
        ours, theirs = (self.measure(case, self.folder / "payoffs.csv") for case in ("fit", "plain"))
        ratio = rate(ours) / rate(theirs)
        yield (
            "new payoffs on every trial, 20 × 100",
            f"{ratio:.1f} × plain NumPyro; {told(ours)}, against {told(theirs)}",
            "3 ×",
            ratio >= 3,
        )

    def gradients(self) -> Rows:
        run = self.measure("gradients")
        ratios = (
            f"a per-trial `vmap` takes {run['vmap'] / run['ours']:.0f} × and pymdp {run['pymdp'] / run['ours']:,.0f} ×"
        )
        yield "one gradient on the reference study", f"{1e6 * run['ours']:.0f} µs; {ratios}", "", None
        growth = run["learner_growth"]
        yield "a learner's gradient, with 4 × the trials", f"{growth:.1f} × the time", "about 4 ×", growth < 5

    def horizons(self) -> Rows:
        for moves in (2, 5, 10, 20):
            run = self.measure("horizon", moves)
            cost = f"{run['nodes']} nodes, {1e6 * run['gradient'] / run['nodes']:.0f} µs each in a gradient"
            yield (
                f"cue validity 0.8, horizon {moves}",
                f"{cost}; compiles in {run['compile']:.0f} s",
                "30 s",
                run["compile"] < 30,
            )

    def learner(self) -> Rows:
        def to_400(*arguments: object) -> dict:
            draws = 150
            while (run := self.measure(*arguments, draws))["ess"] < 400:
                draws = math.ceil(draws * 440 / run["ess"])
            return run

        path = self.folder / "learner.csv"
        ours, theirs = to_400("fit", path, "1"), to_400("plain", path)
        ratio = theirs["seconds"] / ours["seconds"]
        yield (
            "a learner, 25 × 120, to an ESS of 400",
            f"{ratio:.1f} × as fast as a plain `scan`; {told(ours)}, against {told(theirs)}",
            "2 ×",
            ratio >= 2,
        )

    def replicates(self) -> Rows:
        run = self.measure("replicates", 100)
        ratio, (first, last) = run["seconds"] / self.stan["seconds"], run["memory"]
        yield "100 replicates of the reference study", f"the time of {ratio:.1f} Stan fits", "8", ratio < 8
        counts = f"{run['ess']:.0f}; {run['short']} under 400, {run['wrong']} failed or untrusted"
        yield "their smallest ESS", counts, "400", run["ess"] >= 400
        yield "their 95% intervals", f"cover {run['coverage']:.1%}", "93% to 97%", 0.93 <= run["coverage"] <= 0.97
        yield (
            "the workers' memory, first and last quarter",
            f"{first:.2f} and {last:.2f} GB",
            "flat",
            last < 1.1 * first,
        )


if __name__ == "__main__":
    every = ["reference", "sizes", "payoffs", "gradients", "horizons", "learner", "replicates"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(every)}; all by default")
    parts = parser.parse_args().parts or every
    if set(parts) - set(every):
        parser.error(f"the parts are {', '.join(every)}")
    if not SHARED.is_dir():
        parser.error(f"there is no folder {SHARED}, which holds the reference study")
    if {"reference", "replicates"} & set(parts) and "CMDSTAN" not in os.environ:
        parser.error("set CMDSTAN to CmdStan's folder; docs/benchmarks.md says how to install it")
    packages = ", ".join(f"{name} {version(name)}" for name in ("jax", "numpyro", "inferactively-pymdp"))
    print(f"{os.cpu_count()} cores, {platform.machine()}; Python {platform.python_version()}, {packages}\n")
    print("| work | measured | target | met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        for part in parts:
            for *cells, met in getattr(bench, part)():
                print("|", " | ".join([*cells, {True: "yes", False: "**no**", None: ""}[met]]), "|", flush=True)
