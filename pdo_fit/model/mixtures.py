"""Read the declaration of a mixture, as `Model` and a model file take it, and write it down again."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from pdo_fit.agents.base import Agent
from pdo_fit.agents.bound import BoundAgent, bind
from pdo_fit.agents.mixture import OVER, BoundMixture, Component, bind_mixture, members_of
from pdo_fit.agents.registry import find_agent, mark_of
from pdo_fit.data.needs import Needs
from pdo_fit.errors import InputError, require_known
from pdo_fit.pomdp.task import Task

DEFAULT_AGENT = "pdo"
MOST_COMPONENTS = 12
_EXAMPLE = 'over = "participant", agents.planner = { agent = "pdo" } and agents.careless = { agent = "habit" }'


def bind_declared(task: Task, agent: str, mixture: Any) -> tuple[BoundAgent, dict[str, Any]]:
    """The agent or the mixture in the task, and how the components' own parameters are to be estimated.

    `agent` is that of any component that names none.
    """
    if mixture is None:
        return bind(task, find_agent(agent)), {}
    if not isinstance(mixture, Mapping):
        raise InputError(f'mixture must be a dict with "over" and "agents", not {mixture!r}.')
    require_known(mixture, ["over", "agents"], "key", "The mixture")
    if not isinstance(over := mixture.get("over"), str) or over not in OVER:
        raise InputError(
            'The mixture needs over = "participant", if each person follows one agent throughout, or over = "move", '
            "if each move may come from any" + ("." if over is None else f". It has {over!r}.")
        )
    if not isinstance(agents := mixture.get("agents"), Mapping) or not 2 <= len(agents) <= MOST_COMPONENTS:
        raise InputError(f"The mixture needs from 2 to {MOST_COMPONENTS} agents, each under a name: {_EXAMPLE}.")

    components = tuple(_component(task, name, entries, agent) for name, entries in agents.items())
    if agent != DEFAULT_AGENT and all(each.agent.name != agent for each in components):
        raise InputError(f"The agent is {agent}, but no component of the mixture is. Name agents in the mixture alone.")
    own = [(outer, agents[each.name][name]) for each in components for name, outer in each.outer(each.own).items()]
    if len(dict(own)) < len(own):
        raise InputError("Two components' own parameters would have the same name. Rename one of the components.")
    return bind_mixture(task, over, components), dict(own)


def _component(task: Task, name: Any, entries: Any, default_agent: str) -> Component:
    if not isinstance(name, str) or not re.fullmatch(r"\w+", name):
        raise InputError(
            f"The mixture has a component {name!r}. Its name is part of share_NAME, so use letters, digits and _."
        )
    where = f"The mixture's component {name}"
    if not isinstance(entries, Mapping) or not isinstance(agent := entries.get("agent", default_agent), str):
        raise InputError(f'{where} must be a table such as {{ agent = "pdo", lookahead = 1 }}, not {entries!r}.')
    bound = bind(task, find_agent(agent))
    given = {key: value for key, value in entries.items() if key != "agent"}
    if conditions := [key for key in given if key in task.conditions]:
        raise InputError(f"{where} sets {conditions[0]}, a condition of the task, which is the same for every agent.")
    require_known(given, bound.settable, "parameter", where)
    fixed = {
        key: float(value) for key, value in given.items() if isinstance(value, Real) and not isinstance(value, bool)
    }
    for key, value in given.items():
        if key not in fixed and (key in bound.options or not hasattr(value, "formula")):
            remedy = "" if key in bound.options else ", or free to give the component its own"
            raise InputError(f"{where}: {key} must be a number{remedy}, not {value!r}.")
    try:
        bound.check(fixed)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return Component(name, bound.agent, tuple(sorted(fixed.items())), tuple(key for key in given if key not in fixed))


def needs_of(
    bound: BoundAgent,
    parameters: Mapping[str, Any],
    levels: Mapping[str, Sequence[Any]],
    given: Iterable[tuple[str, Any]] = (),
) -> Needs:
    """`Needs.of` for an agent or a mixture, which minds whatever any of its components does."""
    values = dict(given)
    each = [
        Needs.of(one.bound, one.values(parameters), levels, one.values(values).items()) for one in members_of(bound)
    ]
    return Needs.of(bound, parameters, levels)._replace(topics=frozenset().union(*(own.topics for own in each)))


def as_json(bound: BoundMixture, stated: Collection[str]) -> dict[str, Any]:
    """The components in order. Their `defaults` are those that differ between them, and are not `stated` instead."""
    components = [
        {
            "name": each.name,
            "agent": each.agent.name,
            **mark_of(each.agent),
            "fixed": dict(each.fixed),
            "own": list(each.own),
            "defaults": {
                name: member.settable[name].default
                for name, outer in each.outer(member.settable).items()
                if outer in bound.uneven and outer not in stated
            },
        }
        for each, member in bound.members
    ]
    return {"over": bound.agent.over, "components": components}


def from_json(task: Task, stored: Mapping[str, Any], agents: Sequence[Agent]) -> BoundMixture:
    """`agents` are those that the stored components name."""
    components = tuple(
        Component(each["name"], agent, tuple(each["fixed"].items()), tuple(each["own"]))
        for each, agent in zip(stored["components"], agents, strict=True)
    )
    return bind_mixture(task, stored["over"], components)
