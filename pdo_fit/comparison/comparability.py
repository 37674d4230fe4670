"""Before a comparison: refuse fits of different data, and say what else sets the fits apart besides their agents."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from pdo_fit.errors import Finding, InputError, listed
from pdo_fit.model.conditioned import ConditionedModel

_REMEDY = "Scores can be compared only on the same choices. Fit every model to the same file, read in the same way."


def require_same_data(models: Mapping[str, ConditionedModel]) -> None:
    """Covariates may differ, as they are part of a model. Trials, moves and conditions may not."""
    for (first, one), (second, other) in combinations(models.items(), 2):
        if problem := _difference(one, other):
            raise InputError(f"The fits '{first}' and '{second}' are of different data: {problem}. {_REMEDY}")


def _difference(one: ConditionedModel, other: ConditionedModel) -> str | None:
    tables = one.data.table, other.data.table
    if odd := set(one.regression.participants) ^ set(other.regression.participants):
        return f"only one of them has participant{'s' * (len(odd) > 1)} {listed(sorted(odd))}"
    if len(tables[0]) != len(tables[1]):
        return f"they have {len(tables[0]):,} and {len(tables[1]):,} trials"
    moves = tables[0].filter(regex=r"^(action|observation|payoff)_\d+$")
    for name in ("participant", *moves, *one.spec.bound.task.conditions):
        if all(name in table for table in tables):
            a, b = (table[name].reset_index(drop=True) for table in tables)
            numeric = all(map(pd.api.types.is_numeric_dtype, (a, b)))
            same = np.isclose(a, b, rtol=1e-9, atol=0) if numeric else a.astype(object) == b.astype(object)
            if (rows := np.flatnonzero(~(same | (a.isna() & b.isna())))).size:
                return f"{_place(one, rows[0])} has {name} {a[rows[0]]} in one and {b[rows[0]]} in the other"
    horizon = max(conditioned.spec.bound.task.horizon for conditioned in (one, other))
    ours, theirs = (each.trial * horizon + each.step for each in (one.likelihood.decisions, other.likelihood.decisions))
    if (moves := np.setxor1d(ours, theirs, assume_unique=True)).size:
        trial, step = divmod(moves[0], horizon)
        return f"move {step + 1} of {_place(one, trial)} is a free choice in only one of them"
    return None


def _place(conditioned: ConditionedModel, row: int) -> str:
    trial = conditioned.data.table.iloc[row]
    return f"participant {trial['participant']}, trial {trial['trial']}"


def unequal_terms(models: Mapping[str, ConditionedModel]) -> list[Finding]:
    """What differs between fits of different agents, and so could account for a difference in their scores."""
    findings = []
    for name in dict.fromkeys(name for conditioned in models.values() for name in conditioned.spec.bound.parameters):
        roles = {fit: role for fit, conditioned in models.items() if (role := _role(conditioned, name))}
        if _with_the_agent(models, roles):
            message = (
                f"The fits differ in their free or fixed parameters as well as their agent: {name} is "
                f"{_grouped(roles)}. A difference in score may come from that. To compare the agents alone, treat "
                f"{name} alike in all."
            )
            findings.append(Finding("warning", "unequal_parameters", message))
    sizes = {fit: f"{len(conditioned.regression.parameters)}" for fit, conditioned in models.items()}
    if not findings and _with_the_agent(models, sizes):
        message = (
            f"Some agents have parameters that others have no use for: the number that are free is {_grouped(sizes)}."
        )
        findings.append(Finding("note", "unequal_sizes", message))
    tasks = {fit: _task(conditioned) for fit, conditioned in models.items()}
    if len(set(tasks.values())) > 1:
        message = (
            f"The fits assume different tasks: {_grouped(tasks)}. A difference in score may come from that. "
            "Unless it is what you are testing, give all the same options and settings."
        )
        findings.append(Finding("warning", "unequal_tasks", message))
    return findings


def _role(conditioned: ConditionedModel, name: str) -> str | None:
    """How a fit treats a parameter. None if its agent lacks it, or does not plan and so ignores the task's."""
    spec, bound = conditioned.spec, conditioned.spec.bound
    if name in spec.free:
        formula = "".join(spec.free[name].formula.split())
        tails = f" with df {spec.free[name].df:g}" if spec.free[name].df else ""
        return ("free" if formula == "1+(1|participant)" else f"free as {formula}") + tails
    if name not in bound.parameters or (name in bound.task.parameters and (bound.rule or not bound.agent.parameters)):
        return None
    value = spec.fixed.get(name, bound.parameters[name].default)
    return f"fixed at {value if isinstance(value, str) else f'{value:g}'}"


def _task(conditioned: ConditionedModel) -> str:
    task = conditioned.spec.bound.task
    constants = {name: value for name, value in task.compiled.complete({}).items() if name in task.conditions}
    given = {**(task.compiled.options or {}), **{n: v for n, v in constants.items() if n not in conditioned.data.table}}
    settings = [f"{name}={value}" if isinstance(value, str) else f"{name}={value:g}" for name, value in given.items()]
    return f"{task.name}({', '.join(settings)})"


def _with_the_agent(models: Mapping[str, ConditionedModel], roles: Mapping[str, str]) -> bool:
    """Whether some two fits differ in both their role and their agent."""
    pairs = combinations(roles, 2)
    return any(
        roles[a] != roles[b] and models[a].spec.bound.agent.name != models[b].spec.bound.agent.name for a, b in pairs
    )


def _grouped(roles: Mapping[str, str]) -> str:
    return "; ".join(
        f"{role} in {listed(fit for fit in roles if roles[fit] == role)}" for role in dict.fromkeys(roles.values())
    )
