"""Enumerate the histories that an agent can reach, merging those that the future cannot tell apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from pdo_fit.errors import InputError
from pdo_fit.planning.numerics import normalised

ENDED, IMPOSSIBLE = -1, -2
MAX_NODES = 20_000
MAX_NODE_STATES = 1_000_000
MAX_BELIEF_ENTRIES = 100_000_000  # in one level, over all test values
# Beliefs are equal if each probability agrees to this share of itself, which keeps near-certain beliefs apart.
_EQUAL = 1e-9


@dataclass(frozen=True, eq=False)
class Level:
    """The decision nodes of one step."""

    contexts: tuple[Any, ...]  # [node]: what the task's rules know there
    belief: np.ndarray  # [node, state], at the first test value
    child: np.ndarray  # [node, action, observation]: a node of the next level, ENDED or IMPOSSIBLE

    def __len__(self) -> int:
        return len(self.contexts)


@dataclass(frozen=True, eq=False)
class Graph:
    """Decision nodes, level by level. Where one number names a node, it counts through the levels in order."""

    levels: tuple[Level, ...]
    root: np.ndarray  # [first observation]: a node of level 0, or IMPOSSIBLE; one entry if nothing is seen first
    has_fixed_beliefs: bool  # whether its beliefs are the only ones that it stands for

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self.levels)])

    @cached_property
    def child(self) -> np.ndarray:
        """`[node, action, observation]` over the whole graph."""
        pairs = zip(self.levels, self.offsets[1:], strict=True)
        return np.concatenate([np.where(level.child < 0, level.child, level.child + start) for level, start in pairs])

    def __len__(self) -> int:
        return int(self.offsets[-1])


class _Frontier:
    """The nodes of the level that is being found. Beliefs are `[state, test value]`."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.nodes: list[tuple[Hashable, np.ndarray]] = []
        self._alike: dict[Hashable, list[int]] = defaultdict(list)
        self._weights = np.random.default_rng(0).dirichlet(np.ones(shape[0] * shape[1]))

    def place(self, context: Hashable, belief: np.ndarray) -> int:
        """The node with this context and belief, which is added if it is new."""
        # One rounded number finds the candidates. Rounding each of thousands would often part equal beliefs.
        summary = self._weights @ np.log(np.where(belief > 0, belief, 2)).ravel()
        alike = self._alike[context, round(float(summary), 6)]
        for node in alike:
            if (np.abs(self.nodes[node][1] - belief) <= _EQUAL * belief).all():
                return node
        alike.append(len(self.nodes))
        self.nodes.append((context, belief))
        return alike[-1]


def build_graph(
    dynamics: Mapping[str, np.ndarray],
    start: Hashable,
    offered: Callable[[Any], list[int]],
    advance: Callable[[Any, int | None, int], Hashable | None],
    by_support: bool = False,
) -> Graph:
    """Walk forward from the start. Histories merge if their contexts, and beliefs at every test value, are equal.

    Args:
        dynamics: The task's probability arrays, with a last axis over test values of whatever they depend on.
        start: The context before anything has happened.
        offered: The actions on offer in a context.
        advance: The context after an action (None for the first observation) and an observation; None at the end.
        by_support: Count beliefs as equal if they allow the same states: enough to tell which histories are possible.
    """
    offered, advance = cache(offered), cache(advance)
    n_tests = max(array.shape[-1] for array in dynamics.values())
    transition, observation = dynamics["transition"], dynamics["observation"]
    n_actions, n_states, n_observations, _ = observation.shape
    initial = np.broadcast_to(dynamics["initial"], (n_states, n_tests))
    limit = min(MAX_NODES, MAX_NODE_STATES // n_states)
    levels: list[Level] = []
    frontier = _Frontier((n_states, n_tests))
    n_nodes = 0

    def node(context: Hashable | None, mass: np.ndarray) -> int:
        if context is None:
            return ENDED
        place = frontier.place(context, normalised((mass > 0) * 1.0 if by_support else mass, axis=0))
        if n_nodes + len(frontier.nodes) > limit:
            raise InputError(
                f"The task is too large to solve exactly: its belief graph has more than {limit:,} decision nodes. "
                "Shorten the horizon, or let its rules name `memory` in place of `history`, so that histories merge."
            )
        if len(frontier.nodes) * mass.size > MAX_BELIEF_ENTRIES:
            raise InputError(
                f"The task is too large to solve exactly under so many different conditions: the beliefs at one move "
                f"take more than {MAX_BELIEF_ENTRIES:,} numbers. Round the conditions, or shorten the horizon."
            )
        return place

    if "first_observation" in dynamics:
        masses = (initial[:, None] * dynamics["first_observation"]).swapaxes(0, 1)
        root = [node(advance(start, None, o), mass) if mass.any() else IMPOSSIBLE for o, mass in enumerate(masses)]
    else:
        root = [node(start, initial)]

    while current := frontier.nodes:
        n_nodes += len(current)
        frontier = _Frontier((n_states, n_tests))
        child = np.full((len(current), n_actions, n_observations), IMPOSSIBLE, np.int32)
        for n, (context, belief) in enumerate(current):
            for a in offered(context):
                masses = (belief[:, None] * transition[a]).sum(axis=0)[:, None] * observation[a]
                for o in np.flatnonzero(masses.any(axis=(0, 2))).tolist():
                    child[n, a, o] = node(advance(context, a, o), masses[:, o])
        contexts, beliefs = zip(*current, strict=True)
        levels.append(Level(contexts, np.array([belief[:, 0] for belief in beliefs]), child))
    return Graph(tuple(levels), np.array(root), n_tests == 1)
