"""Read each trial's conditions, and refuse those that cannot be what the experimenter set."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pdo_fit.data.tables.rows import Problems, Rows, not_a_number
from pdo_fit.errors import InputError, require_known
from pdo_fit.pomdp.compiled import DYNAMICS, Context
from pdo_fit.pomdp.task import Task

_EVIDENCE = 5  # the trials with an outcome, and without it, from which a perfect match is no coincidence


def constants(conditions: Any, task: Task) -> dict[str, float]:
    """The checked `conditions` argument of `read_choices`."""
    if conditions is None:
        return {}
    if not isinstance(conditions, Mapping):
        raise InputError(f"conditions must be a dict from a condition's name to a number, not {conditions!r}.")
    require_known(conditions, task.conditions, "condition")
    for name, value in conditions.items():
        if np.ndim(value):
            raise InputError(f"{name} must be one number. To vary it between trials, make it a column.")
        task.conditions[name].check(name, value)
        if task.settings.get(name, value) != value:
            raise InputError(f"{name} is set twice, to {task.settings[name]:g} and to {value:g}. Remove one.")
    return {name: float(value) for name, value in conditions.items()}


def read_condition(rows: Rows, name: str, task: Task, constant: float | None, problems: Problems) -> np.ndarray:
    """A condition's column, with NaN wherever a problem was found."""
    condition, cells = task.conditions[name], rows[name]
    values = cells.numbers()
    if condition.support == "binary":
        values = np.where(np.isnan(values), cells.truths(), values)
    if constant is not None:
        values[cells.empty()] = constant
    problems.at(np.isnan(values), lambda row: not_a_number(rows, row, name))
    outside = ~np.isnan(values) & ~condition.allows(values)
    problems.at(outside, lambda row: f"{rows.cell(row, name)}, but {name} {condition.rule}.")
    values[outside] = np.nan
    if constant is not None:
        problems.at(
            np.abs(values - constant) > 1e-9 * abs(constant),
            lambda row: f"{rows.cell(row, name)}, but {name} is also set to {constant:g}.",
            "Remove the setting or the column.",
        )
    return values


def refuse_mirrors(
    rows: Rows,
    conditions: Mapping[str, np.ndarray],
    actions: np.ndarray,
    observations: np.ndarray,
    task: Task,
    problems: Problems,
) -> None:
    """Refuse a payoff that is above zero exactly when it was received: the column holds the outcome, not the stake."""
    played = actions[:, 1] >= 0
    payoffs = set(task.compiled.needs("utility")) - set(task.compiled.needs(*DYNAMICS, "available", world=True))
    for name in (name for name in conditions if name in payoffs and name in rows):
        usable = played & ~np.isnan(conditions[name])
        paid = conditions[name][usable] > 0
        if min(paid.sum(), (~paid).sum()) < _EVIDENCE:
            continue
        if _mirrors(name, paid, actions[usable, 1:], observations[usable, 1:], task):
            problems.add(
                f"{rows.files[0]}: {rows.title(name)} is above 0 exactly on the trials where it was paid, so it "
                f"mirrors the outcome. {name} must be what was at stake, whatever happened. Correct the column, or "
                f"remove it and set {name} under [settings]."
            )


def _mirrors(name: str, paid: np.ndarray, actions: np.ndarray, seen: np.ndarray, task: Task) -> bool:
    """Whether `paid` marks just the trials in which the condition entered the utility of some move, or of one move."""
    utility = task.compiled.utility(Context(), task.compiled.complete({name: np.array([0.0, 1.0])}))
    change = (utility[..., -1] - utility[..., 0]).sum(axis=(1, 2))
    enters = np.broadcast_to(change != 0, (len(task.actions), len(task.observations)))
    received = (seen >= 0) & enters[np.maximum(actions, 0), np.maximum(seen, 0)]
    last = received[np.arange(len(seen)), (actions >= 0).sum(axis=1) - 1]
    if not any(np.array_equal(paid, event) for event in (received.any(axis=1), last, *received.T)):
        return False
    # Nobody seeks a cost exactly when it is charged, but a sharp player may seek a gain exactly when there is one.
    # So a gain counts only where the same actions also went unpaid.
    taken = [{row.tobytes() for row in actions[side][:10_000]} for side in (paid, ~paid)]
    return bool(change.sum() < 0 or taken[0] & taken[1])
