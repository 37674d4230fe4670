"""A weighted mix of model-based planning and model-free SARSA(λ), for tasks of two steps.

It is the full model of Daw, Gershman, Seymour, Dayan and Dolan (2011, Neuron 69:1204). The agent knows the transitions.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from pdo_fit.agents.adapters import Rule, RuleBased
from pdo_fit.pomdp.compiled import Context
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task

_BETA, _SHARE = Parameter(1.0, "positive", typical=3.0), Parameter(0.5, "probability", spread=1.5)


class _Values(NamedTuple):
    first: Array  # [first action], model-free
    second: Array  # [state, second action]
    last: Array  # [first action]: 1 at that of the trial before


def _needs(task: Task) -> str | None:
    shape = task.horizon, len(task.actions), task.compiled.n_states, task.first_observation
    if shape[:3] == (2, 4, 2) and shape[3] is None:
        values = task.compiled.complete({})
        offers = [list(task.compiled.offers(Context(step), values)) for step in (0, 1)]
        shown = task.compiled.dynamics(values)["observation"][:2, :, :2, 0]
        if offers == [list(task.actions[:2]), list(task.actions[2:])] and np.array_equal(shown, [np.eye(2)] * 2):
            return None
    return "the shape of two_step: two actions that lead to two states, which are seen, and then two other actions"


def _start(initial_value: Array) -> _Values:
    return _Values(jnp.full(2, initial_value), jnp.full((2, 2), initial_value), jnp.zeros(2))


def _net(state: _Values, model: Mapping[str, Array], weight: Array) -> Array:
    leads_to = (model["initial"][:, None] * model["transition"][:2]).sum(axis=1)
    return weight * (leads_to * state.second.max(axis=1)).sum(axis=1) + (1 - weight) * state.first


def _logits(
    state: _Values,
    step: int,
    belief: Array,
    model: Mapping[str, Array],
    beta_1: Array,
    beta_2: Array,
    weight: Array,
    perseveration: Array,
) -> Array:
    if step:
        return jnp.concatenate([jnp.zeros(2), beta_2 * (belief[:, None] * state.second).sum(axis=0)])
    return jnp.concatenate([beta_1 * (_net(state, model, weight) + perseveration * state.last), jnp.zeros(2)])


def _errors(state: _Values, actions: Array, observations: Array, utilities: Array) -> tuple[Array, Array, Array]:
    """Each step's prediction error, and `[state, action]`, 1 at the second move. Without that move, all are 0."""
    taken = observations[0, :2, None] * actions[1, 2:]
    second = (taken * state.second).sum()
    first = taken.sum() * (utilities[0] + second - (actions[0, :2] * state.first).sum())
    return first, utilities[1] - second, taken


def _update(
    state: _Values,
    actions: Array,
    observations: Array,
    utilities: Array,
    rate_1: Array,
    rate_2: Array,
    eligibility: Array,
) -> _Values:
    first, second, taken = _errors(state, actions, observations, utilities)
    return _Values(
        state.first + rate_1 * actions[0, :2] * (first + eligibility * second),
        state.second + rate_2 * taken * second,
        actions[0, :2],
    )


def _signals(
    state: _Values, actions: Array, observations: Array, utilities: Array, model: Mapping[str, Array], weight: Array
) -> dict[str, Array]:
    first, second, taken = _errors(state, actions, observations, utilities)
    return {
        "value_1": (actions[0, :2] * _net(state, model, weight)).sum(),
        "value_2": (taken * state.second).sum(),
        "prediction_error_1": first,
        "prediction_error_2": second,
    }


_FREE = {
    "beta_1": _BETA,
    "beta_2": _BETA,
    "rate_1": _SHARE,
    "rate_2": _SHARE,
    "eligibility": _SHARE,
    "weight": _SHARE,
    "perseveration": Parameter(0.0, spread=0.3),
}
AGENT = RuleBased(
    "hybrid",
    {**_FREE, "initial_value": Parameter(0.0)},
    Rule(_start, _update, _logits, _signals, _needs),
    free=tuple(_FREE),
)
