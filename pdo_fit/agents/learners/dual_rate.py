"""Q-learning with one rate for outcomes that are better than expected, and another for those that are worse.

After Niv, Edlund, Dayan and O'Doherty (2012, J. Neurosci. 32:551). With a `decay`, the values of the actions that were
not chosen return towards `initial_value`, after Ito and Doya (2009, J. Neurosci. 29:9861).
"""

import jax.numpy as jnp

from pdo_fit.agents.adapters import Rule, RuleBased, one_move
from pdo_fit.agents.base import BETA, RATE
from pdo_fit.agents.learners.values import by_value, chosen, initial_values, value_and_error
from pdo_fit.pomdp.parameters import Array, Parameter


def _update(
    state: Array,
    nodes: Array,
    actions: Array,
    utilities: Array,
    rate_positive: Array,
    rate_negative: Array,
    decay: Array,
    initial_value: Array,
) -> Array:
    taken = chosen(nodes, actions)
    error = utilities[0] - (taken * state).sum()
    learned = state + taken * jnp.where(error > 0, rate_positive, rate_negative) * error
    return learned + decay * (nodes[0, :, None] - taken) * (initial_value - state)


AGENT = RuleBased(
    "dual_rate",
    {
        "beta": BETA,
        "rate_positive": RATE,
        "rate_negative": RATE,
        "decay": Parameter(0.0, "probability", typical=0.2, spread=1.5),
        "initial_value": Parameter(0.0),
    },
    Rule(initial_values, _update, by_value, value_and_error, one_move),
    free=("beta", "rate_positive", "rate_negative"),
)
