"""Settle what the user left open: which parameters are free, and their priors."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.mixture import members_of
from pdo_fit.data.choices import Choices
from pdo_fit.errors import Finding, InputError, listed
from pdo_fit.model.conditioned import ConditionedModel, condition_on
from pdo_fit.model.fisher import by_effect
from pdo_fit.model.formula_checks import formula_findings
from pdo_fit.model.identifiability import (
    IDENTICAL,
    confounded,
    contrast_between,
    generic_information,
    generic_values,
    label,
)
from pdo_fit.model.priors import Prior
from pdo_fit.model.specification import Free, Specification
from pdo_fit.model.stakes import stakes
from pdo_fit.pomdp.compiled import DYNAMICS


def _candidates(spec: Specification) -> tuple[list[str], list[str], list[str]]:
    """The utility parameters; those and all others that are free if identified; and the prior policy's."""
    found: tuple[list[str], list[str], list[str]] = [], [], []
    for component, bound in members_of(spec.bound):
        for names, own in zip(found, _candidates_of(bound), strict=True):
            names += [name for name in component.outer(own).values() if name not in names]
    return found


def _candidates_of(bound: BoundAgent) -> tuple[list[str], list[str], list[str]]:
    task = bound.task

    def open_in(rule: str) -> list[str]:
        return [
            name for name in task.compiled.needs(rule) if name in task.parameters and not task.parameters[name].fixed
        ]

    of_utility = [name for name in open_in("utility") if name not in task.compiled.needs(*DYNAMICS)]
    habits = [*(bound.habits.values() if bound.agent.frees_habits else ()), *open_in("prior_policy")]
    of_learning = open_in("between")
    of_learning += task.learning.free_if_identified if task.learning else []
    return of_utility, [*of_utility, *bound.agent.free_if_identified, *of_learning], habits


def open_parameters(spec: Specification) -> list[str]:
    """The parameters that the user freed, and those that are free unless the user or the data rule it out."""
    _, optional, habits = _candidates(spec)
    return [*spec.bound.agent.free, *optional, *habits, *spec.free]


def resolve(spec: Specification, data: Choices) -> ConditionedModel:
    """Free what is free by default and identified in `data`, fill in priors, and report what remains confounded."""
    spec = replace(spec, bound=spec.bound.current())
    bound, named = spec.bound, spec.parameters
    centres = link_centres(spec, data.table)
    of_utility, optional, habits = _candidates(spec)
    wanted = {**dict.fromkeys(open_parameters(spec), Free()), **named}
    free = {
        name: replace(given, mean=given.mean or Prior("Normal", (centres[name], bound.parameters[name].spread)))
        for name, given in wanted.items()
        if isinstance(given, Free)
    }
    if not free:
        raise InputError(
            "Every parameter is fixed, so there is nothing to estimate. Free one, or ask for the log-likelihood."
        )
    widest = condition_on(replace(spec, parameters=wanted | free), data)
    if not len(widest.likelihood.decisions.trial):
        raise InputError("The data hold no choices: every move is forced, missed, or the only one on offer.")
    widest.likelihood.require_possible()
    information = by_effect(
        widest.regression, *generic_information(widest.likelihood, centres, len(widest.regression.design_rows))
    )

    # Utility parameters go before the agent's own, which may be identified once those are fixed.
    findings = []
    trade_offs = [tuple(map(label, group)) for group in confounded(widest.regression, information, list(free))]
    trade_offs = [
        group for group in trade_offs if len(group) > 1 or group[0] in named or group[0] not in optional + habits
    ]
    for droppable, only_if_idle in ((optional + habits, True), (of_utility, False), (optional, False)):
        for group in confounded(widest.regression, information, list(free)):
            names = list(dict.fromkeys(effect.parameter for effect in group))
            dropped = [name for name in names if name in droppable and name in free and name not in named]
            if dropped and (len(group) == 1 or not only_if_idle):
                findings.append(_fixed(spec, dropped, [name for name in names if name not in dropped]))
                free = {name: each for name, each in free.items() if name not in dropped}
    findings += [
        _not_identified([label(effect) for effect in group])
        for group in confounded(widest.regression, information, list(free))
    ]

    conditioned = (
        widest
        if len(free) == len(widest.spec.free)
        else condition_on(replace(spec, parameters={**named, **free}), data)
    )
    for pair in _identical_components(conditioned, centres):
        findings.append(_identical(*pair))
        trade_offs.append(pair)
    return replace(
        conditioned, findings=(*data._findings, *findings, *formula_findings(conditioned)), confounded=tuple(trade_offs)
    )


def link_centres(spec: Specification, table: pd.DataFrame) -> dict[str, float]:
    """Where each parameter's default prior is centred, on its link scale."""
    centres = {name: parameter.centre for name, parameter in spec.bound.parameters.items()}
    for member in reversed(members_of(spec.bound)):  # a shared β is centred for the first component that has it
        if beta := member.component.outer(member.bound.parameters).get("beta"):
            centres[beta] = float(np.log(2 / stakes(member.bound, member.values(spec.fixed), table)))
    return centres


def _identical_components(conditioned: ConditionedModel, centres: dict[str, float]) -> list[tuple[str, str]]:
    """The pairs in a mixture that choose alike in these data, whatever the parameters' values."""
    if (components := conditioned.components) is None:
        return []
    values = generic_values(components.varying, centres, len(conditioned.regression.design_rows))
    links = [components.bound.parameters[name].link for name in components.varying]
    logs = components.by_decision(np.stack([link.inverse(row) for link, row in zip(links, values, strict=True)]))
    pairs = combinations(zip(components.bound.names, logs, strict=True), 2)
    return [(one, other) for (one, a), (other, b) in pairs if contrast_between(a, b) <= IDENTICAL]


def _identical(one: str, other: str) -> Finding:
    message = (
        f"The components {one} and {other} cannot be told apart: they give every choice in these data the same "
        "probability, so their shares are not identified. Keep one of them, or make them differ."
    )
    return Finding("untrusted", "not_identified", message)


def _fixed(spec: Specification, dropped: list[str], kept: list[str]) -> Finding:
    settings = listed(f"{name} is fixed at {spec.bound.parameters[name].default}" for name in dropped)
    if len(dropped) + len(kept) == 1:
        return Finding("note", "fixed", f"{settings}: it has no effect on any choice in these data.")
    message = f"{settings}: under the conditions in these data, {listed([*kept, *dropped], 20)} trade off exactly."
    if kept:
        message += f" An effect on {listed(kept, 20)} may really be one on {listed(dropped)}."
    return Finding(
        "note", "fixed", f"{message} To tell them apart, vary more payoffs between each participant's trials."
    )


def _not_identified(labels: list[str]) -> Finding:
    if len(labels) == 1:
        message = (
            f"{labels[0]} is not identified: the choices say nothing of it, so its estimate is just its prior. Fix or "
            "remove it."
        )
    else:
        message = (
            f"{listed(labels, 20)} are not identified: they are confounded, so that some change in all of them "
            "together leaves every choice as likely as before, and their estimates rest on the priors. Fix or remove "
            "one of them, or vary more conditions between each participant's trials."
        )
    return Finding("untrusted", "not_identified", message)
