"""Prospect valence learning: payoffs are valued as in prospect theory, and each action's expectancy follows them.

After Ahn, Busemeyer, Wagenmakers and Stout (2008, Cognitive Science 32:1376), with their delta rule and their
consistency that is the same on every trial. Payoffs are counted in `payoff_unit`s.
"""

import jax.numpy as jnp

from pdo_fit.agents.adapters import Rule, RuleBased, one_move
from pdo_fit.agents.base import RATE
from pdo_fit.agents.learners.values import chosen, value_and_error
from pdo_fit.pomdp.parameters import Array, Parameter


def _start(available: Array) -> Array:
    return jnp.zeros(available.shape)


def _logits(state: Array, node: int, consistency: Array) -> Array:
    return (3**consistency - 1) * state[node]


def _valence(payoffs: Array, shape: Array, loss_aversion: Array, payoff_unit: Array) -> Array:
    # A power of 0 has no finite slope, and its valence is 0 by its sign.
    size = (jnp.where(payoffs == 0, payoff_unit, jnp.abs(payoffs)) / payoff_unit) ** shape
    return jnp.where(payoffs < 0, -loss_aversion, jnp.sign(payoffs)) * size


def _update(
    state: Array,
    nodes: Array,
    actions: Array,
    utilities: Array,
    learning_rate: Array,
    shape: Array,
    loss_aversion: Array,
    payoff_unit: Array,
) -> Array:
    valence = _valence(utilities[0], shape, loss_aversion, payoff_unit)
    return state + learning_rate * chosen(nodes, actions) * (valence - state)


def _signals(
    state: Array, nodes: Array, actions: Array, utilities: Array, shape: Array, loss_aversion: Array, payoff_unit: Array
) -> dict[str, Array]:
    return value_and_error(state, nodes, actions, _valence(utilities, shape, loss_aversion, payoff_unit))


AGENT = RuleBased(
    "prospect_valence",
    {
        "consistency": Parameter(1.0, "positive", spread=0.5),
        "learning_rate": RATE,
        "shape": Parameter(0.5, "positive", spread=0.7),
        "loss_aversion": Parameter(1.0, "positive"),
        "payoff_unit": Parameter(100.0, "positive"),
    },
    Rule(_start, _update, _logits, _signals, one_move),
    free=("consistency", "learning_rate", "shape", "loss_aversion"),
)
