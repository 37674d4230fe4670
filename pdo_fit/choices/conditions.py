"""Read each trial's conditions, and refuse those that cannot be what the experimenter set."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pdo_fit.choices.rows import Problems, Rows, not_a_number
from pdo_fit.errors import InputError, require_known
from pdo_fit.tasks.task import DYNAMICS, Context, Task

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
    payoffs = set(task._needs("utility")) - set(task._needs(*DYNAMICS, "available", world=True))
    for name in (name for name in conditions if name in payoffs and name in rows):
        usable = played & ~np.isnan(conditions[name])
        paid = conditions[name][usable] > 0
        if min(paid.sum(), (~paid).sum()) < _EVIDENCE:
            continue
        if event := next(_mirrored(paid, actions[usable], observations[usable], _is_cost(name, task), task), None):
            problems.add(
                f"{rows.files[0]}: {rows.title(name)} is above 0 exactly on the trials with {event}, so it mirrors the "
                f"outcome. {name} must be what was at stake, whatever happened. Correct the column, or remove it and "
                f"set {name} under [settings]."
            )


def _is_cost(name: str, task: Task) -> bool:
    utility = task._utility(Context(), task._complete({name: np.array([0.0, 1.0])}))
    return bool(utility[..., -1].sum() < utility[..., 0].sum())


def _mirrored(paid: np.ndarray, actions: np.ndarray, seen: np.ndarray, cost: bool, task: Task) -> Iterator[str]:
    """The events that happen on just the `paid` trials.

    A sharp player may seek a gain exactly when there is one, so a gain counts only where the same actions were also
    unpaid. Nobody seeks a cost exactly when it is charged.
    """
    if not cost:
        taken = [{row.tobytes() for row in actions[side][:10_000]} for side in (paid, ~paid)]
        if not taken[0] & taken[1]:
            return
    last = seen[np.arange(len(seen)), (actions >= 0).sum(axis=1)]
    for place, label in enumerate(task.observations):
        matches = seen[:, 1:] == place
        if any(np.array_equal(paid, event) for event in (matches.any(axis=1), last == place, *matches.T)):
            yield f"the observation {label}"
    for place, label in enumerate(task.actions if cost else ()):
        if np.array_equal(paid, (actions == place).any(axis=1)):
            yield f"the action {label}"
