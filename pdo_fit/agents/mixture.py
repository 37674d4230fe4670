"""Several agents in one model: which parameters they share, and the odds between them.

The mixture has one list of parameters. Each component reads its own from that list, under the names that its agent
knows. The likelihoods are in `likelihood/mixed_policies.py` and `likelihood/mixture.py`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from pdo_fit.agents.adapters import Rule
from pdo_fit.agents.base import Agent
from pdo_fit.agents.bound import BoundAgent, bind
from pdo_fit.agents.graph_cache import graph_for
from pdo_fit.errors import InputError
from pdo_fit.planning.backward_induction import Plan
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.numerics import namespace
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.compiled import DYNAMICS
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task

OVER = ("participant", "move")
_SHARE = Parameter(0.0, spread=2.0)
_CERTAIN = 700.0  # log odds that are as good as infinite


class Component(NamedTuple):
    """An agent in a mixture, the values that it fixes for itself, and the parameters that it does not share."""

    name: str
    agent: Agent
    fixed: tuple[tuple[str, float], ...] = ()
    own: tuple[str, ...] = ()

    def outer(self, names: Iterable[str]) -> dict[str, str]:
        """What the mixture calls each of the agent's `names`, but for those that the component fixes."""
        unfixed = (name for name in names if name not in dict(self.fixed))
        return {name: f"{name}_{self.name}" if name in self.own else name for name in unfixed}


class Member(NamedTuple):
    """A component in a task."""

    component: Component
    bound: BoundAgent

    def values(self, values: Values) -> dict[str, Any]:
        """Those of the mixture's `values` that reach it, by its agent's names, and those that it fixes."""
        names = self.component.outer(self.bound.quantities)
        return {name: values[outer] for name, outer in names.items() if outer in values} | dict(self.component.fixed)

    def places(self, varying: Sequence[str]) -> dict[str, int]:
        """Where its agent's parameters are among the mixture's `varying` ones."""
        names = self.component.outer(self.bound.parameters)
        return {name: varying.index(outer) for name, outer in names.items() if outer in varying}


@dataclass(frozen=True, eq=False)
class Mixture(Agent):
    """Its `parameters` are those of its components' agents, and the shares."""

    over: str = field(kw_only=True)
    components: tuple[Component, ...] = field(kw_only=True)

    def plan(self, state: Any, mdp: BeliefMDP, bound: BoundAgent, graph: Graph, values: Values) -> Plan:
        raise TypeError("Each component of a mixture plans for itself.")


@dataclass(frozen=True)
class BoundMixture(BoundAgent):
    """A mixture in a task. Get one from `bind_mixture`."""

    agent: Mixture

    def current(self) -> "BoundMixture":
        return bind_mixture(self.task, self.agent.over, self.agent.components, self.taken)

    @cached_property
    def members(self) -> tuple[Member, ...]:
        return tuple(Member(each, bind(self.task, each.agent, taken=self.taken)) for each in self.agent.components)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.agent.components]

    @property
    def shares(self) -> list[str]:
        """The parameters that are each later component's log odds against the first."""
        return _shares(self.agent.components)

    @cached_property
    def foresight(self) -> frozenset[str]:
        return frozenset(name for each, bound in self.members for name in each.outer(bound.foresight).values())

    @cached_property
    def options(self) -> dict[str, int]:
        return _joined((each, bound.options) for each, bound in self.members)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        for name in (*self.shares, *(name for each, _ in self.members for name in each.outer(each.own).values())):
            if any(name in each.bound.quantities for each in self.members):
                raise InputError(f"The mixture needs the name {name}, which is taken. Rename that component.")
        joined = _joined((each, bound.parameters) for each, bound in self.members)
        for each, bound in self.members:
            for name, outer in each.outer(bound.parameters).items():
                if bound.parameters[name].support != joined[outer].support:
                    raise InputError(
                        f"The components cannot share {name}: it is {joined[outer].support} in one, and "
                        f"{bound.parameters[name].support} in {each.name}. Give {each.name} its own, or fix it there."
                    )
        return joined | dict.fromkeys(self.shares, _SHARE)

    @cached_property
    def uneven(self) -> frozenset[str]:
        defaults: dict[str, set[object]] = {}
        for each, bound in self.members:
            for name, outer in each.outer(bound.settable).items():
                default = bound.settable[name].default
                follows_its_own = default in (*each.own, *dict(each.fixed))
                defaults.setdefault(outer, {self.settable[outer].default}).add(each if follows_its_own else default)
        return frozenset(name for name, found in defaults.items() if len(found) > 1)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for each in self.members for rule in each.bound.rules)

    @property
    def learns(self) -> bool:
        return any(each.bound.learns for each in self.members)

    def is_sticky(self, varying: Sequence[str], fixed: Mapping[str, float]) -> bool:
        return any(each.bound.is_sticky(list(each.places(varying)), each.values(fixed)) for each in self.members)

    def graph(self, values: Values, as_fitted: bool = True) -> Graph:
        """One graph for all: histories merge only where they would for every component."""
        own = [each.bound.complete(each.values(values)) for each in self.members]
        rows: dict[str, Array] = {}
        needed = self.task.compiled.needs(*DYNAMICS)
        size = max([1, *(np.size(each[name]) for each in own for name in needed)])
        for name in needed:
            is_known = all(each[name] is not None for each in own)
            rows[name] = np.concatenate([np.broadcast_to(each[name], size) for each in own]) if is_known else None
        # A planner may learn what the others do not, and its graph then allows for any beliefs that it could reach.
        task = max((each.bound.task for each in self.members), key=lambda task: task is not self.task)
        graph = graph_for(
            task.compiled.unmerged if any(rule.tells_histories_apart for rule in self.rules) else task, rows
        )
        self._require_first_move(graph, own[0])
        return graph

    def log_shares(self, values: Values) -> list[Array]:
        """Each component's log-probability, from complete `values`."""
        odds = [0.0, *(values[name] for name in self.shares)]
        total = log_sum(odds)
        return [each - total for each in odds]

    def certain_of(self, members: Int[np.ndarray, " row"]) -> Float[np.ndarray, "share row"]:
        """The values of the shares under which one component makes every move."""
        return np.where(np.arange(1, len(self.members))[:, None] == members, _CERTAIN, -_CERTAIN)


def bind_mixture(
    task: Task, over: str, components: tuple[Component, ...], taken: frozenset[str] = frozenset()
) -> BoundMixture:
    editions = tuple(bind(task, each.agent).editions for each in components)
    return _bound(task, over, components, editions, taken)


@lru_cache(maxsize=64)
def _bound(
    task: Task, over: str, components: tuple[Component, ...], editions: tuple[object, ...], taken: frozenset[str]
) -> BoundMixture:
    return BoundMixture(task, _mixture(over, components), False, editions, taken)


@lru_cache(maxsize=64)
def _mixture(over: str, components: tuple[Component, ...]) -> Mixture:
    def named(role: str) -> tuple[str, ...]:
        return tuple(_joined((each, dict.fromkeys(getattr(each.agent, role))) for each in components))

    shares = dict.fromkeys(_shares(components), _SHARE)
    return Mixture(
        "mixture",
        _joined((each, each.agent.parameters) for each in components) | shares,
        free=(*named("free"), *shares),
        free_if_identified=named("free_if_identified"),
        over=over,
        components=components,
    )


def _shares(components: Sequence[Component]) -> list[str]:
    return [f"share_{each.name}" for each in components[1:]]


def _joined(parts: Iterable[tuple[Component, Mapping[str, Any]]]) -> dict[str, Any]:
    """The components' entries under the mixture's names. Where several have one name, it is the first one's."""
    joined: dict[str, Any] = {}
    for component, entries in parts:
        for name, outer in component.outer(entries).items():
            joined.setdefault(outer, entries[name])
    return joined


def members_of(bound: BoundAgent) -> tuple[Member, ...]:
    """A mixture's members. Any other agent is its own only member."""
    if isinstance(bound, BoundMixture):
        return bound.members
    return (Member(Component(bound.agent.name, bound.agent), bound),)


def latent_shares(bound: BoundAgent) -> list[str]:
    """The shares of a mixture over participants. There are none in any other model."""
    return bound.shares if isinstance(bound, BoundMixture) and bound.agent.over == "participant" else []


def log_sum(terms: Sequence[Array]) -> Array:
    """`log Σ exp` of a few arrays that broadcast."""
    return reduce(namespace(*terms).logaddexp, terms)
