"""Write a model down as JSON values, and make it again from them. No code is stored, and none is run."""

from typing import Any

import numpy as np

from pdo_fit.agents.player import Play, player_for
from pdo_fit.agents.registry import AGENTS
from pdo_fit.choices.table import Choices
from pdo_fit.errors import InputError
from pdo_fit.inference.layout import Layout
from pdo_fit.inference.result import Result
from pdo_fit.inference.setup import Setup, set_up
from pdo_fit.inference.specification import Free, Specification
from pdo_fit.tasks.loading import built_in
from pdo_fit.tasks.task import Task


def describe_model(setup: Setup) -> dict[str, Any]:
    spec, layout, task = setup.spec, setup.layout, setup.spec.player.task
    defaults = {name: each.default for name, each in spec.player.settable.items() if name not in spec.parameters}
    codings = layout.codings.items()
    return {
        "task": {
            "name": task.name,
            "options": task._options,
            "settings": dict(task.settings),
            "learning": task.learning and task.learning.as_json,
            "defaults": {
                n: c.default for n, c in task.conditions.items() if n not in {*task.settings, *setup.data.table}
            },
            "actions": list(task.actions),
            "observations": list(task.observations),
            "horizon": int(task.horizon),
            "fingerprint": fingerprint(setup),
        },
        "model": {
            "agent": spec.player.agent.name,
            "learns": spec.player.learns,
            "fingerprint": _agents_fingerprint(setup),
            "free": {name: _free(free) for name, free in spec.free.items()},
            "fixed": spec.fixed,
            "defaults": defaults,
            "correlate": spec.correlate if isinstance(spec.correlate, bool) else list(spec.correlate),
            "levels": {name: list(map(str, order)) for name, order in spec.levels.items()},
        },
        "links": {name: spec.player.parameters[name].link.name for name in layout.parameters},
        "priors": _priors(layout),
        "factor_levels": {str(variable): list(coding.levels) for variable, coding in codings if coding.levels},
        "centring": {
            str(variable): {"centre": each.centre, "unit": each.unit} for variable, each in codings if not each.levels
        },
    }


def _free(free: Free) -> dict[str, str]:
    priors = {role: prior.exact for role in ("mean", "effects", "sd") if (prior := getattr(free, role))}
    return {"formula": free.formula, **priors, **({"sd_by": free.sd_by} if free.sd_by else {})}


def _priors(layout: Layout) -> list[dict[str, str]]:
    own = [each for each in (*layout.shared, *layout.personal) if each.prior]
    rows = [(each.parameter, "coefficient", each.term, each.prior) for each in own]
    rows += [(each.parameter, "sd", each.label, each.prior) for each in layout.spreads]
    return [{"parameter": name, "kind": kind, "term": term, "prior": str(prior)} for name, kind, term, prior in rows]


def _one_trial(setup: Setup) -> Play:
    """The first cell, at unremarkable values of the free parameters."""
    kernel, cells = setup.likelihood.kernel, setup.likelihood.cells
    player = kernel.player
    values = {name: float(player.parameters[name].generic(np.random.default_rng(0), 1)[0]) for name in kernel.varying}
    conditions = {name: each[0] for name, each in cells.conditions.items()}
    return player.play(kernel.graph, {**dict(kernel.constants), **conditions, **values})


def _agents_fingerprint(setup: Setup) -> float:
    """A number that changes with the agent's policy."""
    return float(sum((np.exp(logs) ** 2).sum() for logs in _one_trial(setup).log_policy))


def fingerprint(setup: Setup) -> list[float]:
    """Numbers that change with the task: the size of its graph, and sums over one trial of its arrays."""
    kernel, steps = setup.likelihood.kernel, _one_trial(setup).problem.steps
    parts = [(step.utility, step.outcome, np.exp(step.log_prior)) for step in steps]
    return [
        float(len(kernel.graph)),
        *(float(sum((part**2).sum() for part in kind)) for kind in zip(*parts, strict=True)),
    ]


def restore(result: Result, task: Task | None) -> Setup:
    """The setup behind a stored result. A task of the user's own has to be given, and such an agent registered."""
    stored, model = result.about["task"], result.about["model"]
    if model["agent"] not in AGENTS:
        raise InputError(
            f"This needs the fit's agent, '{model['agent']}', whose code is not stored. "
            "Call pdo_fit.register_agent for it first, as you did for the fit."
        )
    if task is None:
        if stored["options"] is None:
            raise InputError(
                f"This needs the fit's task, '{stored['name']}', whose code is not stored. "
                "Load it with pdo_fit.load(path, task=...), or give --task FILE.py:FUNCTION."
            )
        task = built_in(stored["name"])(**stored["options"])
    wrong = InputError(
        f"The task given is not the one that was fitted ('{stored['name']}'): check its arrays and options."
    )
    if [list(task.actions), list(task.observations), task.horizon] != [
        stored[k] for k in ("actions", "observations", "horizon")
    ]:
        raise wrong
    task = task.with_settings(**stored["settings"])
    if stored["learning"]:
        task = task.with_learning(**stored["learning"])
    parameters = {**model["fixed"], **{name: Free(**free) for name, free in model["free"].items()}}
    spec = Specification(player_for(task, AGENTS[model["agent"]]), parameters, model["correlate"], model["levels"])
    setup = set_up(spec, Choices(result.tables["trials"], result.tables["left_out"]))
    if not np.allclose(fingerprint(setup), stored["fingerprint"], rtol=1e-8, atol=0):
        raise wrong
    if not np.isclose(_agents_fingerprint(setup), model["fingerprint"], rtol=1e-8, atol=0):
        raise InputError(f"The agent '{model['agent']}' is not the one that was fitted. Register it as it was then.")
    return setup
