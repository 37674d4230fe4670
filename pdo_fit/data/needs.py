"""Refuse, or warn of, what the data leave open only where the model's answer depends on it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.data.choices import Choices, Doubt
from pdo_fit.data.tables.rows import quoted
from pdo_fit.data.tables.text_column import code, column_name
from pdo_fit.errors import Finding, InputError, listed
from pdo_fit.pomdp.arrays import arguments

_REASONS = {
    "order": "depends on whose trials follow which",
    "sessions": "learns from one session to the next",
    "outcomes": "learns from outcomes",
    "levels": "has this column in a formula",
}


class Needs(NamedTuple):
    """What a model's answer depends on.

    Attributes:
        topics: Those of `Doubt` that matter to it, besides `levels`.
        columns: The words of its formulas.
        sessions: Its `[levels]` for `session`.
    """

    topics: frozenset[str]
    columns: frozenset[str]
    sessions: tuple[Any, ...]

    @classmethod
    def of(
        cls,
        bound: BoundAgent,
        parameters: Mapping[str, Any],
        levels: Mapping[str, Sequence[Any]],
        given: Iterable[tuple[str, Any]] = (),
    ) -> "Needs":
        """Each of `parameters` is a number or a `Free`. `given` are names and values that override them."""
        task, stickiness = bound.task, {**parameters, **dict(given)}.get("stickiness", 0)
        if bound.rule:
            outcomes = bool({"observations", "utilities"} & set(arguments(bound.rule.update)))
        else:
            outcomes = bool(task.compiled.carries_state or task.compiled.counts or task.payoff is not None)
            outcomes &= bound.agent.name != "habit"
        matters = {
            "order": bound.learns or not (isinstance(stickiness, Real) and stickiness == 0),
            "sessions": bound.learns
            and not task.starts_afresh
            and (task.learning is None or task.learning.across_sessions),
            "outcomes": outcomes,
        }
        formulas = " ".join(f"{each.formula} {each.sd_by}" for each in parameters.values() if hasattr(each, "formula"))
        sessions = next((order for name, order in levels.items() if column_name(name) == "session"), ())
        return cls(
            frozenset(topic for topic, does in matters.items() if does),
            frozenset(map(column_name, re.findall(r"\w+", formulas))),
            tuple(sessions) if isinstance(sessions, list | tuple) else (),
        )

    def mind(self, doubt: Doubt) -> bool:
        return doubt.topic in self.topics or (doubt.topic == "levels" and doubt.column in self.columns)


def suit(data: Choices, needs: Needs) -> Choices:
    """The trials as this model must see them.

    Raises:
        InputError: The data leave open something that the model depends on.
    """
    data = order_sessions(data, needs)
    doubts = [doubt for doubt in data._doubts if needs.mind(doubt)]
    if grave := [doubt for doubt in doubts if doubt.refuses]:
        raise InputError(
            "\n".join(f"{each.message}\n  This matters as the model {_REASONS[each.topic]}." for each in grave)
        )
    warnings = [Finding("warning", f"data_{doubt.topic}", doubt.message) for doubt in doubts]
    return replace(data, _findings=tuple(dict.fromkeys([*data._findings, *warnings]))) if warnings else data


def doubts_for_other_models(data: Choices, needs: Needs) -> list[str]:
    """The doubts that this model does not mind, and that no finding has told already."""
    told = {finding.message for finding in data._findings}
    others = [doubt for doubt in data._doubts if not needs.mind(doubt) and doubt.message not in told]
    return [f"for a model that {_REASONS[doubt.topic]}: {doubt.message}" for doubt in others]


def order_sessions(data: Choices, needs: Needs) -> Choices:
    """Let `[levels]` give the order of sessions, if it lists them all.

    Where a formula has `session`, it also names the reference level, and orders only what nothing else does.
    """
    # Trials that came from no file are those of a fit or a simulation, and are as they were played.
    if not needs.sessions or "session" not in data.table or data._origin is None:
        return data
    session, names = pd.factorize(data.table["session"])
    place = {code(name): rank for rank, name in reversed(list(enumerate(needs.sessions)))}
    if unlisted := [name for name in names if code(name) not in place]:
        advice = f"\n  [levels] lacks the sessions {listed(quoted(str(name)) for name in unlisted)}."
        doubts = [
            each._replace(message=each.message + advice) if each.topic == "sessions" else each for each in data._doubts
        ]
        return replace(data, _doubts=tuple(doubts))
    rank = np.array([place[code(name)] for name in names])[session]
    person, people = pd.factorize(data.table["participant"])
    order = np.lexsort([rank, person])
    moved = listed(map(quoted, people[np.unique(person[order != np.arange(len(order))])]), 4)
    settled = replace(data, _doubts=tuple(doubt for doubt in data._doubts if doubt.topic != "sessions"))
    unknown = len(settled._doubts) < len(data._doubts)
    if not moved:
        return settled
    if "session" in needs.columns and not unknown:
        if data._sessions_from != "file":
            return data
        message = (
            f"The sessions of {moved} are in one order in the file, and in another under [levels]. Number them in the "
            'order played, as in\n    [labels]\n    session = { 1 = "the first", 2 = "the second" }\n  and keep '
            "[levels] for the formula's reference level."
        )
        return replace(data, _doubts=(*data._doubts, Doubt("sessions", message)))
    message = f"The sessions of {moved} were moved into the order of [levels]."
    finding = Finding("note", "rows_moved", message)
    if not unknown and data._sessions_from != "file" and "sessions" in needs.topics:
        message += " The data give another order. If that is the one played, take session out of [levels]."
        finding = Finding("warning", "rows_moved", message)
    return replace(settled._take(order), _findings=(*data._findings, finding))
