"""The shared recursion at any β, infinity included.

As β grows, `q` splits into β times an expected utility, which picks the best actions, and a bounded rest (habits,
effort, information), which shares the probability among them. Taking the two in turn gives the limit exactly.
"""

from collections.abc import Callable

import numpy as np

from pdo_fit.planning.backward_induction import Decision, Plan, backward_pass, induce
from pdo_fit.planning.belief_mdp import BeliefMDP, Step
from pdo_fit.planning.numerics import NEVER, is_zero, namespace
from pdo_fit.pomdp.arrays import is_traced
from pdo_fit.pomdp.parameters import Array

# Expected utilities tie if they differ by less than this share of the largest one.
TIE = 1e-10
# What an action that is not among the best scores: exp gives exactly 0, yet it ranks above one that is not on offer.
_BEATEN = -1e50


def is_infinite(beta: Array) -> bool:
    """Whether β is known, before any tracing, to be infinite."""
    return not is_traced(beta) and bool(np.isposinf(beta).all())


def is_open(log_prior: Array) -> Array:
    """Whether an action can be taken at all: it is on offer, and the prior policy does not rule it out."""
    return log_prior > NEVER / 4


def highest(scores: Array, log_prior: Array) -> Array:
    """The maximum of `[node, action, batch]` over the open actions."""
    return namespace(scores, log_prior).where(is_open(log_prior), scores, NEVER).max(axis=1)


def only_the_best(utility: Array, log_prior: Array, scale: Array) -> Array:
    """What stands for `beta * utility` in the limit: 0 for the best actions, up to a constant for each node."""
    tied = utility >= highest(utility, log_prior)[:, None] - TIE * scale
    return namespace(tied).where(tied, 0.0, _BEATEN)


def utility_scale(mdp: BeliefMDP) -> Array:
    """`[batch]`: a bound on the size of a trial's expected utility."""
    return sum(abs(step.utility).max(axis=(0, 1)) for step in mdp.steps)


def look_ahead(
    mdp: BeliefMDP,
    beta: Array,
    backup: Callable[[Decision], Array],
    curiosity: Array = 0.0,
    bonus: Callable[[Step], Array] = lambda step: step.information,
) -> Plan:
    """Solve for a gain of `beta * E[utility] + curiosity * bonus`, with a `backup` that tends to the maximum.

    At infinite β the plan's `value` is the limit of `W / beta`.
    """
    best, value = _best_actions(mdp) if is_infinite(beta) else (None, None)

    def gain(step: Step) -> Array:
        payoff = beta * step.utility if best is None else best[step]
        return payoff if is_zero(curiosity) else payoff + curiosity * bonus(step)

    plan = induce(mdp, gain, backup)
    return plan if value is None else Plan(plan.log_policy, value)


def _best_actions(mdp: BeliefMDP) -> tuple[dict[Step, Array], Array]:
    best, scale = {}, utility_scale(mdp)

    def maximum(step: Step, utility: Array) -> Array:
        best[step] = only_the_best(utility, step.log_prior, scale)
        return highest(utility, step.log_prior)

    return best, backward_pass(mdp, lambda step: step.utility, maximum)
