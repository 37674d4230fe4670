"""Write a model down as JSON values, and make it again from them. No code is stored, and none is run."""

from dataclasses import replace
from typing import Any

from pdo_fit.agents.base import Agent
from pdo_fit.agents.bound import bind
from pdo_fit.agents.mixture import BoundMixture
from pdo_fit.agents.registry import BUILT_IN, mark_of, stored_agent
from pdo_fit.data.choices import Choices
from pdo_fit.errors import InputError
from pdo_fit.likelihood.format_1 import of_first_trial
from pdo_fit.model import mixtures
from pdo_fit.model.conditioned import ConditionedModel, condition_on
from pdo_fit.model.regression import Regression
from pdo_fit.model.specification import Free, Specification
from pdo_fit.pomdp.task import Task
from pdo_fit.posterior import fingerprints, fingerprints_1
from pdo_fit.posterior.result import Result
from pdo_fit.tasks import built_in


def describe_model(conditioned: ConditionedModel) -> dict[str, Any]:
    """What a fit records of its model: the declaration, and a fingerprint of what its code computes on the data."""
    if conditioned.spec.format_1:
        return declaration(conditioned)
    return {**declaration(conditioned), "fingerprint": fingerprints.of_data(conditioned)}


def declaration(conditioned: ConditionedModel) -> dict[str, Any]:
    """The task, the model and its priors. Format 1 has its own fingerprints among them."""
    spec, regression, task = conditioned.spec, conditioned.regression, conditioned.spec.bound.task
    stated = {*spec.parameters, *spec.bound.uneven}
    defaults = {name: each.default for name, each in spec.bound.settable.items() if name not in stated}
    codings = regression.codings.items()
    described: dict[str, Any] = {
        "task": {
            "name": task.name,
            "options": task.compiled.options,
            "settings": dict(task.settings),
            "learning": task.learning and task.learning.as_json,
            "defaults": {
                n: c.default for n, c in task.conditions.items() if n not in {*task.settings, *conditioned.data.table}
            },
            "actions": list(task.actions),
            "observations": list(task.observations),
            "horizon": int(task.horizon),
        },
        "model": {
            "agent": spec.bound.agent.name,
            **mark_of(spec.bound.agent),
            "learns": spec.bound.learns,
            "free": {name: _free(free) for name, free in spec.free.items()},
            "fixed": spec.fixed,
            "defaults": defaults,
            "correlate": spec.correlate if isinstance(spec.correlate, bool) else list(spec.correlate),
            "levels": {name: list(map(str, order)) for name, order in spec.levels.items()},
        },
        "links": {name: spec.bound.parameters[name].link.name for name in regression.parameters},
        "priors": _priors(regression),
        "factor_levels": {str(variable): list(coding.levels) for variable, coding in codings if coding.levels},
        "centring": {
            str(variable): {"centre": each.centre, "unit": each.unit} for variable, each in codings if not each.levels
        },
    }
    if isinstance(spec.bound, BoundMixture):
        described["model"]["mixture"] = mixtures.as_json(spec.bound, spec.parameters)
    if spec.format_1:
        described["task"]["fingerprint"], described["model"]["fingerprint"] = of_first_trial(conditioned.likelihood)
        described["model"]["format_1"] = True
    return described


def _free(free: Free) -> dict[str, Any]:
    priors = {role: prior.exact for role in ("mean", "effects", "sd") if (prior := getattr(free, role))}
    population = {"sd_by": free.sd_by, "df": free.df and float(free.df)}
    return {"formula": free.formula, **priors, **{name: value for name, value in population.items() if value}}


def _priors(regression: Regression) -> list[dict[str, str]]:
    own = [each for each in (*regression.group_level, *regression.individual) if each.prior]
    rows = [(each.parameter, "coefficient", each.term, each.prior) for each in own]
    rows += [(each.parameter, "sd", each.label, each.prior) for each in regression.sds]
    return [{"parameter": name, "kind": kind, "term": term, "prior": str(prior)} for name, kind, term, prior in rows]


def restore(result: Result, task: Task | None) -> ConditionedModel:
    """The model behind a stored result. A task of the user's own has to be given, and such an agent registered."""
    stored, model = result.about["task"], result.about["model"]
    agents = [_agent(entry) for entry in _agent_entries(model)]
    if task is None:
        if stored["options"] is None:
            raise InputError(
                f"This needs the fit's task, '{stored['name']}', whose code is not stored. "
                "Load it with pdo_fit.load(path, task=...), or give --task FILE.py:FUNCTION."
            )
        task = built_in(stored["name"])(**stored["options"])
    declared = {"actions": list(task.actions), "observations": list(task.observations), "horizon": task.horizon}
    if changed := [part for part, value in declared.items() if value != stored[part]]:
        raise _not_as_fitted(result, changed[0])
    task = task.with_settings(**stored["settings"])
    if stored["learning"]:
        task = task.with_learning(**stored["learning"])
    parameters = {**model["fixed"], **{name: Free(**free) for name, free in model["free"].items()}}
    format_1 = model.get("format_1", False)
    bound = (
        mixtures.from_json(task, model["mixture"], agents) if "mixture" in model else bind(task, agents[0], format_1)
    )
    spec = Specification(bound, parameters, model["correlate"], model["levels"], format_1)
    return _verified(result, spec, Choices(result.tables["trials"], result.tables["left_out"]))


def _agent_entries(model: dict[str, Any]) -> list[dict[str, Any]]:
    """The parts of a stored model that each name an agent."""
    return model["mixture"]["components"] if "mixture" in model else [model]


def _agent(entry: dict[str, Any]) -> Agent:
    if (agent := stored_agent(entry["agent"], entry.get("standard", False))) is None:
        raise InputError(
            f"This needs the fit's agent, '{entry['agent']}', whose code is not stored. "
            "Call pdo_fit.register_agent for it first, as you did for the fit."
        )
    return agent


def up_to_date(conditioned: ConditionedModel, result: Result) -> ConditionedModel:
    """A fit's setup, checked again if anything that its code reads, such as a global, has changed since it was made."""
    bound = conditioned.spec.bound.current()
    if bound == conditioned.spec.bound:
        return conditioned
    return _verified(result, replace(conditioned.spec, bound=bound), conditioned.data)


def _verified(result: Result, spec: Specification, data: Choices) -> ConditionedModel:
    """The model on its data, provided that it computes what it did when it was fitted."""
    try:
        conditioned = condition_on(spec, data)
    except InputError as error:
        raise InputError(
            f"{_not_as_fitted(result, 'rules')} With it, the fit's own data are refused: {error}"
        ) from error
    if spec.format_1:
        changed = fingerprints_1.first_difference(result, conditioned)
    else:
        changed = fingerprints.first_difference(result.about["fingerprint"], fingerprints.of_data(conditioned))
    if changed:
        raise _not_as_fitted(result, changed)
    return conditioned


def _not_as_fitted(result: Result, part: str) -> InputError:
    task = result.about["task"]["name"]
    unmarked = [each["agent"] for each in _agent_entries(result.about["model"]) if not each.get("standard")]
    agent = "' or '".join(dict.fromkeys(each for each in unmarked if each not in BUILT_IN))
    if part == fingerprints.POLICY and agent:
        message = (
            f"The agent '{agent}' is not the one that was fitted: it now chooses differently in the task '{task}'. "
            "Register it as it was then, with any globals that it or the task reads, or fit again."
        )
    else:
        message = (
            f"The task given is not the one that was fitted ('{task}'): it differs in its {part}. Put its code and "
            "options back as they were, with any globals that it reads, or fit again."
        )
    if result.about["model"].get("format_1"):
        message += " If you have changed nothing, the fit rests on a fault of pdo-fit 0.1.0 that has been corrected."
    return InputError(message)
