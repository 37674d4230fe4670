"""`pdo-fit compare`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import pdo_fit as pf
from pdo_fit.cli import flags
from pdo_fit.errors import InputError

if TYPE_CHECKING:
    from pdo_fit.api.fit import Fit
    from pdo_fit.comparison.compare import Comparison
    from pdo_fit.pomdp.task import Task


def compare(
    context: Context,
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Choices, as for fit. Or two or more saved fits (fit.nc) of the same data."),
    ],
    models: flags.Rivals,
    sampling: flags.Sampling,
    out: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="The folder to write to. For choices, results/NAME_OF_FILE by default."),
    ] = None,
    covariates: flags.Covariates = None,
    seed: Annotated[int, Option("--seed", help="The same seed gives the same results.")] = 0,
    quiet: flags.Quiet = False,
) -> None:
    """Fit several agents to choices, or take saved fits, and say which predicts best. Writes comparison.html."""
    saved = [path for path in files if _is_a_fit(path)]
    if saved and len(saved) < len(files):
        other = next(path for path in files if path not in saved)
        raise InputError(f"{other} is not a saved fit, as {saved[0]} is. Give either choices or saved fits, not both.")
    if saved:
        if models.agents or models.models or models.free or covariates or sampling != flags.Sampling():
            raise InputError("Saved fits have their own models and draws. To fit again, give the choices instead.")
        result = _of_saved(saved, flags.FixedModel(models.task, settings=models.settings), out, seed)
    else:
        from pdo_fit.cli.rivals import fit_and_compare

        out = out or Path("results") / files[0].resolve().stem
        sources = {name: context.get_parameter_source(name) for name in ("out", "seed")}
        given = [name for name, source in sources.items() if source and source.name != "DEFAULT"]
        result = fit_and_compare(files, covariates, models, sampling, out, seed, given, quiet)
    _conclude(result, out, quiet)


def _is_a_fit(path: Path) -> bool:
    import h5py  # `Fit.save` takes any name

    return path.suffix.lower() == ".nc" or h5py.is_hdf5(path)


def _of_saved(saved: list[Path], model: flags.FixedModel, out: Path | None, seed: int) -> "Comparison":
    if len(saved) < 2:
        raise InputError("Give two or more saved fits: pdo-fit compare pdo/fit.nc efe/fit.nc.")
    if twice := [path for path, count in Counter(path.resolve() for path in saved).items() if count > 1]:
        raise InputError(f"{twice[0]} is given twice. Name each fit once.")
    if model.settings and not model.task:
        raise InputError("A saved fit has its own settings. Use --set only with --task, for that task's options.")
    with model.request() as asked:
        return pf.compare(_load(saved, asked.model.task if model.task else None), seed=seed, folder=out)


def _load(paths: list[Path], task: "Task | None") -> dict[str, "Fit"]:
    """Each fit under its agent's name, or under its path where agents repeat. A built-in task is made from the file."""
    fits = [pf.load(path) for path in paths]
    agents = [fit.about["model"]["agent"] for fit in fits]
    names = agents if len(set(agents)) == len(agents) else list(map(str, paths))
    return {
        name: pf.load(path, task) if task and fit.about["task"]["options"] is None else fit
        for name, path, fit in zip(names, paths, fits, strict=True)
    }


def _conclude(result: "Comparison", out: Path | None, quiet: bool) -> None:
    from pdo_fit.cli import outputs

    if not quiet:
        for by, rows in result.table.groupby("by", sort=False):
            nats = {name: rows[name].map("{:z.1f}".format) for name in ("elpd", "se", "elpd_diff", "se_diff", "p_loo")}
            aligned = {name: text.str.rjust(max(len(name), *map(len, text))) for name, text in nats.items()}
            outputs.show(rows.drop(columns=["by", "agent"]).assign(**aligned), f"Left-out {by}s")
        if len(result.selection):
            outputs.show(result.selection.round(3), "If participants follow different models")
    print(result.verdict)
    outputs.conclude(result.findings, out and out / "comparison.html", quiet)
