"""A learner's log-likelihood in machine code, with runs side by side in the processor's vector registers."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from pdo_fit._codegen import LANES, Recurrence, Route, StepData, StepScores, route_through
from pdo_fit.data.choices import NONE
from pdo_fit.likelihood.base import Decisions
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.likelihood.responses.base import ByDecision, Response
from pdo_fit.likelihood.totals.base import STATIC, LogLikelihoodFn, LogPolicyFn, TermsFn
from pdo_fit.likelihood.totals.one_trial import Output, Packing, ScoredMoves, TrialArrays, trial_as_terms
from pdo_fit.pomdp.parameters import Array

_POLICY = Output("policy")


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _OverRuns(LogLikelihoodFn, LogPolicyFn, TermsFn):
    """A run's log-likelihood stands in the row of its first trial."""

    policy_fn: PolicyFn = field(metadata=STATIC)
    recurrence: Recurrence = field(metadata=STATIC)
    first: TrialGroups  # the first trial of each run, at each opening
    design_row: Int[Array, " stretch*lane"]
    sequences: StepData

    @property
    def in_machine_code(self) -> bool:
        return True

    def by_row(self, link_values: Array) -> Array:
        by_run = self.recurrence.total(*self._given(link_values))
        return jax.ops.segment_sum(by_run, self.first.design_row, link_values.shape[1])

    def __call__(self, link_values: Array) -> Array:
        return self.recurrence.total(*self._given(link_values)).sum()

    def log_policy(self, link_values: Array) -> Array:
        return self.recurrence.by_step(*self._given(link_values))

    def terms(self, link_values: Array) -> Array:
        assert isinstance(self.recurrence, StepScores)
        return self.recurrence.scores(*self._given(link_values))

    def _given(self, link_values: Array) -> tuple[Array, Array, StepData]:
        natural = self.policy_fn.natural(link_values)
        learner_state = self.policy_fn.init(natural, self.first)
        start = Packing.of(learner_state).pack(learner_state, len(self.first.design_row))
        return start, natural[:, self.design_row], self.sequences


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _LeftToJax(LogLikelihoodFn):
    in_jax: LogLikelihoodFn
    reason: str = field(metadata=STATIC)

    @property
    def why_in_jax(self) -> str:
        return self.reason

    def by_row(self, link_values: Array) -> Array:
        return self.in_jax.by_row(link_values)

    def __call__(self, link_values: Array) -> Array:
        return self.in_jax(link_values)


def over_runs(
    policy_fn: PolicyFn, groups: TrialGroups, counts: Float[np.ndarray, "node action trial"], in_jax: LogLikelihoodFn
) -> LogLikelihoodFn:
    """`in_jax` is the same log-likelihood, which serves where this form cannot."""
    if not groups.record or jax.default_backend() != "cpu":
        return in_jax
    found = _along(_route(groups), policy_fn, groups, _scored(policy_fn, counts))
    return _LeftToJax(in_jax, found) if isinstance(found, str) else found


def _scored(policy_fn: PolicyFn, counts: Float[np.ndarray, "node action trial"]) -> ScoredMoves:
    """A trial has at most one choice at a step, so at most one of a step's counts is 1."""
    node, action, trial = np.nonzero(counts)
    return _by_step(policy_fn, counts.shape[-1], trial, node, action)


def _by_step(policy_fn: PolicyFn, n_trials: int, trial: Array, node: Array, action: Array) -> ScoredMoves:
    """From a list of decisions."""
    offsets = np.asarray(policy_fn.graph.offsets)
    step = policy_fn.graph.as_one_level.step[node]
    nodes, actions = np.full((2, len(offsets) - 1, n_trials), NONE)
    nodes[step, trial], actions[step, trial] = node - offsets[step], action
    return ScoredMoves(nodes, actions)


def terms_over_runs(policy_fn: PolicyFn, groups: TrialGroups, counts: np.ndarray) -> tuple[TermsFn, np.ndarray] | None:
    """A learner's log-likelihood of each trial, and each group's place among them. None if they are left to JAX."""
    if not groups.record or policy_fn.is_large:
        return None
    route = _route(groups)
    found = _along(route, policy_fn, groups, _scored(policy_fn, counts), Output("score"))
    if isinstance(found, str):
        return None
    place = np.zeros(len(groups.design_row), int)
    place[route.cell[~route.is_spare]] = np.flatnonzero(~route.is_spare)
    return found, place


def policies_over_runs(policy_fn: PolicyFn, groups: TrialGroups) -> tuple[LogPolicyFn, np.ndarray] | None:
    """A learner's policies, and where each group's begins among them. None if they are left to JAX."""
    if not groups.record:
        return None
    route, n_groups = _route(groups), len(groups.design_row)
    nothing = np.full((len(policy_fn.graph.levels), n_groups), NONE)
    found = _along(route, policy_fn, groups, ScoredMoves(nothing, nothing))
    if isinstance(found, str):
        return None
    step, lane = np.nonzero(~route.is_spare)
    first = np.zeros(n_groups, int)
    first[route.cell[step, lane]] = step * len(found.recurrence.outputs) * LANES + lane
    return found, first


def signals_over_runs(
    policy_fn: PolicyFn, groups: TrialGroups, at: Decisions, group: np.ndarray, asked: tuple[str, ...]
) -> tuple[TermsFn, Int[np.ndarray, "decision signal"]] | str:
    """A learner's log-policy at some decisions, and then the quantities of `difficulty.py` that are `asked` for.

    Returns:
        The function, and where each signal is among its terms. Or the reason why they are left to JAX.
    """
    route, scored = _route(groups, group), _by_step(policy_fn, len(groups.design_row), group, at.node, NONE)
    found = _along(route, policy_fn, groups, scored, Output("signals", asked))
    if isinstance(found, str):
        return found
    width = policy_fn.graph.child.shape[1] + len(asked)
    step, lane = np.nonzero(~route.is_spare)
    first = np.zeros(len(groups.design_row), int)
    first[route.cell[step, lane]] = step * len(scored.node) * width * LANES + lane
    return found, first[group, None] + (at.step[:, None] * width + np.arange(width)) * LANES


def responses_over_runs(
    policy_fn: PolicyFn,
    groups: TrialGroups,
    at: Decisions,
    group: np.ndarray,
    response: Response,
    recorded: tuple[np.ndarray, ByDecision, ByDecision],
) -> LogLikelihoodFn | None:
    """A learner and the density of its whole responses in one loop. None if that has an operation which is lacking.

    `recorded` has what was on offer at each of the decisions, their `Signals.about`, and the responses.
    """
    scored = _by_step(policy_fn, len(groups.design_row), group, at.node, NONE)
    decision = np.zeros_like(scored.node)  # a step without one borrows the first, so that its term is at least finite
    decision[at.step, group] = np.arange(len(group))
    by_trial = jax.tree.map(lambda leaf: np.moveaxis(leaf[decision], 1, -1), recorded)
    output = Output("response", response.asks_for(policy_fn.in_use), response)
    found = _along(_route(groups), policy_fn, groups, scored, output, by_trial)
    return None if isinstance(found, str) else found


def _route(groups: TrialGroups, needed: np.ndarray | None = None) -> Route:
    """A lane ends with its last trial that was played or is `needed`, since nothing after that is scored."""
    assert groups.record
    played = ~groups.record.missed
    if needed is not None:
        played.flat[needed] = True
    place = np.indices(played.shape)[0]
    begins = place == 0 if groups.begins is None else groups.begins
    changes = np.diff(groups.design_row.reshape(played.shape), axis=0, prepend=NONE) != 0
    return route_through(1 + (place * played).max(axis=0), begins, changes)


def _along(
    route: Route,
    policy_fn: PolicyFn,
    groups: TrialGroups,
    scored: ScoredMoves,
    output: Output = _POLICY,
    recorded: Any = None,
) -> _OverRuns | str:
    """Or the reason why no machine code can be had."""
    assert groups.record
    trials = TrialArrays(groups.conditions, groups.previous, groups.record.flat(), scored, recorded)
    recurrence = trial_as_terms(policy_fn, Packing.of(trials), output)
    if isinstance(recurrence, str):
        return recurrence
    trials = jax.tree.map(lambda leaf: leaf[..., route.cell], trials)
    scored = trials.scored._replace(node=np.where(route.is_spare, NONE, trials.scored.node))
    sequences = recurrence.sequences(route.stretches, trials._replace(scored=scored))
    return _OverRuns(
        policy_fn, recurrence, groups.take(route.at_opening), groups.design_row[route.at_stretch], sequences
    )
