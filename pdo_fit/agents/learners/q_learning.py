"""Q(λ): an agent with no model of the task, which learns what each action has been worth after each history."""

import jax.numpy as jnp

from pdo_fit.agents.adapters import Rule, RuleBased
from pdo_fit.agents.base import BETA, RATE
from pdo_fit.agents.learners.values import by_value, initial_values
from pdo_fit.planning.forward_backward import over_steps
from pdo_fit.planning.numerics import NEVER
from pdo_fit.pomdp.parameters import Array, Parameter


def _errors(
    state: Array, nodes: Array, actions: Array, utilities: Array, available: Array, eligibility: Array
) -> Array:
    """For each move, its λ-return less its value."""
    best = (nodes * jnp.where(available, state, NEVER).max(axis=1)).sum(axis=1)

    def back(ahead: Array, move: tuple[Array, Array]) -> tuple[Array, Array]:
        target = move[0] + ahead
        return (1 - eligibility) * move[1] + eligibility * target, target

    targets = over_steps(back, jnp.zeros(()), (utilities, best), reverse=True)
    return targets - (nodes[:, :, None] * actions[:, None] * state).sum(axis=(1, 2))


def _update(
    state: Array,
    nodes: Array,
    actions: Array,
    utilities: Array,
    available: Array,
    eligibility: Array,
    learning_rate: Array,
) -> Array:
    errors = _errors(state, nodes, actions, utilities, available, eligibility)
    return state + learning_rate * (errors[:, None, None] * nodes[:, :, None] * actions[:, None]).sum(axis=0)


def _signals(
    state: Array, nodes: Array, actions: Array, utilities: Array, available: Array, eligibility: Array
) -> dict[str, Array]:
    errors = _errors(state, nodes, actions, utilities, available, eligibility)
    values = (nodes[:, :, None] * actions[:, None] * state).sum(axis=(1, 2))
    named = {"value": values, "prediction_error": errors}
    return {f"{name}_{step + 1}": each[step] for name, each in named.items() for step in range(len(nodes))}


AGENT = RuleBased(
    "q_learning",
    {
        "beta": BETA,
        "learning_rate": RATE,
        "eligibility": Parameter(1.0, "probability", typical=0.5),
        "initial_value": Parameter(0.0),
    },
    Rule(initial_values, _update, by_value, _signals),
    free=("beta", "learning_rate"),
)
