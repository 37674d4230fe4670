"""Fit several models to the same choices, each in a folder of its own, and compare them."""

import sys
from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pdo_fit.api.compare import compare
from pdo_fit.api.comparison_folder import file_name, write_comparison
from pdo_fit.api.fit import Fit, write_as_it_stands
from pdo_fit.api.inputs import as_choices
from pdo_fit.api.model import spec_of
from pdo_fit.cli import flags, outputs, task_file
from pdo_fit.cli.model_file import Request, assignment, read_model_file, request, tell
from pdo_fit.comparison.comparability import require_same_data
from pdo_fit.comparison.compare import Comparison
from pdo_fit.errors import InputError, require_known
from pdo_fit.files import staged_folder
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.defaults import resolve
from pdo_fit.pomdp.guide import GUIDES
from pdo_fit.posterior import reuse, storage
from pdo_fit.posterior.fit import Sampler, settle_seed
from pdo_fit.posterior.fit_tables import review_of
from pdo_fit.report.verdict import verdict


def fit_and_compare(
    files: list[Path],
    covariates: Path | None,
    models: flags.Rivals,
    sampling: flags.Sampling,
    out: Path,
    seed: int,
    given: Collection[str],
    quiet: bool,
) -> Comparison:
    """`given` says which of `out` and `seed` the user chose. Without a seed, a fit that is there may have any."""
    sampler, seed = Sampler(**sampling.given()), settle_seed(seed)

    def say(sentence: str) -> None:
        if not quiet:
            print(sentence, file=sys.stderr)

    with ExitStack() as stack:
        rivals = _requests(models, stack)
        # Whatever can refuse a model comes before the first fit.
        data = {name: asked.read_as_filed(files, covariates) for name, asked in rivals.items()}
        conditioned = {name: _conditioned(name, asked, data[name]) for name, asked in rivals.items()}
        require_same_data(conditioned)
        of_reading = (finding for each in conditioned.values() for finding in each.data._findings)
        tell(dict.fromkeys(finding for finding in of_reading if finding.level != "note"))
        outputs.tell_left_out(next(iter(data.values())))

        fits, scratch = {}, stack.enter_context(staged_folder(out))
        for place, (name, asked) in enumerate(rivals.items(), start=1):
            folder, which = out / file_name(name), f"{name} ({place} of {len(rivals)})"
            found = _stored(folder, conditioned[name], sampler, seed if "seed" in given else None, "out" in given)
            if isinstance(found, Fit):
                say(f"Reusing the fit of {which} in {folder}.")
                fits[name] = _finished(found, folder)
            else:
                say(f"Fitting {which}. {found}".rstrip())
                # It would link to the new fit's report, if the command were stopped.
                (out / "comparison.html").unlink(missing_ok=True)
                fits[name] = outputs.fit_into(folder, asked.model, data[name], sampler, seed, quiet)
            say(f"{name}: {verdict(fits[name]).headline}")
        say("Comparing them. A model that learns may be fitted again, without its later trials.")
        result = compare(fits, seed=seed)
        write_comparison(result, fits, scratch, seed, {name: f"{file_name(name)}/report.html" for name in fits})
    return result


def _line_up(models: flags.Rivals) -> list[tuple[str, Path | None, str | None]]:
    """Each rival's name, model file and agent."""
    paths, agents = models.models or [], flags.names(models.agents)
    if len(paths) > 1:
        of_files = [(path.stem, path, None) for path in paths]
        return [(f"{path.stem}_{agent}", path, agent) for path in paths for agent in agents] or [*of_files]
    path = paths[0] if paths else None
    file = read_model_file(path) if path else {}
    if "mixture" in file:
        raise InputError(f"{path} describes one mixture. Give each of its rivals a --model file too.")
    if not agents:
        task = models.task or file.get("task", "tmaze")
        if task_file.is_file_reference(task):
            raise InputError("Name the agents to compare in a task of your own, as in --agent pdo --agent habit.")
        require_known([task], GUIDES, "task")
        agents = list(dict.fromkeys(filter(None, [file.get("agent"), *GUIDES[task].agents])))
    return [(agent, path, agent) for agent in agents]


def _requests(models: flags.Rivals, stack: ExitStack) -> dict[str, Request]:
    """What is said of a parameter goes to those rivals that have it."""
    line_up = _line_up(models)
    if len(line_up) < 2:
        raise InputError("Give two or more agents, as in --agent pdo --agent habit, or none for the task's usual ones.")
    if twice := [name for name, count in Counter(file_name(name).lower() for name, *_ in line_up).items() if count > 1]:
        raise InputError(f"Two models are called {twice[0]}. Name each agent once, or rename a model file.")
    flagged, freed = {assignment(text)[0]: text for text in models.settings or []}, flags.names(models.free)
    rivals: dict[str, Request] = {}
    known: set[str] = set()
    for name, path, agent in line_up:
        task = models.task or (read_model_file(path) if path else {}).get("task", "tmaze")
        # A task's file is run only if the command names it, and `request` refuses one that a model file names.
        options = task_file.options_of(task_file.find_factory(task)) if task in (models.task, *GUIDES) else []
        with request(models.task, agent, path, [flagged[each] for each in options if each in flagged]) as bare:
            own = {*options, *bare.bound.quantities}
        settings = [text for each, text in flagged.items() if each in own]
        own_free = [each for each in freed if each in own]
        rivals[name] = stack.enter_context(request(models.task, agent, path, settings, own_free))
        known |= own
    require_known(flagged, sorted(known), "name", "--set")
    require_known(freed, sorted(known), "parameter", "--free")
    for name, asked in rivals.items():
        require_known(asked.parameters, sorted(known), "parameter", "[parameters]")
        parameters = {each: given for each, given in asked.parameters.items() if each in asked.bound.quantities}
        rivals[name] = replace(asked, parameters=parameters)
    return rivals


def _conditioned(name: str, asked: Request, data: object) -> ConditionedModel:
    try:
        spec = spec_of(asked.model)
        return resolve(spec, as_choices(data, spec))
    except InputError as error:
        raise InputError(f"For {name}: {error}") from error


def _stored(
    folder: Path, conditioned: ConditionedModel, sampler: Sampler, seed: int | None, is_chosen: bool
) -> Fit | str:
    """The fit that is there, or else what to say of why it is not used."""
    path = folder / "fit.nc"
    if not path.exists():
        return ""
    try:
        result = storage.load(path)
    except InputError:
        return f"It replaces {path}, which cannot be read."
    if part := reuse.difference(result, conditioned, sampler, seed):
        if part == "data" and not is_chosen:
            raise InputError(f"{path} is a fit of other data. Say with --out where to write.")
        return f"It replaces {path}, which differs in its {part}."
    return Fit(result, conditioned=conditioned)


def _finished(fit: Fit, folder: Path) -> Fit:
    """The command that made the fit may have been stopped once it had saved the draws."""
    review = review_of(fit)
    if review.missing():
        review.complete()
        write_as_it_stands(review.result, folder / "fit.nc")
    with staged_folder(folder) as scratch:
        outputs.write_report(fit, scratch)
    return fit
