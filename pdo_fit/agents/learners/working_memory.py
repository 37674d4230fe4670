"""A fast working memory that decays and holds few stimuli, beside slow reinforcement learning.

After Collins and Frank (2012, Eur. J. Neurosci. 35:1024), in the form of Collins (2024, "RL or not RL?"). At an
`error_value` of 1 the slow learner ignores outcomes, and is her habit.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from pdo_fit.agents.adapters import Rule, RuleBased, one_move
from pdo_fit.agents.learners.values import chosen, value_and_error
from pdo_fit.planning.numerics import NEVER
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task


class _Tables(NamedTuple):
    fast: Array  # [stimulus, action]
    slow: Array
    last: Array  # [action]: 1 at that of the trial before


def _needs(task: Task) -> str | None:
    return one_move(task) if "set_size" in task.conditions else "a condition called set_size"


def _start(available: Array) -> _Tables:
    even = jnp.full(available.shape, 1 / available.shape[1])
    return _Tables(even, even, jnp.zeros(available.shape[1]))


def _logits(
    state: _Tables,
    node: int,
    available: Array,
    set_size: Array,
    beta: Array,
    reliance: Array,
    capacity: Array,
    perseveration: Array,
) -> Array:
    fast, slow = (
        jax.nn.softmax(jnp.where(available[node], beta * (table[node] + perseveration * state.last), NEVER))
        for table in (state.fast, state.slow)
    )
    weight = reliance * jnp.minimum(1, capacity / set_size)
    return jnp.log(jnp.maximum(weight * fast + (1 - weight) * slow, 1e-300))


def _update(
    state: _Tables,
    nodes: Array,
    actions: Array,
    utilities: Array,
    learning_rate: Array,
    decay: Array,
    error_weight: Array,
    error_value: Array,
) -> _Tables:
    reward = utilities[0]
    step = chosen(nodes, actions) * jnp.where(reward > 0, 1, error_weight)
    fast = state.fast + decay * (1 / actions.shape[1] - state.fast)
    slow = state.slow + learning_rate * step * (jnp.where(reward > 0, reward, error_value) - state.slow)
    return _Tables(fast + step * (reward - fast), slow, actions[0])


def _signals(state: _Tables, nodes: Array, actions: Array, utilities: Array) -> dict[str, Array]:
    remembered = (chosen(nodes, actions) * state.fast).sum()
    return value_and_error(state.slow, nodes, actions, utilities) | {"remembered": remembered}


_FREE = {
    "learning_rate": Parameter(0.05, "probability", spread=1.5),
    "reliance": Parameter(0.85, "probability", spread=1.5),
    "capacity": Parameter(3.5, "positive", spread=0.4),
    "decay": Parameter(0.15, "probability"),
    "error_weight": Parameter(1.0, "probability", typical=0.5, spread=1.5),
    "perseveration": Parameter(0.0, spread=0.05),
}
AGENT = RuleBased(
    "working_memory",
    {**_FREE, "beta": Parameter(25.0, "positive"), "error_value": Parameter(0.0)},
    Rule(_start, _update, _logits, _signals, _needs),
    free=tuple(_FREE),
    free_if_identified=("lapse",),
)
