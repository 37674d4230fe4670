"""A belief graph with numbers on it: what an agent needs in order to plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdo_fit.planning.graph import Graph, Level
from pdo_fit.planning.numerics import contract, entropy, namespace, normalised, stack
from pdo_fit.tasks.quantities import Array

# Up to this many entries, a dense matrix product beats gathering each node's children.
_DENSE = 512


class ByNode(NamedTuple):
    """One array for each node of a level, with repeats stored once."""

    distinct: list[Array]
    which: np.ndarray

    def stacked(self) -> Array:
        """`[node, ...]`, where the first axis has length 1 if all nodes agree."""
        return self.distinct[0][None] if len(self.distinct) == 1 else stack(self.distinct)[self.which]


@dataclass(frozen=True, eq=False)
class Step:
    """The nodes of one step. Arrays are `[node, action, batch]` unless noted; an axis of length 1 broadcasts."""

    level: Level
    dynamics: Mapping[str, Array]
    belief: Array  # [node, state, batch]
    state_utility: ByNode  # each [state, action, batch]
    available: Array
    log_prior: Array

    @cached_property
    def predicted(self) -> Array:
        """`P(s' | h, a)`: `[node, action, state, batch]`."""
        return contract("ns,ast->nat", self.belief, self.dynamics["transition"])

    @cached_property
    def outcome(self) -> Array:
        """`P(o | h, a)`: `[node, action, observation, batch]`."""
        return contract("nat,ato->nao", self.predicted, self.dynamics["observation"])

    @cached_property
    def utility(self) -> Array:
        """`E[utility | h, a]`."""
        if len(self.state_utility.distinct) == 1:
            return contract("ns,sa->na", self.belief, self.state_utility.distinct[0])
        return contract("ns,nsa->na", self.belief, self.state_utility.stacked())

    @cached_property
    def information(self) -> Array:
        """The mutual information between the next state and the next observation."""
        noise = entropy(self.dynamics["observation"], axis=2)
        return entropy(self.outcome, axis=2) - contract("nat,at->na", self.predicted, noise)

    @cached_property
    def transition_entropy(self) -> Array:
        """`E H(S' | S, a)`."""
        return contract("ns,as->na", self.belief, entropy(self.dynamics["transition"], axis=2))

    def expect(self, later: Array) -> Array:
        """`sum_o P(o | h, a) * later(h, a, o)`, for `later` on the next level's `[node, batch]`; 0 where trials end."""
        child = self.level.child
        n_nodes, n_actions, _ = child.shape
        if isinstance(self.outcome, np.ndarray) and n_nodes * n_actions * len(later) <= _DENSE:
            leads_to = child[..., None] == np.arange(len(later))
            return contract("nam,m->na", np.einsum("naoz,naom->namz", self.outcome, leads_to), later)
        # Most observations cannot follow a given action, so only as many are gathered as any action has.
        live = np.argsort(child < 0, axis=2, kind="stable")[..., : (child >= 0).sum(axis=2).max()]
        index = (np.arange(n_nodes)[:, None, None], np.arange(n_actions)[:, None], live)
        weight = self.outcome[index] * (child[index] >= 0)[..., None]
        return (weight * later[child[index].clip(0)]).sum(axis=2)


@dataclass(frozen=True, eq=False)
class Problem:
    """Every step of a trial, and the probability of starting at each node of the first: `[node, batch]`."""

    steps: tuple[Step, ...]
    start: Array


def state_utility(dynamics: Mapping[str, Array], utility: Array) -> Array:
    """`E[utility | s, a]` as `[state, action, batch]`, from `[a, s, s', o, batch]` with any axis of length 1."""
    axes = "".join(axis for axis, size in zip("asto", utility.shape, strict=False) if size > 1)
    kept = "sa" + "".join(axis for axis in "to" if axis in axes)
    chance = contract(f"ast,ato->{kept}", dynamics["transition"], dynamics["observation"])
    return contract(f"{kept},{axes}->sa", chance, utility.reshape(*(n for n in utility.shape[:-1] if n > 1), -1))


def assemble(
    graph: Graph,
    dynamics: Mapping[str, Array],
    utilities: Sequence[ByNode],
    available: Sequence[Array],
    log_priors: Sequence[Array],
) -> Problem:
    """Put numbers on a graph.

    Beliefs are the graph's own where the dynamics are constants, and recomputed otherwise.
    """
    constant = graph.one_probe and all(
        isinstance(array, np.ndarray) and array.shape[-1] == 1 for array in dynamics.values()
    )
    mass = dynamics["initial"][None]
    if "first_observation" in dynamics:
        seen = np.flatnonzero(graph.root >= 0)
        mass = _gathered(mass * dynamics["first_observation"].swapaxes(0, 1)[seen], graph.root[seen])
    start = mass.sum(axis=1)

    steps: list[Step] = []
    for level, *numbers in zip(graph.levels, utilities, available, log_priors, strict=True):
        if steps and not constant:
            node, action, seen = edges = np.nonzero(steps[-1].level.child >= 0)
            mass = steps[-1].predicted[node, action] * dynamics["observation"].swapaxes(1, 2)[action, seen]
            mass = _gathered(mass, steps[-1].level.child[edges])
        steps.append(Step(level, dynamics, level.belief[..., None] if constant else normalised(mass, axis=1), *numbers))
    return Problem(tuple(steps), start)


def _gathered(mass: Array, node: np.ndarray) -> Array:
    """Sum `[edge, state, batch]` over the edges into each node.

    All of them give the same belief, but any one of them may have probability 0 in some trial of the batch.
    """
    total = namespace(mass).zeros((node.max() + 1, *mass.shape[1:]))
    if isinstance(total, np.ndarray):
        np.add.at(total, node, mass)
        return total
    return total.at[node].add(mass)
