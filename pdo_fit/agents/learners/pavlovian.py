"""Q-learning with a Pavlovian bias: cues that promise reward invite going, and those that threaten loss inhibit it.

After Guitart-Masip, Huys, Fuentemilla, Dayan, Duzel and Dolan (2012, NeuroImage 62:154). Their reward sensitivity is
`beta`, their go bias `habit_go`, and their noise `lapse`.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from pdo_fit.agents.adapters import Rule, RuleBased, one_move
from pdo_fit.agents.base import BETA, RATE
from pdo_fit.agents.learners.values import chosen, value_and_error
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task


class _Values(NamedTuple):
    of_actions: Array  # [cue, action]
    of_cues: Array


def _needs(task: Task) -> str | None:
    return one_move(task) if "go" in task.actions else "an action called go"


def _start(available: Array) -> _Values:
    return _Values(jnp.zeros(available.shape), jnp.zeros(len(available)))


def _logits(state: _Values, node: int, task: Task, beta: Array, pavlovian_bias: Array) -> Array:
    goes = np.array(task.actions) == "go"
    return beta * (state.of_actions[node] + goes * pavlovian_bias * state.of_cues[node])


def _update(state: _Values, nodes: Array, actions: Array, utilities: Array, learning_rate: Array) -> _Values:
    return _Values(
        state.of_actions + learning_rate * chosen(nodes, actions) * (utilities[0] - state.of_actions),
        state.of_cues + learning_rate * nodes[0] * (utilities[0] - state.of_cues),
    )


def _signals(state: _Values, nodes: Array, actions: Array, utilities: Array) -> dict[str, Array]:
    cue_value = (nodes[0] * state.of_cues).sum()
    return value_and_error(state.of_actions, nodes, actions, utilities) | {"cue_value": cue_value}


AGENT = RuleBased(
    "pavlovian",
    {"beta": BETA, "learning_rate": RATE, "pavlovian_bias": Parameter(0.0)},
    Rule(_start, _update, _logits, _signals, _needs),
    free=("beta", "learning_rate", "pavlovian_bias"),
    free_if_identified=("lapse",),
)
