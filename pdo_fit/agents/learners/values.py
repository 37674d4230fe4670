"""What the learners share whose state is a table of values, `[node, action]`."""

import jax.numpy as jnp

from pdo_fit.pomdp.parameters import Array


def initial_values(available: Array, initial_value: Array) -> Array:
    return jnp.full(available.shape, initial_value)


def by_value(state: Array, node: int, beta: Array) -> Array:
    return beta * state[node]


def chosen(nodes: Array, actions: Array) -> Array:
    """`[node, action]`: 1 at a trial's first move."""
    return nodes[0, :, None] * actions[0]


def value_and_error(state: Array, nodes: Array, actions: Array, utilities: Array) -> dict[str, Array]:
    """The signals of a trial of one move."""
    value = (chosen(nodes, actions) * state).sum()
    return {"value": value, "prediction_error": utilities[0] - value}
