"""Time commands from the file to the page, in Stan runs, and print the table of docs/benchmarks.md.

    python benchmarks/wait.py [PART...] [--stan SECONDS] [--out DIR]

One Stan run is the time that Stan takes to sample the reference study, measured here unless it is given. Each command
has a process of its own and empty compile caches. The studies and the Stan program are read from ../shared, and CMDSTAN
must name CmdStan's folder. Use a machine with nothing else to do.
"""

import argparse
import compileall
import os
import platform
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
STUDY = SHARED / "reference/study"
AGENTS = ("q_learning", "dual_rate", "win_stay_lose_shift", "kalman", "pdo")
MICE = """
task = "bandit"
agent = "dual_rate"

[labels]
action_1 = { 1 = "left", 2 = "right" }

[learning]
starts_afresh = "session"
"""
BY_SESSION = '{ formula = "1 + (1|participant/session)" }'
SESSIONS = 'model = "trepka2021/rl2"\n[parameters]\n' + "".join(
    f"{name} = {BY_SESSION}\n" for name in ("beta", "rate_reward", "rate_no_reward", "decay")
)
WEEKS = """
task = "delay_discounting"
agent = "hyperbolic"

[columns]
session = "week"

[parameters]
k = { formula = "1 + (1|participant/session)", mean = "Normal(0, 1)", sd = "HalfNormal(1)" }
beta = { formula = "1 + (1|participant/session)", mean = "Normal(0, 1)", sd = "HalfNormal(1)" }
habit_later = 0
"""
# The mean, the sd between people and the sd between weeks, each of a logarithm.
PUBLISHED = {"k": (-4.775, 1.651, 0.508), "beta": (-1.041, 0.813, 0.478)}
Rows = Iterator[tuple[str, str, str]]  # the work, what was measured, and the target


class Timed(NamedTuple):
    """In seconds from the start of the process."""

    page: float
    end: float
    cpu: float
    gigabytes: float
    is_trusted: bool
    out: Path


class Waits:
    def __init__(self, folder: Path, stan: float | None) -> None:
        self.folder, self.given = folder, stan
        folder.mkdir(parents=True, exist_ok=True)
        # What installing does once and for all: Python's bytecode, and matplotlib's list of fonts.
        for code in (ROOT / "pdo_fit", sysconfig.get_path("purelib")):
            compileall.compile_dir(code, quiet=2, workers=0)
        subprocess.run([sys.executable, "-c", "import matplotlib.font_manager"], check=True)

    @cached_property
    def stan(self) -> float:
        if self.given:
            return self.given
        command = [sys.executable, SHARED / "bench/run_stan.py", STUDY / "choices.csv"]
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        return float(re.findall(r"sample ([\d.]+) s", printed)[0])

    def timed(self, *arguments: object) -> Timed:
        place = Path(tempfile.mkdtemp(dir=self.folder))
        command = [sys.executable, "-m", "pdo_fit", *map(str, arguments), "--seed", "1", "--out", place / "out"]
        # The command has to limit BLAS by itself.
        environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
        environment |= {"PYTHONPATH": str(ROOT), "JAX_COMPILATION_CACHE_DIR": str(place / "cache")}
        environment |= {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1"}
        page, lines, started = None, [], time.perf_counter()
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        ) as process:
            for line in process.stdout:
                lines.append(line)
                if line.startswith("The page is ready"):
                    page = time.perf_counter() - started
            _, status, used = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        end = time.perf_counter() - started
        (place / "log.txt").write_text("".join(lines), encoding="utf-8")
        if page is None or process.returncode not in (0, 3):
            sys.exit("".join(lines))
        gigabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        return Timed(page, end, used.ru_utime + used.ru_stime, gigabytes, process.returncode == 0, place / "out")

    def told(self, run: Timed) -> str:
        ratios = f"**{run.page / self.stan:.2f} Stan runs** to the page, {run.end / self.stan:.2f} to the end"
        mark = "" if run.is_trusted else "; NOT TO BE TRUSTED"
        return f"{ratios} ({run.page:.1f} s, {run.end:.1f} s; {run.cpu:.0f} CPU-s; {run.gigabytes:.2f} GB){mark}"

    def fit_reference(self) -> Timed:
        return self.timed("fit", STUDY / "choices.csv", "--model", STUDY / "model.toml")

    @cached_property
    def alone(self) -> Timed:
        return self.fit_reference()

    def reference(self) -> Rows:
        yield "`fit`, the reference study", self.told(self.alone), "0.2"

    def compare(self) -> Rows:
        trials = pd.read_csv(SHARED / "data/zorowitz2023_reversal/choices.csv", dtype=str)
        first = trials[trials["participant"].isin(trials["participant"].unique()[:50])]
        first.to_csv(self.folder / "bandit.csv", index=False)
        run = self.timed(
            "compare", self.folder / "bandit.csv", "--task", "reversal_bandit", "--agent", ",".join(AGENTS)
        )
        yield "`compare`, five models on 50 people of the reversal bandit", self.told(run), "1"
        yield "its verdict", (run.out / "verdict.txt").read_text(encoding="utf-8").splitlines()[0], ""

    def busy(self) -> Rows:
        alone = self.alone
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
        try:
            run = self.fit_reference()
        finally:
            for process in others:
                process.kill()
                process.wait()
        measured = f"**{run.end / alone.end:.2f} × the time** ({run.end:.1f} s against {alone.end:.1f} s)"
        yield "the reference study, beside two busy processes", measured, "2.5"

    def mice(self) -> Rows:
        (self.folder / "mice.toml").write_text(MICE, encoding="utf-8")
        choices = SHARED / "data/bari2019_mouse_foraging/choices.csv.gz"
        run = self.timed("fit", choices, "--model", self.folder / "mice.toml")
        yield "`fit`, 16 mice under `dual_rate`, each session afresh", self.told(run), "3"

    def fitted(self, choices: str, model: str) -> Timed:
        (self.folder / "model.toml").write_text(model, encoding="utf-8")
        return self.timed("fit", SHARED / "data" / choices, "--model", self.folder / "model.toml")

    def weeks(self) -> Rows:
        run = self.fitted("schurr2024_delay_discounting/choices.csv", WEEKS)
        yield "`fit`, 90 people with k and β for each of 1,035 weeks", self.told(run), "1"
        table = pd.read_csv(run.out / "population.csv").query("kind != 'median'")
        for name, published in PUBLISHED.items():
            found = ", ".join(f"{mean:.3f}" for mean in table.loc[table["parameter"] == name, "mean"])
            yield f"log {name}: its mean and its two sds", found, f"within 0.1 of {published}"

    def sessions(self) -> Rows:
        run = self.fitted("bari2019_mouse_foraging/choices.csv.gz", SESSIONS)
        yield "`fit`, 16 mice with four parameters for each of 469 sessions", self.told(run), "10, in 4 GB"

    def states(self) -> Rows:
        model = (ROOT / "analyses/rat_states.toml").read_text(encoding="utf-8")
        run = self.fitted("miller2022_rat_two_step/choices.csv.gz", model)
        yield "`fit`, three states on six rats", self.told(run), "10"


if __name__ == "__main__":
    every = ["reference", "compare", "busy", "mice", "weeks", "sessions", "states"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(every)}; all by default")
    parser.add_argument("--stan", type=float, metavar="SECONDS", help="one Stan run, if it has just been timed")
    parser.add_argument("--out", type=Path, help="keep the results in this folder")
    asked = parser.parse_args()
    parts = asked.parts or every
    needs_stan = parts != ["busy"]
    if set(parts) - set(every):
        parser.error(f"the parts are {', '.join(every)}")
    if not SHARED.is_dir():
        parser.error(f"there is no folder {SHARED}, which holds the studies")
    if needs_stan and not asked.stan and "CMDSTAN" not in os.environ:
        parser.error("set CMDSTAN to CmdStan's folder; docs/benchmarks.md says how to install it")
    print(f"{os.cpu_count()} cores, {platform.machine()}; Python {platform.python_version()}\n")
    print("| work | measured | target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        waits = Waits(asked.out or Path(scratch), asked.stan)
        if needs_stan:
            print(f"| one Stan run | {waits.stan:.1f} s | |", flush=True)
        for part in parts:
            for row in getattr(waits, part)():
                print(f"| {' | '.join(row)} |", flush=True)
