"""The variational updates of beliefs about states, controls and transitions, for one agent at one step.

`alpha[a, s, s']` are the Dirichlet counts of moving from `s` to `s'`. Equations are those of docs/learning.md.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax.scipy.special import digamma, gammaln

from pdo_fit.planning.numerics import NEVER, entropy
from pdo_fit.pomdp.parameters import Array


def expected_log(alpha: Array) -> Array:
    """`E log theta`."""
    return digamma(alpha) - digamma(alpha.sum(axis=-1, keepdims=True))


def dirichlet_kl(after: Array, before: Array, axis: int = -1) -> Array:
    """`KL[Dir(after) || Dir(before)]` along an axis. An entry that is 0 in `before` is no outcome."""
    total, live = after.sum(axis, keepdims=True), before > 0
    normaliser = gammaln(total.sum(axis)) - gammaln(before.sum(axis))
    after, before = jnp.where(live, after, 1), jnp.where(live, before, 1)
    terms = gammaln(before) - gammaln(after) + (after - before) * (digamma(after) - digamma(total))
    return normaliser + terms.sum(axis)


def safe_log(chance: Array) -> Array:
    return jnp.where(chance > 0, jnp.log(jnp.where(chance > 0, chance, 1)), NEVER)


def state_logits(alpha: Array, previous: Array, chance: Array) -> Array:
    """For the last action's `alpha[s, s']`, the belief before it, and `P(what was seen | s')`."""
    return safe_log(chance) + (previous[:, None] * expected_log(alpha)).sum(axis=0)


def expected_free_energy(
    belief: Array, alpha: Array, model: Mapping[str, Array], beta: Array, curiosity: Array, novelty: Array
) -> Array:
    """G of each action."""
    total, observation = alpha.sum(axis=-1, keepdims=True), model["observation"]
    pair = belief[:, None] * alpha / total
    state = pair.sum(axis=1)
    utility = (pair[..., None] * observation[:, None] * model["utility"]).sum(axis=(1, 2, 3))
    outcome = (state[..., None] * observation).sum(axis=1)
    information = entropy(outcome, axis=1) - (state * entropy(observation, axis=2)).sum(axis=1)
    # KL[Dir(alpha + one count) || Dir(alpha)], in closed form.
    gain = jnp.log(total / alpha) + digamma(alpha + 1) - digamma(total + 1)
    return -(beta * utility + curiosity * information + novelty * (pair * gain).sum(axis=(1, 2)))


def free_energy(
    belief: Array,
    control: Array,
    alpha: Array,
    *,
    alpha_before: Array,
    previous: Array,
    action: Array,
    chance: Array,
    log_prior: Array,
    costs: Array,
) -> Array:
    """The appendix's equation 1. `action` is the last one, one-hot, and `costs` is G, which is held fixed."""
    logits = state_logits((action[:, None, None] * alpha).sum(axis=0), previous, chance)
    of_states = -entropy(belief, axis=0) - (belief * logits).sum()
    of_controls = -entropy(control, axis=0) - (control * jax.nn.log_softmax(log_prior - costs)).sum()
    return of_states + of_controls + dirichlet_kl(alpha, alpha_before).sum()
