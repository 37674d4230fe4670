"""Enumerate the histories that an agent can reach, merging those that the future cannot tell apart."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from pdo_fit.errors import InputError

ENDED, IMPOSSIBLE = -1, -2
MAX_NODES = 20_000
MAX_NODE_STATES = 1_000_000


@dataclass(frozen=True, eq=False)
class Level:
    """The decision nodes of one step."""

    contexts: tuple[Any, ...]  # [node]: what the task's rules know there
    belief: np.ndarray  # [node, state], at the first probe
    child: np.ndarray  # [node, action, observation]: a node of the next level, ENDED or IMPOSSIBLE

    def __len__(self) -> int:
        return len(self.contexts)


@dataclass(frozen=True, eq=False)
class Graph:
    """Decision nodes, level by level. Where one number names a node, it counts through the levels in order."""

    levels: tuple[Level, ...]
    root: np.ndarray  # [first observation]: a node of level 0, or IMPOSSIBLE; one entry if nothing is seen first
    one_probe: bool  # whether its beliefs are the only ones that it stands for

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


def log_key(belief: np.ndarray) -> bytes:
    """Equal for equal beliefs. Rounding logarithms, not probabilities, keeps near-certain beliefs apart."""
    with np.errstate(divide="ignore"):
        return (np.log(belief).round(9) + 0.0).tobytes()


def support_key(belief: np.ndarray) -> bytes:
    """Equal for beliefs that allow the same states: enough to tell which histories are possible."""
    return (belief > 0).tobytes()


def build_graph(
    dynamics: Mapping[str, np.ndarray],
    start: Hashable,
    offered: Callable[[Any], list[int]],
    advance: Callable[[Any, int | None, int], Hashable | None],
    key: Callable[[np.ndarray], bytes] = log_key,
) -> Graph:
    """Walk forward from the start. Histories merge if their contexts are equal, and their beliefs at every probe.

    Args:
        dynamics: The task's probability arrays, with a last axis over probes: values of whatever they depend on.
        start: The context before anything has happened.
        offered: The actions on offer in a context.
        advance: The context after an action (None for the first observation) and an observation; None at the end.
        key: Which beliefs count as equal.
    """
    offered, advance = cache(offered), cache(advance)
    n_probes = max(array.shape[-1] for array in dynamics.values())
    transition, observation = dynamics["transition"], dynamics["observation"]
    n_actions, n_states, n_observations, _ = observation.shape
    initial = np.broadcast_to(dynamics["initial"], (n_states, n_probes))
    limit = min(MAX_NODES, MAX_NODE_STATES // n_states)
    levels: list[Level] = []
    frontier: dict[tuple[Hashable, bytes], tuple[int, Hashable, np.ndarray]] = {}
    n_nodes = 0

    def node(context: Hashable | None, mass: np.ndarray) -> int:
        nonlocal n_nodes
        if context is None:
            return ENDED
        total = mass.sum(axis=0)
        belief = mass / np.where(total > 0, total, 1)
        name = (context, key(belief))
        if name not in frontier:
            n_nodes += 1
            if n_nodes > limit:
                raise InputError(
                    f"The task is too large to solve exactly: its belief graph has more than {limit:,} decision "
                    "nodes. Shorten the horizon, or let its rules name `memory` in place of `history`, so that "
                    "histories merge."
                )
            frontier[name] = (len(frontier), context, belief)
        return frontier[name][0]

    if "first_observation" in dynamics:
        masses = (initial[:, None] * dynamics["first_observation"]).swapaxes(0, 1)
        root = [node(advance(start, None, o), mass) if mass.any() else IMPOSSIBLE for o, mass in enumerate(masses)]
    else:
        root = [node(start, initial)]

    while frontier:
        current = list(frontier.values())
        frontier.clear()
        child = np.full((len(current), n_actions, n_observations), IMPOSSIBLE, np.int32)
        for n, context, belief in current:
            for a in offered(context):
                masses = (belief[:, None] * transition[a]).sum(axis=0)[:, None] * observation[a]
                for o in np.flatnonzero(masses.any(axis=(0, 2))).tolist():
                    child[n, a, o] = node(advance(context, a, o), masses[:, o])
        _, contexts, beliefs = zip(*current, strict=True)
        levels.append(Level(contexts, np.array([belief[:, 0] for belief in beliefs]), child))
    return Graph(tuple(levels), np.array(root), n_probes == 1)
