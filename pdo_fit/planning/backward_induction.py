"""Backward induction over a belief graph (Theorem 5), and expectations under a policy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxtyping import Float

from pdo_fit.planning.belief_mdp import BeliefMDP, Step
from pdo_fit.planning.numerics import NEVER, ByAction, NodeValues, is_zero, log_normalise, namespace
from pdo_fit.pomdp.parameters import Array


class Decision(NamedTuple):
    """One step, solved. `soft_value` is `log sum_a pi0 exp q`."""

    step: Step
    q: ByAction
    log_policy: ByAction
    soft_value: NodeValues


class Plan(NamedTuple):
    """`log pi(a | h)` for each step, and what was backed up to the start of the trial."""

    log_policy: list[ByAction]
    value: Float[Array, " batch"]


def backward_pass(
    mdp: BeliefMDP, gain: Callable[[Step], ByAction], backup: Callable[[Step, ByAction], NodeValues]
) -> Float[Array, " batch"]:
    """The backward loop: `q = gain + sum_o P(o | h, a) W(h, a, o)` and `W = backup(q)`. Returns `W` at the start."""
    value = None
    for step in reversed(mdp.steps):
        q = gain(step) if value is None else gain(step) + step.expect(value)
        value = backup(step, q)
    return (mdp.start * value).sum(axis=0)


def induce(mdp: BeliefMDP, gain: Callable[[Step], ByAction], backup: Callable[[Decision], NodeValues]) -> Plan:
    """The policy `pi ∝ pi0 exp q`, where the value `W` of a later decision is what `backup` returns."""
    log_policy: list[ByAction] = []

    def decide(step: Step, q: ByAction) -> NodeValues:
        decision = Decision(step, q, *log_normalise(step.log_prior + q))
        log_policy.insert(0, decision.log_policy)
        return backup(decision)

    return Plan(log_policy, backward_pass(mdp, gain, decide))


def with_lapse(step: Step, log_policy: ByAction, lapse: Array) -> ByAction:
    """The policy as executed: with probability `lapse` the move is uniform over the available actions."""
    if is_zero(lapse):
        return log_policy
    xp = namespace(log_policy, lapse, step.available)
    slip = lapse / xp.maximum(step.available.sum(axis=1, keepdims=True), 1)
    chance = (1 - lapse) * xp.exp(log_policy) + slip
    # The mixture underflows only where the lapse is 0, and there it is the policy itself.
    tiny = chance < 1e-150
    return xp.where(step.available, xp.where(tiny, log_policy, xp.log(xp.where(tiny, 1, chance))), NEVER)


def expected_sum(mdp: BeliefMDP, log_policy: Sequence[ByAction], terms: Sequence[ByAction]) -> Array:
    """The expectation, `[batch]`, of the sum over a trial's moves of each step's term `[node, action, batch]`."""
    logs_at, term_at = (dict(zip(mdp.steps, each, strict=True)) for each in (log_policy, terms))

    def average(step: Step, q: ByAction) -> NodeValues:
        return (namespace(logs_at[step]).exp(logs_at[step]) * q).sum(axis=1)

    return backward_pass(mdp, lambda step: term_at[step], average)


def expected_utility(mdp: BeliefMDP, log_policy: Sequence[ByAction]) -> Array:
    """The first term of equation 1."""
    return expected_sum(mdp, log_policy, [step.utility for step in mdp.steps])


def effort(mdp: BeliefMDP, log_policy: Sequence[ByAction]) -> Array:
    """The KL divergence of equation 1, between paths under the policy and under the prior policy, in nats."""
    ratios = [logs - step.log_prior for step, logs in zip(mdp.steps, log_policy, strict=True)]
    return expected_sum(mdp, log_policy, ratios)
