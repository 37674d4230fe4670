"""`pdo-fit compare`."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pdo_fit as pf
from pdo_fit.cli import flags
from pdo_fit.errors import InputError

if TYPE_CHECKING:
    from pdo_fit.api.fit import Fit
    from pdo_fit.comparison.compare import Comparison
    from pdo_fit.pomdp.task import Task


def compare(
    saved: Annotated[list[Path], Argument(metavar="FIT.nc...", help="Two or more saved fits of the same data.")],
    out: Annotated[Path | None, Option("--out", metavar="DIR", help="Also write the tables and a plot here.")] = None,
    task: Annotated[
        str | None, Option("--task", metavar="FILE.py:FUNCTION", help="Needed for fits of a task of your own.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="An option of that task. Repeatable.")
    ] = None,
    seed: Annotated[int, Option("--seed", help="The same seed gives the same results.")] = 0,
    quiet: flags.Quiet = False,
) -> None:
    """Compare fits on left-out trials and participants, and print the verdict."""
    if len(saved) < 2:
        raise InputError("Give two or more saved fits: pdo-fit compare pdo/fit.nc efe/fit.nc.")
    if twice := [path for path, count in Counter(path.resolve() for path in saved).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice. Name each fit once.")
    if settings and not task:
        raise InputError("A saved fit has its own settings. Use --set only with --task, for that task's options.")

    from pdo_fit.cli import outputs
    from pdo_fit.files import staged_folder

    model = flags.FixedModel(task, settings=settings)
    with model.request() as asked, staged_folder(out) if out else nullcontext() as folder:
        result = pf.compare(_load(saved, asked.model.task if task else None), seed=seed)
        if folder:
            _write(result, folder)
    if not quiet:
        for by, rows in result.table.groupby("by", sort=False):
            nats = {name: rows[name].map("{:.1f}".format) for name in ("elpd", "se", "elpd_diff", "se_diff", "p_loo")}
            aligned = {name: text.str.rjust(max(len(name), *map(len, text))) for name, text in nats.items()}
            outputs.show(rows.drop(columns=["by", "agent"]).assign(**aligned), f"Left-out {by}s")
        if len(result.selection):
            outputs.show(result.selection.round(3), "If participants follow different models")
    print(result.verdict)
    outputs.conclude(result.findings, out, quiet)


def _load(paths: list[Path], task: "Task | None") -> dict[str, "Fit"]:
    """Each fit under its agent's name, or under its path where agents repeat. A built-in task is made from the file."""
    fits = [pf.load(path) for path in paths]
    agents = [fit.about["model"]["agent"] for fit in fits]
    names = agents if len(set(agents)) == len(agents) else list(map(str, paths))
    return {
        name: pf.load(path, task) if task and fit.about["task"]["options"] is None else fit
        for name, path, fit in zip(names, paths, fits, strict=True)
    }


def _write(result: "Comparison", folder: Path) -> None:
    from pdo_fit.files import write_csv
    from pdo_fit.report.plots.model_comparison import comparison

    write_csv(result.table, folder / "comparison.csv")
    for name in ("selection", "participants", "trials"):
        write_csv(getattr(result, name), folder / f"comparison_{name}.csv")
    lines = [result.verdict, *(f"{finding.level}: {finding.message}" for finding in result.findings)]
    (folder / "verdict.txt").write_text("\n\n".join(lines) + "\n", encoding="utf-8")
    comparison(result).savefig(folder / "comparison.png", dpi=150)
