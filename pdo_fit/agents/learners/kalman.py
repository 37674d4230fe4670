"""A Kalman filter for each action's drifting payoff, with a bonus for exploring the uncertain ones.

After Daw, O'Doherty, Dayan, Seymour and Dolan (2006, Nature 441:876). Only ratios of variances affect learning, so
every standard deviation here is in units of the noise of one payoff.
"""

from typing import NamedTuple

import jax.numpy as jnp

from pdo_fit.agents.adapters import Rule, RuleBased, one_move
from pdo_fit.agents.base import BETA
from pdo_fit.agents.learners.values import chosen, initial_values, value_and_error
from pdo_fit.pomdp.parameters import Array, Parameter


class _Belief(NamedTuple):
    mean: Array  # [node, action]
    variance: Array


def _start(available: Array, initial_value: Array, initial_sd: Array) -> _Belief:
    return _Belief(initial_values(available, initial_value), initial_values(available, initial_sd**2))


def _logits(state: _Belief, node: int, beta: Array, exploration_bonus: Array) -> Array:
    return beta * state.mean[node] + exploration_bonus * jnp.sqrt(state.variance[node])


def _gain(state: _Belief, nodes: Array, actions: Array) -> Array:
    return chosen(nodes, actions) * state.variance / (state.variance + 1)


def _update(
    state: _Belief, nodes: Array, actions: Array, utilities: Array, drift: Array, decay: Array, decay_centre: Array
) -> _Belief:
    gain = _gain(state, nodes, actions)
    mean, variance = state.mean + gain * (utilities[0] - state.mean), (1 - gain) * state.variance
    return _Belief(mean + decay * (decay_centre - mean), (1 - decay) ** 2 * variance + drift**2)


def _signals(state: _Belief, nodes: Array, actions: Array, utilities: Array) -> dict[str, Array]:
    return value_and_error(state.mean, nodes, actions, utilities) | {
        "uncertainty": (chosen(nodes, actions) * jnp.sqrt(state.variance)).sum(),
        "gain": _gain(state, nodes, actions).sum(),
    }


AGENT = RuleBased(
    "kalman",
    {
        "beta": BETA,
        "drift": Parameter(0.5, "positive"),
        "exploration_bonus": Parameter(0.0),
        "initial_value": Parameter(0.0),
        "initial_sd": Parameter(1.0, "positive"),
        "decay": Parameter(0.0, "probability"),
        "decay_centre": Parameter(0.0),
    },
    Rule(_start, _update, _logits, _signals, one_move),
    free=("beta", "drift", "exploration_bonus"),
)
