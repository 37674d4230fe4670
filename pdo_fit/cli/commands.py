"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import pdo_fit as pf
from pdo_fit.cli import check, compare, flags, studies
from pdo_fit.errors import InputError, require_known

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _version(asked: bool) -> None:
    if asked:
        print(f"pdo-fit {pf.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Measure how much deliberation lies behind choices, under the Path Divergence Objective.

    Exit status: 0 done, 2 bad input, 3 results written but not to be trusted.
    """


def demo(
    sampling: flags.Sampling,
    task: Annotated[str, Option(metavar="NAME", help="One that `pdo-fit tasks` lists.")] = "tmaze",
    agent: Annotated[str | None, Option(metavar="NAME", help="By default, the first that suits the task.")] = None,
    settings: flags.Settings = None,
    participants: Annotated[int, Option(min=1, max=10_000, help="How many to simulate.")] = 24,
    out: flags.Out = Path("results/demo"),
    seed: flags.Seed = 1,
    quiet: flags.Quiet = False,
) -> None:
    """Simulate a small study of a built-in task, fit it, and write the tables and the report."""
    from pdo_fit.cli import outputs
    from pdo_fit.cli.demo import demo_study
    from pdo_fit.files import staged_folder
    from pdo_fit.pomdp.guide import GUIDES
    from pdo_fit.posterior.fit import Sampler

    require_known([task], sorted(GUIDES), "task")
    guide, sampler = GUIDES[task], Sampler(**sampling.given())
    usual = next(iter(guide.agents))
    with flags.FixedModel(task, agent or usual, settings=settings).request() as asked, staged_folder(out) as folder:
        player = asked.model
        if agent and agent not in guide.agents:
            print(f"Note: {task} has no typical values for {agent}, so {usual} plays the study.", file=sys.stderr)
            player = pf.Model(player.task.compiled.without_learning, usual)
        study = demo_study(player, guide, participants, seed)
        outputs.write_simulation(study, folder)
        result = outputs.fit_into(out, asked.model, study.choices, sampler, seed, quiet)
    outputs.conclude_fit(result, out, quiet, notes_told=not quiet)


def tasks(name: Annotated[str | None, Argument(help="Show this one alone, with its rules.")] = None) -> None:
    """List the built-in tasks, with their columns, parameters and suitable agents."""
    from pdo_fit.cli import catalogue

    if name:
        fits = {f"free in {agent}": ", ".join(free) for agent, free in catalogue.free_by_default(name).items()}
        catalogue.show(name, catalogue.rules(name), catalogue.of_task(name) | fits)
        return
    for each in pf.tasks.__all__:
        catalogue.show(each, catalogue.rules(each)[:1], catalogue.of_task(each))
    print("Defaults are in brackets. `pdo-fit tasks NAME` gives the rules, and `pdo-fit demo --task NAME` tries one.")


def agents(name: Annotated[str | None, Argument(help="Show this one alone, with its source.")] = None) -> None:
    """List the built-in agents, with their parameters and the tasks that they suit."""
    from pdo_fit.agents.registry import STANDARD
    from pdo_fit.cli import catalogue

    require_known(filter(None, [name]), STANDARD, "agent")
    for each in [name] if name else STANDARD:
        catalogue.show(each, catalogue.about_agent(each)[: None if name else 1], catalogue.of_agent(each))
    print("Defaults are in brackets. Every agent also has habits, stickiness and lapse. --free frees what is fixed.")


def fit(
    files: flags.Files,
    out: flags.Out,
    model: flags.Model,
    sampling: flags.Sampling,
    covariates: flags.Covariates = None,
    parameterisation: flags.Parameterisation = "whitened",
    seed: flags.Seed = None,
    quiet: flags.Quiet = False,
    decisions: flags.Decisions = False,
) -> None:
    """Fit choices, and write the tables, fit.nc and report.html."""
    from pdo_fit.cli import outputs
    from pdo_fit.posterior.fit import Sampler

    sampler = Sampler(parameterisation=parameterisation, **sampling.given())
    with model.request() as asked:
        result = outputs.fit_into(out, asked.model, asked.read(files, covariates), sampler, seed, quiet, decisions)
    outputs.conclude_fit(result, out, quiet, notes_told=not quiet)


def report(
    saved: Annotated[Path, Argument(metavar="FIT.nc", help="A saved fit.")],
    out: flags.Out,
    task: flags.TaskName = None,
    quiet: flags.Quiet = False,
    model: flags.ModelFile = None,
    settings: flags.Settings = None,
    decisions: flags.Decisions = False,
) -> None:
    """Write the tables and report.html of a saved fit. --task is run only if the fit lacks a table that is needed."""
    from pdo_fit.cli import outputs
    from pdo_fit.files import staged_folder
    from pdo_fit.posterior.fit_tables import review_of

    result = pf.load(saved)
    lacks_decisions = decisions and "decisions" not in review_of(result).result.tables
    if task and (review_of(result).missing() or lacks_decisions):
        with flags.FixedModel(task, None, model, settings).request() as asked:
            result = pf.load(saved, asked.model.task)
    review_of(result).progress = not quiet
    with staged_folder(out) as folder:
        outputs.write_report(result, folder, decisions)
    outputs.conclude_fit(result, out, quiet, notes_told=False)


def loglik(
    files: flags.Files,
    model: flags.FixedModel,
    truth: flags.Truth = None,
    covariates: flags.Covariates = None,
    seed: Annotated[int | None, Option(hidden=True)] = None,
    quiet: flags.Quiet = False,
) -> None:
    """Print each participant's number of choices and log-likelihood, at the values set, as CSV."""
    from pdo_fit.cli import outputs
    from pdo_fit.cli.model_file import tell
    from pdo_fit.files import to_csv

    with model.request() as asked:
        data = asked.read(files, covariates)
        sys.stdout.write(to_csv(outputs.totals(asked.model, data, truth)))
    tell(finding for finding in data._findings if finding.level == "note")
    outputs.tell_left_out(data)


def policy(
    model: flags.FixedModel,
    as_json: Annotated[bool, Option("--json", help="Print JSON in full precision.")] = False,
    depth: Annotated[int | None, Option(min=1, help="Show only this many moves.")] = None,
    out: Annotated[Path | None, Option("--out", metavar="DIR", help="Also draw the tree, as policy.png.")] = None,
    seed: Annotated[int | None, Option(hidden=True)] = None,
    quiet: Annotated[bool, Option("--quiet", hidden=True)] = False,
) -> None:
    """Print an agent's policy in one trial."""
    from pdo_fit.cli import policy as policies

    with model.request() as asked:
        solved = policies.solved(asked.model)
        described = policies.describe(solved, depth)
        if out:
            policies.draw(solved, depth, out)
    if as_json:
        print(json.dumps(described))
    else:
        policies.show(described)


def simulate(
    out: flags.Out,
    model: flags.Model,
    design: flags.DesignFile = None,
    participants: flags.Participants = None,
    truth: flags.Truth = None,
    covariates: flags.Covariates = None,
    saved: Annotated[
        Path | None, Option("--fit", metavar="FIT.nc", help="Simulate a saved fit's participants.")
    ] = None,
    seed: flags.Seed = None,
    quiet: flags.Quiet = False,
) -> None:
    """Simulate a study from the prior, from true values or from a fit. Writes choices.csv and truth.csv."""
    from pdo_fit.cli import outputs
    from pdo_fit.files import staged_folder

    describes_a_model = model.agent or model.free or ((model.model or model.settings) and not model.task)
    if saved and (participants or truth or covariates or describes_a_model):
        raise InputError(
            "A saved fit has its own model and participants. With --fit, give only --design, --seed and the task."
        )
    with model.request() as asked, staged_folder(out) as folder:
        if saved:
            study = pf.load(saved, asked.model.task if model.task else None).simulate(design, seed=seed)
        else:
            study = asked.model.simulate(design, participants, seed=seed, truth=truth, covariates=covariates)
        outputs.write_simulation(study, folder)
    if not quiet:
        print(
            f"Wrote {len(study.choices):,} trials to {out / 'choices.csv'}, and {out / 'truth.csv'}.", file=sys.stderr
        )


_STUDIES = (studies.design, studies.power, studies.recover, studies.calibrate)
for _command in (demo, tasks, agents, check.check, fit, compare.compare, report, loglik, policy, simulate, *_STUDIES):
    app.command()(flags.with_groups(_command))
