"""Check trials against the task: their conditions, and that its world can produce each, by forward filtering."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pdo_fit.data.choices import NONE
from pdo_fit.data.tables.labels import UNKNOWN
from pdo_fit.data.tables.reshape import Trials
from pdo_fit.data.tables.rows import Problems, Rows, not_a_number
from pdo_fit.data.tables.text_column import groups
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.pomdp.compiled import DYNAMICS, Context
from pdo_fit.pomdp.support import Support
from pdo_fit.pomdp.task import Task

_PLAIN = 64  # the most sets of conditions that a task evaluates without compiling
_MANY = 20_000  # from this many sets of conditions, compiling is quicker
_CELLS = 2**22  # the size of the largest array in one batch
_EVIDENCE = 5  # the trials with an outcome, and without it, from which a perfect match is no coincidence


class Ending(IntEnum):
    COMPLETE = 0
    MISSED = 1
    UNREAD = 2  # a label or a condition has been refused already
    AFTER_END = 3
    UNAVAILABLE = 4
    IMPOSSIBLE = 5
    UNRECORDED = 6


class Paths(NamedTuple):
    """Distinct trials. A walk fills in `outcome` and the `step` at which it arose, and cuts the moves short there."""

    actions: np.ndarray
    observations: np.ndarray
    outcome: np.ndarray
    step: np.ndarray
    certain: np.ndarray


class Checked(NamedTuple):
    """The `[trial, step]` actions and observations that count.

    Attributes:
        missed: Which trials a missed response cut short.
        certain: The observation after each trial's last move where only one was possible, and otherwise NONE.
    """

    actions: np.ndarray
    observations: np.ndarray
    missed: np.ndarray
    certain: np.ndarray


def check(trials: Trials, conditions: Mapping[str, np.ndarray], task: Task, problems: Problems) -> Checked:
    """Add a problem for each trial that the task cannot produce."""
    needs = set(task.compiled.needs(*DYNAMICS, "between", "available", world=True))
    needs |= {default for name in needs if isinstance(default := task.compiled.quantities[name].default, str)}
    values = {name: column for name, column in conditions.items() if name in needs}
    group, first = groups([*values.values(), *trials.actions.T, *trials.observations.T], len(trials.rows))
    values = {name: column[first] for name, column in values.items()}
    paths = Paths(trials.actions[first], trials.observations[first], *np.zeros((3, len(first)), np.int32))
    for column in values.values():
        paths.outcome[np.isnan(column)] = Ending.UNREAD
    for batch, which, distinct in _batches(values, paths.outcome == Ending.COMPLETE, task):
        _walk(task, paths, batch, which, distinct)

    def describe(trial: int) -> str:
        path = group[trial]
        return _explain(trials, trial, paths, path, {name: column[path] for name, column in values.items()}, task)

    for outcome in (Ending.AFTER_END, Ending.UNAVAILABLE, Ending.IMPOSSIBLE, Ending.UNRECORDED):
        remedy = "Correct the file, or the task's settings if they are not the experiment's."
        problems.at((paths.outcome == outcome)[group], describe, remedy)
    steps = slice(task.horizon + 1)
    missed = (paths.outcome == Ending.MISSED)[group]
    return Checked(paths.actions[group, steps], paths.observations[group, steps], missed, paths.certain[group])


def _batches(
    values: Mapping[str, np.ndarray], usable: np.ndarray, task: Task
) -> Iterator[tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]]:
    """Some paths, which set of conditions each has, and those sets."""
    places = np.flatnonzero(usable)
    which, first = groups((column[places] for column in values.values()), len(places))
    order = np.argsort(which, kind="stable")
    first, places, which = places[first], places[order], which[order]
    width = max(task.compiled.n_states, len(task.observations))
    most_paths, most_sets = _CELLS // width, max(1, _CELLS // (task.compiled.n_states * width * len(task.actions)))
    if len(first) < _MANY:
        most_sets = min(most_sets, _PLAIN)
    start = 0
    while start < len(places):
        low = which[start]
        stop = min(start + most_paths, np.searchsorted(which, low + most_sets))
        sets = first[low : which[stop - 1] + 1]
        yield places[start:stop], which[start:stop] - low, {name: column[sets] for name, column in values.items()}
        start = stop


def _walk(task: Task, paths: Paths, batch: np.ndarray, which: np.ndarray, conditions: dict[str, np.ndarray]) -> None:
    # Parameters lie inside their supports, where they rule out nothing that another value would allow.
    inside = {name: each.link.inverse(each.centre) for name, each in task.parameters.items()}
    values = task.compiled.complete({**inside, **conditions})
    sets = which[-1] + 1
    world = task.compiled.dynamics(values, world=True, names=(*DYNAMICS, "between"))
    starts = world["initial"] > 0
    if "between" in world:
        # Each trial is judged alone, so the one before may have ended in any state.
        starts = starts | (world["between"] > 0).any(axis=0)
    states = starts.T[which % starts.shape[1]]
    moves, shows = Support(world["transition"]), Support(world["observation"])
    contexts: list[Context | None] = [Context()]
    context = np.zeros(len(batch), int)
    going = np.ones(len(batch), bool)

    def halt(where: np.ndarray, outcome: Ending, step: int) -> None:
        where = where & going
        paths.outcome[batch[where]], paths.step[batch[where]] = outcome, step
        going[where] = False
        if outcome <= Ending.MISSED:
            paths.actions[batch[where], step:] = paths.observations[batch[where], step:] = NONE

    for step in range(task.first_observation is None, paths.actions.shape[1]):
        if not going.any():
            break
        action, seen = paths.actions[batch, step], paths.observations[batch, step]
        if task.compiled.world_changes and 1 < step <= task.horizon:
            now = task.compiled.dynamics(values, world=True, step=step - 1)
            moves, shows = Support(now["transition"]), Support(now["observation"])
        if step:
            offered = _offered(task, contexts, values, sets)[context, :, which]
            over = ~offered.any(axis=1)
            taken = np.maximum(action, 0)
            later = (paths.actions[batch, step:] != NONE).any(axis=1)
            halt(over & ~later, Ending.COMPLETE, step)
            halt(over & (action >= 0), Ending.AFTER_END, step)
            halt(~over & (action == NONE), Ending.MISSED, step)
            halt(action == UNKNOWN, Ending.UNREAD, step)
            halt(~over & ~offered[np.arange(len(batch)), taken], Ending.UNAVAILABLE, step)
            going_on = ~over
            states, showing = moves.reached(states, which, taken), shows
        else:
            taken, showing = np.zeros(len(batch), int), Support(world["first_observation"][None])
            going_on = going
        halt(seen == UNKNOWN, Ending.UNREAD, step)
        possible = showing.reached(states, which, taken)
        paths.certain[batch[going]] = np.where(possible.sum(axis=1) == 1, possible.argmax(axis=1), NONE)[going]
        unrecorded = going & (seen == NONE) & ((action != NONE) | (step == 0))
        followed = (paths.actions[batch, step + 1 : step + 2] != NONE).any(axis=1)
        halt(unrecorded & followed & (possible.sum(axis=1) > 1), Ending.UNRECORDED, step)
        # Where only one observation is possible, a blank can mean nothing else.
        seen = np.where(seen < 0, possible.argmax(axis=1), seen)
        paths.observations[batch[going & followed & unrecorded], step] = seen[going & followed & unrecorded]
        halt((action != NONE if step else going) & ~possible[np.arange(len(batch)), seen], Ending.IMPOSSIBLE, step)
        states &= showing.giving(seen, which, taken)

        going_on = going_on & going
        move, first = groups([np.where(going_on, context, -1), action, seen], len(batch))
        after = [
            task.compiled.advance(before, task.actions[action[row]] if step else None, task.observations[seen[row]])
            if going_on[row] and (before := contexts[context[row]]) is not None
            else None
            for row in first.tolist()
        ]
        places = {each: place for place, each in enumerate(dict.fromkeys(after))}
        contexts, context = list(places), np.array([places[each] for each in after])[move]


def _offered(task: Task, contexts: list[Context | None], values: Mapping[str, np.ndarray], sets: int) -> np.ndarray:
    """`[context, action, set of conditions]`. A trial is over where nothing is on offer."""
    offered = np.zeros((len(contexts), len(task.actions), sets), bool)
    for place, each in enumerate(contexts):
        for name, offers in (task.compiled.offers(each, values) if each is not None else {}).items():
            offered[place, task.actions.index(name)] = offers
    return offered


def _explain(trials: Trials, trial: int, paths: Paths, path: int, values: Mapping[str, float], task: Task) -> str:
    outcome, step = paths.outcome[path], paths.step[path]
    actions, observations = paths.actions[path], paths.observations[path]
    moves = [
        ":".join(labels[code] for labels, code in ((task.actions, action), (task.observations, seen)) if code >= 0)
        for action, seen in zip(actions[:step], observations[:step], strict=True)
    ]
    after = f" after {' '.join(filter(None, moves))}" if any(moves) else ""
    needs = (
        task.compiled.needs("available")
        if outcome == Ending.UNAVAILABLE
        else task.compiled.needs(*DYNAMICS, world=True)
    )
    full = task.compiled.complete(values)
    given = listed(f"{name} is {full[name]:g}" for name in needs if name in task.conditions)
    given = f", where {given}" if given else ""
    if outcome == Ending.AFTER_END:
        why = f", at the task's horizon of {task.horizon}" if step > task.horizon else ""
        return f"{trials.cell(trial, step, 'action')}, but the trial has ended{after}{why}."
    if outcome == Ending.UNAVAILABLE:
        return f"{trials.cell(trial, step, 'action')}, but {task.actions[actions[step]]} is not on offer{after}{given}."
    cell = trials.cell(trial, step, "observation")
    if outcome == Ending.UNRECORDED:
        return f"{cell}, but the next move depends on what was seen."
    cause = f"the action {task.actions[actions[step]]}" if step else "the start of a trial"
    return f"{cell}, but {cause} cannot give {task.observations[observations[step]]}{after}{given}."


def refuse_unfinished(
    trials: Trials, checked: Checked, last_moves: Sequence[int], task: Task, problems: Problems
) -> None:
    """A file's columns may stop short of the horizon, at `last_moves`, provided that no trial goes on past them."""
    last = np.array(last_moves)[trials.rows.file]
    unfinished = checked.missed & ((checked.actions >= 0).sum(axis=1) == last)
    problems.at(
        unfinished,
        lambda row: f"{trials.rows.where(row)}: the trial goes on, but there is no column action_{last[row] + 1}.",
        f"The task's horizon is {task.horizon} moves. Name your columns under [columns], or list them under [[moves]]. "
        "If the response was missed, add empty columns for that move.",
    )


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
    values = cells.numbers_or_truths() if condition.support == "binary" else cells.numbers()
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
