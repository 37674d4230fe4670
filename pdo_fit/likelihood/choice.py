"""The likelihood of one agent's choices.

Each group of trials with one policy is solved once. The count of each (decision node, action) in each group is then a
sufficient statistic, so a sampler's work does not grow with the number of trials.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.learners.scan import TrialData, TrialPosterior, fresh
from pdo_fit.data.choices import NONE, Choices
from pdo_fit.errors import InputError
from pdo_fit.jit import jit
from pdo_fit.likelihood.base import (
    ALL,
    AtNodes,
    Decisions,
    Likelihood,
    ParameterDraws,
    Solved,
    Total,
    draws_at_once,
    summing,
)
from pdo_fit.likelihood.grouping import follows_on, forced_moves, group_trials, runs_of
from pdo_fit.likelihood.mixed_policies import mixed_if_needed
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups, log_policy, memory_of
from pdo_fit.likelihood.records import RULED_OUT, moves_of, no_policy, nodes_of, record_for
from pdo_fit.likelihood.totals import total_of
from pdo_fit.likelihood.unforeseen import unforeseen
from pdo_fit.pomdp.compiled import DYNAMICS
from pdo_fit.pomdp.parameters import Array

# Up to this many probabilities, `fisher`'s code serves for the policy too. With more, code of its own repays compiling.
_SHARES_CODE = 20_000


class _Paths(NamedTuple):
    """Trials' choices. The action is NONE at a step without one."""

    node: Int[Array, "step trial"]
    action: Int[Array, "step trial"]
    group: Int[Array, " trial"]

    def log_likelihood(self, log_policy: Float[Array, "... node action group"]) -> Float[Array, "... trial"]:
        """A trial's log-likelihood is the sum of the log-probabilities of its choices."""
        if isinstance(log_policy, jax.Array):
            return jnp.where(self.action == NONE, 0, log_policy[..., self.node, self.action, self.group]).sum(axis=-2)
        # A step at a time takes less memory, where there are many draws.
        steps = zip(self.node, self.action, strict=True)
        return sum(np.where(action == NONE, 0, log_policy[..., node, action, self.group]) for node, action in steps)


class ChoiceLikelihood(Likelihood):
    """See `Likelihood` for the methods. `alike` is each trial's group."""

    def __init__(
        self, policy_fn: PolicyFn, groups: TrialGroups, alike: np.ndarray, data: Choices, moves: Decisions
    ) -> None:
        """Those of the `moves` in which one action alone was on offer are no decisions."""
        self.policy_fn, self.groups, self.alike, self._data = policy_fn, groups, alike, data
        self.parameters, self.conditions, self.graph = policy_fn.varying, tuple(groups.conditions), policy_fn.graph
        self.is_sequential = policy_fn.bound.learns
        available = policy_fn.available(groups)
        self._shape, self.cost = available.shape, available.size
        on_offer = available[moves.node, :, alike[moves.trial]]
        is_choice = on_offer.sum(axis=1) > 1
        self.decisions, self.available = Decisions(*(each[is_choice] for each in moves)), on_offer[is_choice]
        self._group = alike[self.decisions.trial]

    @property
    def _entries(self) -> Int[np.ndarray, " decision"]:
        """Where each choice lies in a flattened `[node, action, group]`."""
        return np.ravel_multi_index((self.decisions.node, self.decisions.action, self._group), self._shape)

    @cached_property
    def _counts(self) -> Float[np.ndarray, "node action group"]:
        return np.bincount(self._entries, minlength=self.cost).reshape(self._shape).astype(float)

    @cached_property
    def _on_device(self) -> Total:
        return jax.device_put(self.total())

    @cached_property
    def _participants_rows(self) -> sparse.csr_array:
        who, names = pd.factorize(self._data.table["participant"])
        return summing(who[np.unique(self.groups.design_row[self.alike], return_index=True)[1]], len(names))

    @cached_property
    def _paths(self) -> _Paths:
        made = self.decisions
        node, action = np.full((2, self.policy_fn.bound.task.horizon, len(self.alike)), NONE)
        node[made.step, made.trial], action[made.step, made.trial] = made.node, made.action
        return _Paths(node, action, self.alike)

    @cached_property
    def _trial_by_trial(self) -> tuple[TrialGroups, TrialData, np.ndarray]:
        """A group and a record for every trial, and each trial's place among them."""
        if self.groups.record is not None:
            return self.groups, self.groups.record, self.alike
        trials = np.arange(len(self.alike))
        record = record_for(self.policy_fn, self._data, trials, np.ones(len(trials), bool))
        return self.groups.take(self.alike), record, trials

    def total(self, any_order: bool = False) -> Total:
        return total_of(self.policy_fn, self.groups, self._counts, any_order)

    def by_participant(self, draws: ParameterDraws) -> np.ndarray:
        batches = _in_batches(partial(_by_row, self._on_device), self.cost, draws, None)
        return np.concatenate([terms @ self._participants_rows.T for terms in batches])

    def by_trial(self, draws: ParameterDraws, trials: np.ndarray) -> np.ndarray:
        paths, groups, rows = _Paths(*(each[..., trials] for each in self._paths)), self.groups, None
        used, place = np.unique(paths.group, return_inverse=True)
        # Only these trials' groups are solved. Their number is rounded up, so that similar calls share compiled code.
        width = 2 ** (len(used) - 1).bit_length()
        if groups.record is None and width < len(groups.design_row):
            groups = groups.take(np.pad(used, (0, width - len(used)), mode="edge"))
            paths, groups, rows = (
                paths._replace(group=place),
                groups._replace(design_row=np.arange(width)),
                groups.design_row,
            )
        cost = self._shape[0] * self._shape[1] * len(groups.design_row)
        batches = _in_batches(partial(_log_policies, self.policy_fn, groups), cost, draws, rows)
        return np.concatenate([paths.log_likelihood(logs) for logs in batches])

    def by_trial_at(self, natural: Array) -> Array:
        return _by_trial(self.policy_fn, natural, self.groups, self._paths)

    def log_probabilities(self, link_values: Array, decisions: np.ndarray | slice = ALL) -> np.ndarray:
        if self.cost > _SHARES_CODE:
            links = [self.policy_fn.bound.parameters[name].link for name in self.parameters]
            with np.errstate(over="ignore"):  # a heavy-tailed prior may draw a value whose natural scale overflows
                natural = [link.inverse(row) for link, row in zip(links, np.asarray(link_values), strict=True)]
            logs = log_policy(self.policy_fn, np.reshape(natural, link_values.shape), self.groups)
        else:
            logs, _ = _with_slope(self.policy_fn, link_values, np.zeros(link_values.shape), self.groups)
        return np.asarray(logs)[self.decisions.node[decisions], :, self._group[decisions]]

    def log_probabilities_at(self, natural: Array) -> np.ndarray:
        return np.asarray(log_policy(self.policy_fn, natural, self.groups))[self.decisions.node, :, self._group]

    def fisher(self, link_values: Array, among: Sequence[int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The information of a visit to a node is the covariance, under the policy, of the score of the action."""
        directions = np.eye(len(link_values))
        if among is not None:
            directions = directions[list(among)]
        n_parameters, n_rows = len(directions), link_values.shape[1]
        node, group = np.nonzero(self._counts.any(axis=1))
        slopes = []
        for unit in directions:
            logs, slope = _with_slope(self.policy_fn, link_values, np.outer(unit, np.ones(n_rows)), self.groups)
            slopes.append(np.asarray(slope)[node, :, group])
        counts, jacobian = self._counts[node, :, group], np.stack(slopes, axis=1)
        expected = counts.sum(axis=1, keepdims=True) * np.exp(np.asarray(logs)[node, :, group])
        total = summing(self.groups.design_row[group], n_rows)
        fisher = (jacobian * expected[:, None]) @ jacobian.swapaxes(1, 2)
        score = total @ np.einsum("vka,va->vk", jacobian, counts)
        return score, (total @ fisher.reshape(len(node), -1)).reshape(n_rows, n_parameters, n_parameters)

    def over_policies(self, function: Callable[[Solved], Sequence[Array]], natural: Array) -> np.ndarray:
        return np.asarray(_over_policies(self.policy_fn, function, natural, self.groups))[:, : self.alike.max() + 1]

    def over_policies_in_numpy(
        self, function: Callable[[Solved], Sequence[Array]], draws: Sequence[Array], labels: np.ndarray
    ) -> np.ndarray:
        memory = None
        if self.groups.record:
            memories = (jax.device_get(memory_of(self.policy_fn, natural, self.groups)) for natural in draws)
            memory = jax.tree.map(lambda *each: np.concatenate([x[..., labels] for x in each], -1), *memories)
        # The draws lie side by side in one batch.
        groups = self.groups.take(np.tile(labels, len(draws)))
        natural = np.hstack([each[:, self.groups.design_row[labels]] for each in draws])
        groups = groups._replace(design_row=np.arange(natural.shape[1]))
        found = self.policy_fn.evaluate(function, natural, groups, memory)
        return np.stack([np.broadcast_to(each, natural.shape[1]).reshape(len(draws), -1) for each in found], axis=1)

    def moves(self) -> Decisions:
        actions, _ = moves_of(self.policy_fn, self._data)
        trial, step = np.nonzero(actions != NONE)
        return Decisions(trial, step, nodes_of(self.policy_fn, self._data)[trial, step], actions[trial, step])

    def at_nodes(
        self, function: Callable[[Solved], Sequence[Array]], trial: np.ndarray, node: np.ndarray, action: np.ndarray
    ) -> AtNodes:
        places = np.stack([node, action, self.alike[trial]])
        numbered = np.ravel_multi_index(tuple(places), places.max(axis=1) + 1)
        _, first, place = np.unique(numbered, return_index=True, return_inverse=True)
        distinct = places[:, first]

        def evaluate(natural: Array) -> np.ndarray:
            return np.asarray(_at_places(self.policy_fn, function, natural, self.groups, distinct))

        return AtNodes(evaluate, place)

    def regressors(self, natural: Array) -> dict[str, np.ndarray]:
        groups, record, place = self._trial_by_trial
        return {
            name: np.asarray(each)[place] for name, each in _regressors(self.policy_fn, natural, groups, record).items()
        }

    def without(self, trials: np.ndarray) -> "ChoiceLikelihood":
        kept = Decisions(*(each[~np.isin(self.decisions.trial, trials)] for each in self.decisions))
        return ChoiceLikelihood(self.policy_fn, self.groups, self.alike, self._data, kept)

    def require_possible(self, natural: Array | None = None) -> None:
        bound = self.policy_fn.bound
        if self.groups.record is not None and not bound.rule:
            rng = np.random.default_rng(0)
            point = [bound.parameters[name].generic(rng, 1) for name in self.parameters]
            typical = np.tile(np.reshape(point, (-1, 1)), self.groups.design_row.max() + 1)
            if (rows := np.flatnonzero(np.asarray(_ruled_out(self.policy_fn, typical, self.groups))[self.alike])).size:
                raise InputError(
                    f"{self._data._where(int(rows[0]))}: after the trials before it, the agent is sure that this trial "
                    f"cannot happen ({rows.size:,} such trials). Keep its hazard above 0, and give every possible "
                    "outcome a starting count."
                )
        if natural is not None and set(self.parameters) & set(bound.task.compiled.depends_on(*DYNAMICS)):
            self._require_foreseen(np.asarray(natural))

    def _require_foreseen(self, natural: np.ndarray | None) -> None:
        """Refuse a move that follows something which the agent rules out in that trial."""
        lost = unforeseen(self.policy_fn, self.groups, self.alike, *moves_of(self.policy_fn, self._data), natural)
        for step, trials in enumerate(lost.T):
            if trials.any():
                raise no_policy(self._data, np.flatnonzero(trials), step, RULED_OUT)


def likelihood_of(
    bound: BoundAgent, data: Choices, design_row: np.ndarray, varying: Sequence[str], fixed: Mapping[str, float]
) -> ChoiceLikelihood:
    """Of one agent. `design_row[trial]` says which trials share their values of the `varying` parameters."""
    likelihood = ChoiceLikelihood(*arrange(bound, data, design_row, varying, fixed))
    if not bound.format_1:
        likelihood._require_foreseen(None)
    return likelihood


def arrange(
    bound: BoundAgent, data: Choices, design_row: np.ndarray, varying: Sequence[str], fixed: Mapping[str, float]
) -> tuple[PolicyFn, TrialGroups, np.ndarray, Choices, Decisions]:
    """What a `ChoiceLikelihood` is made of."""
    task, table = bound.task, data.table
    actions = data._codes("action", tuple(task.actions), range(1, task.horizon + 1))
    forced = forced_moves(table, task.horizon)
    previous = None
    if bound.is_sticky(varying, fixed):
        previous = np.where(follows_on(table)[:, None], np.roll(np.where(forced, NONE, actions), 1, axis=0), NONE)
    policy_fn, groups, group = group_trials(bound, table, design_row, varying, fixed, previous)

    nodes = nodes_of(policy_fn, data)
    if bound.learns:
        groups = groups._replace(record=record_for(policy_fn, data, *runs_of(task, table)))
    trial, step = np.nonzero((actions != NONE) & ~forced)
    moves = Decisions(trial, step, nodes[trial, step], actions[trial, step])
    return mixed_if_needed(policy_fn), groups, group, data, moves


def _in_batches(
    function: Callable[[Array], Array], cost: int, draws: ParameterDraws, rows: np.ndarray | None
) -> Iterator[Float[np.ndarray, "draw ..."]]:
    """A compiled function of draws of the link values. The last batch is padded, so that all share its code."""
    size = draws_at_once(cost)
    for start in range(0, draws.size, size):
        link_values = draws.link_values(slice(start, start + size), rows)
        padded = np.pad(link_values, ((0, size - len(link_values)), (0, 0), (0, 0)), mode="edge")
        yield np.asarray(function(padded))[: len(link_values)]


@jit
def _by_row(total: Total, link_values: Array) -> Array:
    return jax.lax.map(total.by_row, link_values)


@partial(jit, static_argnums=0)
def _log_policies(policy_fn: PolicyFn, groups: TrialGroups, link_values: Array) -> Array:
    return jax.lax.map(lambda values: policy_fn.log_policy(policy_fn.natural(values), groups), link_values)


@partial(jax.jit, static_argnums=0)
def _by_trial(policy_fn: PolicyFn, natural: Array, groups: TrialGroups, paths: _Paths) -> Array:
    return paths.log_likelihood(jnp.asarray(policy_fn.log_policy(natural, groups)))


@partial(jit, static_argnums=0)
def _with_slope(policy_fn: PolicyFn, link_values: Array, direction: Array, groups: TrialGroups) -> tuple[Array, Array]:
    return jax.jvp(lambda values: policy_fn.log_policy(policy_fn.natural(values), groups), (link_values,), (direction,))


@partial(jit, static_argnums=(0, 1))
def _over_policies(policy_fn: PolicyFn, function: Callable, natural: Array, groups: TrialGroups) -> Array:
    found = policy_fn.evaluate(function, natural, groups)
    return jnp.stack([jnp.broadcast_to(each, groups.design_row.shape) for each in found])


@partial(jit, static_argnums=0)
def _ruled_out(policy_fn: PolicyFn, natural: Array, groups: TrialGroups) -> Array:
    memory = policy_fn.memory(natural, groups)
    assert memory and groups.record
    record = groups.record.flat()
    posterior = TrialPosterior(policy_fn.bound, policy_fn.graph, policy_fn.values(natural, groups), memory, record)
    return ~record.missed & (posterior.smoothed.evidence == 0).any(axis=0)


@partial(jit, static_argnums=0)
def _regressors(policy_fn: PolicyFn, natural: Array, groups: TrialGroups, record: TrialData) -> dict[str, Array]:
    bound, batch = policy_fn.bound, record.missed.size
    record = record.flat()
    values = policy_fn.values(natural, groups)
    memory = policy_fn.memory(natural, groups) or fresh(bound, policy_fn.graph, values, batch)
    play = bound.play(policy_fn.graph, values, groups.previous, memory)
    return TrialPosterior(bound, policy_fn.graph, values, memory, record).regressors(play)


@partial(jit, static_argnums=(0, 1))
def _at_places(
    policy_fn: PolicyFn, function: Callable, natural: Array, groups: TrialGroups, places: Int[Array, "3 column"]
) -> Array:
    found = map(jnp.asarray, policy_fn.evaluate(function, natural, groups))
    return jnp.stack([each[tuple(places % np.array(each.shape)[:, None])] for each in found])
