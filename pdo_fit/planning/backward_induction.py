"""Backward induction over a belief graph (Theorem 5), and expectations under a policy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pdo_fit.planning.belief_mdp import BeliefMDP, Step
from pdo_fit.planning.numerics import NEVER, is_zero, log_normalise, namespace
from pdo_fit.pomdp.parameters import Array


class Decision(NamedTuple):
    """One step, solved: `q` and `log_policy` are `[node, action, batch]`; `soft_value` is `log sum_a pi0 exp q`."""

    step: Step
    q: Array
    log_policy: Array
    soft_value: Array


class Plan(NamedTuple):
    """`log pi(a | h)` for each step, and what was backed up to the start of the trial, `[batch]`."""

    log_policy: list[Array]
    worth: Array


def induce(mdp: BeliefMDP, gain: Callable[[Step], Array], backup: Callable[[Decision], Array]) -> Plan:
    """Solve `q = gain + sum_o P(o | h, a) W(h, a, o)` and `pi ∝ pi0 exp q`, where `W` is what `backup` returns."""
    log_policy: list[Array] = []
    worth = None
    for step in reversed(mdp.steps):
        q = gain(step) if worth is None else gain(step) + step.expect(worth)
        decision = Decision(step, q, *log_normalise(step.log_prior + q))
        log_policy.insert(0, decision.log_policy)
        worth = backup(decision)
    return Plan(log_policy, (mdp.start * worth).sum(axis=0))


def with_lapse(step: Step, log_policy: Array, lapse: Array) -> Array:
    """The policy as executed: with probability `lapse` the move is uniform over the available actions."""
    if is_zero(lapse):
        return log_policy
    xp = namespace(log_policy, lapse, step.available)
    slip = lapse / xp.maximum(step.available.sum(axis=1, keepdims=True), 1)
    chance = (1 - lapse) * xp.exp(log_policy) + slip
    # The mixture underflows only where the lapse is 0, and there it is the policy itself.
    tiny = chance < 1e-150
    return xp.where(step.available, xp.where(tiny, log_policy, xp.log(xp.where(tiny, 1, chance))), NEVER)


def expected_sum(mdp: BeliefMDP, log_policy: Sequence[Array], terms: Sequence[Array]) -> Array:
    """The expectation, `[batch]`, of the sum over a trial's moves of each step's term `[node, action, batch]`."""
    total = None
    for step, logs, term in reversed(list(zip(mdp.steps, log_policy, terms, strict=True))):
        ahead = term if total is None else term + step.expect(total)
        total = (namespace(logs).exp(logs) * ahead).sum(axis=1)
    return (mdp.start * total).sum(axis=0)


def expected_utility(mdp: BeliefMDP, log_policy: Sequence[Array]) -> Array:
    return expected_sum(mdp, log_policy, [step.utility for step in mdp.steps])


def effort(mdp: BeliefMDP, log_policy: Sequence[Array]) -> Array:
    """The KL divergence of equation 1, between paths under the policy and under the prior policy, in nats."""
    ratios = [logs - step.log_prior for step, logs in zip(mdp.steps, log_policy, strict=True)]
    return expected_sum(mdp, log_policy, ratios)
