"""What commands write to their folder and say on the terminal."""

import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pdo_fit.api.fit import Fit
from pdo_fit.choices.table import Choices
from pdo_fit.errors import Finding, listed
from pdo_fit.files import write_csv
from pdo_fit.inference.simulation import Simulation

_OPENINGS = {"untrusted": "Do not trust this", "warning": "Warning", "note": "Note"}


def write_simulation(study: Simulation, folder: Path) -> None:
    flags = {name: int for name in study.choices if name.startswith("forced_")}
    write_csv(study.choices.astype(flags), folder / "choices.csv")
    write_csv(study.truth, folder / "truth.csv")


def write_fit(fit: Fit, folder: Path) -> None:
    fit.save(folder / "fit.nc")
    write_report(fit, folder)


def write_report(fit: Fit, folder: Path) -> None:
    for table in (fit.population, fit.participants, fit.contrasts, fit.derived):
        write_csv(table(), folder / f"{table.__name__}.csv")
    if "regressors" in fit._result.tables:
        write_csv(fit.regressors(), folder / "regressors.csv")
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
