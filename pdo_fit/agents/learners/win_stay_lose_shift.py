"""An agent that repeats what won the last time that it had this history, and avoids what lost."""

import jax.numpy as jnp

from pdo_fit.agents.adapters import Rule, RuleBased
from pdo_fit.pomdp.parameters import Array, Parameter


def _start(available: Array) -> Array:
    """For each node, 1 at the action last taken there if it won, and -1 if it lost."""
    return jnp.zeros(available.shape)


def _logits(state: Array, node: int, stay: Array, shift: Array) -> Array:
    return state[node] * jnp.where(state[node] > 0, stay, shift)


def _update(state: Array, nodes: Array, actions: Array, utilities: Array, aspiration: Array) -> Array:
    from_here_on = jnp.cumsum(utilities[::-1])[::-1]
    marks = jnp.where(from_here_on > aspiration, 1, -1)[:, None] * actions
    return state * (1 - nodes.sum(axis=0))[:, None] + (nodes[:, :, None] * marks[:, None]).sum(axis=0)


AGENT = RuleBased(
    "win_stay_lose_shift",
    {"stay": Parameter(1.0, spread=1.5), "shift": Parameter(1.0, spread=1.5), "aspiration": Parameter(0.0)},
    Rule(_start, _update, _logits),
    free=("stay", "shift"),
)
