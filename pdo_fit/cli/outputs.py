"""What commands write to their folder and say on the terminal."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pdo_fit.api.fit import Fit
from pdo_fit.api.model import Model, _tell
from pdo_fit.data.choices import Choices
from pdo_fit.errors import Finding, listed
from pdo_fit.files import staged_folder, write_csv
from pdo_fit.posterior.fit import Sampler, settle_seed
from pdo_fit.simulation.study import Simulation

_TABLES = ("population", "participants", "contrasts", "derived")
_OPTIONAL_TABLES = ("alternatives", "regressors")
_OPENINGS = {"untrusted": "Do not trust this", "warning": "Warning", "note": "Note"}


def write_simulation(study: Simulation, folder: Path) -> None:
    flags = {name: int for name in study.choices if name.startswith("forced_")}
    write_csv(study.choices.astype(flags), folder / "choices.csv")
    write_csv(study.truth, folder / "truth.csv")


def fit_into(out: Path, model: Model, data: Any, sampler: Sampler, seed: int | None, quiet: bool) -> Fit:
    """Fit, and write the results. `fit.nc` is in its place as soon as sampling ends, and the rest follow together."""
    seed = settle_seed(seed)
    with staged_folder(out) as folder:
        conditioned = model._resolve(data)
        _tell(conditioned.findings, progress=not quiet)
        fit = model._sample(conditioned, sampler, seed, progress=not quiet)
        fit._write(out / "fit.nc")
        # What an earlier fit left here would pass for the results of this one, if the command were stopped.
        for name in ("report.html", *(f"{table}.csv" for table in (*_TABLES, *_OPTIONAL_TABLES))):
            if (out / name).is_file():
                (out / name).unlink()
        if not quiet:
            print(f"The draws are saved in {out / 'fit.nc'}.", file=sys.stderr)
        fit._review.complete()
        fit._write(out / "fit.nc")
        write_report(fit, folder)
    return fit


def write_report(fit: Fit, folder: Path) -> None:
    fit._review.complete()
    for name in (*_TABLES, *(name for name in _OPTIONAL_TABLES if name in fit._result.tables)):
        write_csv(getattr(fit, name)(), folder / f"{name}.csv")
    fit.report(folder / "report.html")


def show(table: pd.DataFrame, title: str) -> None:
    """A table for the eye, rounded. The files hold full precision."""
    grid = Table(title=Text(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for name, column in table.items():
        grid.add_column(
            Text(str(name)), justify="right" if pd.api.types.is_numeric_dtype(column) else "left", overflow="fold"
        )
    for row in table.itertuples(index=False):
        grid.add_row(*(Text(f"{cell:.3g}" if isinstance(cell, float) else str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(grid)


def tell_left_out(data: Choices) -> None:
    for reason, rows in data.left_out.groupby("reason", sort=False):
        count = f" ({rows['trials'].sum():,}, of {listed(rows['participant'], 4)})" if rows["trials"].any() else ""
        print(f"Left out: {reason}{count}.", file=sys.stderr)


def conclude_fit(fit: Fit, out: Path, quiet: bool, notes_told: bool) -> None:
    if not quiet:
        population = fit.population()
        typical = population[population["kind"] == "median"]
        columns = ["parameter", *["term"] * (typical["term"] != "Intercept").any().item(), "mean", "lower", "upper"]
        title = "The typical participant, with 95% intervals" + " (approximate)" * ("approximate" in population)
        show(typical[columns], title)
        for sentence in fit.contrasts()["text"]:
            print(sentence)
    tell_left_out(fit.data)
    conclude(fit.findings, out, quiet, fit._result.findings if notes_told else [])


def conclude(findings: Sequence[Finding], out: Path, quiet: bool, told: Sequence[Finding]) -> None:
    """Print the findings, but for the notes among `told`, and exit with 3 if the results are not to be trusted."""
    for finding in findings:
        if finding.level != "note" or finding not in told:
            print(f"{_OPENINGS[finding.level]}: {finding.message}", file=sys.stderr)
    if not quiet:
        print(f"Wrote the results to {out}.", file=sys.stderr)
    if any(finding.level == "untrusted" for finding in findings):
        raise typer.Exit(3)
