"""What commands write to their folder and say on the terminal."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pdo_fit.api.fit import Fit, write_as_it_stands
from pdo_fit.api.inputs import as_choices, as_people
from pdo_fit.api.model import Model, spec_of, tell
from pdo_fit.data.choices import Choices
from pdo_fit.data.summary import left_out_lines
from pdo_fit.errors import Finding
from pdo_fit.files import staged_folder, write_csv
from pdo_fit.model import scoring
from pdo_fit.model.defaults import resolve
from pdo_fit.posterior import fit as fitting
from pdo_fit.posterior.decisions import require_room
from pdo_fit.posterior.fit import Sampler, settle_seed
from pdo_fit.posterior.fit_tables import review_of
from pdo_fit.simulation.study import Simulation

_TABLES = ("population", "participants", "contrasts", "derived")
_OPTIONAL_TABLES = ("alternatives", "regressors")
_OPENINGS = {"untrusted": "Do not trust this", "warning": "Warning", "note": "Note"}


def write_simulation(study: Simulation, folder: Path) -> None:
    flags = {name: int for name in study.choices if name.startswith("forced_")}
    write_csv(study.choices.astype(flags), folder / "choices.csv")
    write_csv(study.truth, folder / "truth.csv")


def fit_into(
    out: Path, model: Model, data: Any, sampler: Sampler, seed: int | None, quiet: bool, decisions: bool = False
) -> Fit:
    """Fit, and write the results. `fit.nc` is in its place as soon as sampling ends, and the rest follow together."""
    seed, spec = settle_seed(seed), spec_of(model)
    with staged_folder(out) as folder:
        conditioned = resolve(spec, as_choices(data, spec))
        if decisions:
            require_room(conditioned)
        tell(conditioned.findings, progress=not quiet)
        result = fitting.fit(conditioned, sampler, seed, progress=not quiet)
        write_as_it_stands(result, out / "fit.nc")
        # What an earlier fit left here would pass for the results of this one, if the command were stopped.
        for name in (
            "report.html",
            "decisions.csv",
            "membership.csv",
            *(f"{table}.csv" for table in (*_TABLES, *_OPTIONAL_TABLES)),
        ):
            if (out / name).is_file():
                (out / name).unlink()
        if not quiet:
            print(f"The draws are saved in {out / 'fit.nc'}.", file=sys.stderr)
        fit = Fit(result, conditioned=conditioned)
        review_of(fit).progress = not quiet
        review_of(fit).complete()
        if decisions:
            review_of(fit).table("decisions")
        write_as_it_stands(result, out / "fit.nc")
        write_report(fit, folder, decisions)
    return fit


def write_report(fit: Fit, folder: Path, decisions: bool = False) -> None:
    review_of(fit).complete()
    if decisions:
        write_csv(fit.decisions(), folder / "decisions.csv")
    for name in (*_TABLES, *(name for name in _OPTIONAL_TABLES if name in review_of(fit).result.tables)):
        write_csv(getattr(fit, name)(), folder / f"{name}.csv")
    if fit.about["model"].get("mixture", {}).get("over") == "participant":
        write_csv(fit.membership(), folder / "membership.csv")
    fit.report(folder / "report.html")


def totals(model: Model, data: Choices, truth: Path | None) -> pd.DataFrame:
    """Each participant's number of choices and log-likelihood."""
    spec, people = spec_of(model), as_people(truth, repeats=True)
    data = as_choices(data, spec, () if people is None else people.items())
    loglik, choices = scoring.score(spec, data, people, {})
    trials = data.table[["participant"]].assign(choices=choices, loglik=np.asarray(loglik))
    return trials.groupby("participant", sort=False, as_index=False).sum()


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
    for line in left_out_lines(data):
        print(line, file=sys.stderr)


def conclude_fit(fit: Fit, out: Path, quiet: bool, notes_told: bool) -> None:
    if not quiet:
        population = fit.population()
        typical = population[population["kind"] == "median"]
        names = ["parameter"] if (typical["term"] == "Intercept").all() else ["parameter", "term"]
        mark = " (approximate)" if "approximate" in population else ""
        show(typical[[*names, "mean", "lower", "upper"]], f"The typical participant, with 95% intervals{mark}")
        for sentence in fit.contrasts()["text"]:
            print(sentence)
    tell_left_out(fit.data)
    conclude(fit.findings, out, quiet, review_of(fit).result.findings if notes_told else [])


def conclude(findings: Sequence[Finding], out: Path | None, quiet: bool, told: Sequence[Finding] = ()) -> None:
    """Print the findings, but for the notes among `told`, and exit with 3 if the results are not to be trusted."""
    for finding in findings:
        if finding.level != "note" or finding not in told:
            print(f"{_OPENINGS[finding.level]}: {finding.message}", file=sys.stderr)
    if out and not quiet:
        print(f"Wrote the results to {out}.", file=sys.stderr)
    if any(finding.level == "untrusted" for finding in findings):
        raise typer.Exit(3)
