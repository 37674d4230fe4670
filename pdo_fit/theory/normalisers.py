"""The normalisers of the two preference models, as sums over all possible paths. NumPy only.

Utilities come as one `ByNode` for each step, of arrays `[action, state, next state, observation, batch]`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pdo_fit.errors import InputError
from pdo_fit.planning.belief_graph import ENDED, IMPOSSIBLE
from pdo_fit.planning.belief_mdp import BeliefMDP, ByNode, Step

MAX_BRANCHES = 50_000
MAX_NUMBERS = 20_000_000


class TooManyPathsError(InputError):
    """The sum has too many distinct terms to be taken exactly."""


def first_states(mdp: BeliefMDP, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each possible first observation, its node, and `Q(s0, o0)` as `[observation, state, batch]`."""
    dynamics, seen = mdp.steps[0].dynamics, np.flatnonzero(root >= 0)
    mass = np.asarray(dynamics["initial"])[None]
    if "first_observation" in dynamics:
        mass = mass * np.asarray(dynamics["first_observation"]).swapaxes(0, 1)[seen]
    return root[seen], mass


def over_paths(mdp: BeliefMDP, root: np.ndarray, utilities: Sequence[ByNode], beta: np.ndarray) -> np.ndarray:
    """`log sum_h exp(beta U(h))` over the possible paths of states, actions and observations: `[batch]`."""
    dynamics = mdp.steps[0].dynamics
    moves, shows = (np.asarray(dynamics[name]) > 0 for name in ("transition", "observation"))
    allowed = moves[:, :, :, None] & shows[:, None]
    later: list[np.ndarray] = []
    for step, utility in reversed(list(zip(mdp.steps, utilities, strict=True))):
        ahead, later = later, []
        for node, children in enumerate(step.level.child):
            offered = np.asarray(step.available[min(node, len(step.available) - 1)])
            rest = [ahead[child] if child >= 0 else np.zeros((allowed.shape[1], 1)) for child in children.ravel()]
            after = np.stack(np.broadcast_arrays(*rest)).reshape(*children.shape, allowed.shape[1], -1).swapaxes(1, 2)
            possible = allowed & (offered[:, None] & (children != IMPOSSIBLE)[..., None])[:, None, None]
            terms = beta * utility.distinct[utility.which[node]] + after[:, None]
            total = logsumexp(np.where(possible, terms, -np.inf), axis=(0, 2, 3))
            later.append(np.where(offered.any(axis=0), total, 0.0))
    nodes, mass = first_states(mdp, root)
    return logsumexp(np.where(mass > 0, np.stack(np.broadcast_arrays(*later))[nodes], -np.inf), axis=(0, 1))


class Normalisers(NamedTuple):
    """With `Z(a) = sum_o exp(beta U(o, a))`: `log sum_a Z(a)`, and the mean of `log Z(a)` under the policy."""

    overall: np.ndarray
    given_actions: np.ndarray
    size: int  # how many numbers it took for each trial of the batch


class _Branches(NamedTuple):
    """Sets of histories with the same future. Arrays are `[branch]` or `[branch, batch]` unless noted."""

    sequence: np.ndarray  # which class of action sequences led here
    node: np.ndarray
    mass: np.ndarray  # the probability under the policy
    log_weight: np.ndarray  # of exp(beta U) so far, normalised within the class
    excess: np.ndarray  # [branch, state, batch]: belief × (E[U so far | state] - E[U so far])

    def take(self, index: np.ndarray) -> "_Branches":
        return _Branches(*(each[index] for each in self))


def over_observations(
    mdp: BeliefMDP, root: np.ndarray, utilities: Sequence[ByNode], beta: np.ndarray, log_policy: Sequence[np.ndarray]
) -> Normalisers:
    """Theorem 3's normalisers, by a forward pass. `beta` has the length of the batch.

    `log Z(a)` grows move by move, by an amount that depends only on how the weight is shared among the nodes that the
    actions so far can reach. Action sequences that share it alike are one class, so long trials stay small.
    """
    utilities = [ByNode([_squeezed(each) for each in utility.distinct], utility.which) for utility in utilities]
    hidden = any(each.shape[1:3] != (1, 1) for utility in utilities for each in utility.distinct)
    node, mass = first_states(mdp, root)
    n_states, mass = mass.shape[1] * hidden, mass.sum(axis=1) * np.ones(len(beta))
    now = _Branches(0 * node, node, mass, np.where(mass > 0, 0.0, -np.inf), np.zeros((len(node), n_states, len(beta))))
    log_scale = np.zeros((1, len(beta)))
    overall, given_actions, size = np.full(len(beta), -np.inf), np.zeros(len(beta)), 0

    for step, utility, logs in zip(mdp.steps, utilities, log_policy, strict=True):
        n_actions = step.level.child.shape[1]
        count = int((step.level.child[now.node] != IMPOSSIBLE).sum())
        numbers = count * max(n_states, 1) ** 2
        if count > MAX_BRANCHES or numbers * len(beta) > MAX_NUMBERS:
            raise TooManyPathsError(
                "Theorem 3's preference model sums over every sequence of actions and observations, and this task has "
                "too many that differ. Shorten the horizon."
            )
        size += numbers
        moved = _moved(now, step, utility, beta, logs)
        # Sequences that stop here differ from those that go on, so each is a class of its own.
        names, sequence = np.unique(2 * moved.sequence + (moved.node == ENDED), return_inverse=True)
        total = _log_sum(moved.log_weight, sequence)
        finite = np.where(np.isfinite(total), total, 0)
        given_actions += (_reduce(np.add, moved.mass, sequence) * finite).sum(axis=0)
        log_scale, ended = log_scale[names // 2 // n_actions] + total, names % 2 == 1
        overall = logsumexp(np.vstack([overall, log_scale[ended]]), axis=0)
        if ended.all():
            break
        going = moved._replace(sequence=sequence, log_weight=moved.log_weight - finite[sequence])
        now, log_scale = _merged(going.take(moved.node >= 0), log_scale)
    return Normalisers(overall, given_actions, size)


def _moved(now: _Branches, step: Step, utility: ByNode, beta: np.ndarray, log_policy: np.ndarray) -> _Branches:
    """A branch for each move that can follow each branch."""
    child = step.level.child
    branch, action, seen = np.nonzero(child[now.node] != IMPOSSIBLE)
    node = now.node[branch]
    outcome = _pick(step.outcome, node, action, seen)
    table = np.stack(np.broadcast_arrays(*utility.distinct)).transpose(0, 1, 4, 2, 3, 5)
    payoff = _pick(table, utility.which[node], action, seen)
    excess = now.excess[branch]
    if excess.shape[1]:
        # A later observation revises what earlier moves are thought to have earned.
        shows = np.asarray(step.dynamics["observation"]).swapaxes(1, 2)[action, seen]
        onward = np.asarray(step.dynamics["transition"])[action] * shows[:, None]
        onward = onward / np.where(outcome > 0, outcome, 1)[:, None, None]
        belief = np.asarray(step.belief)[node][:, :, None]
        earned = ((excess[:, :, None] + belief * payoff) * onward).sum(axis=1)
        gained = earned.sum(axis=1)
        excess = earned - gained[:, None] * (belief * onward).sum(axis=1)
    else:
        gained = payoff[:, 0, 0]
    possible = (outcome > 0) & _pick(step.available, node, action)
    moved = _Branches(
        now.sequence[branch] * child.shape[1] + action,
        child[node, action, seen],
        now.mass[branch] * _pick(np.exp(log_policy), node, action) * outcome,
        np.where(possible, now.log_weight[branch] + beta * gained, -np.inf),
        excess,
    )
    return moved if step.goes_on is None else _split_at_ends(moved, np.asarray(step.goes_on))


def _split_at_ends(branches: _Branches, goes_on: np.ndarray) -> _Branches:
    """Where only some trials of the batch go on, the others get a branch of their own, which has ended."""
    going = goes_on[branches.node.clip(0)] | (branches.node == ENDED)[:, None]

    def only(trials: np.ndarray) -> _Branches:
        kept = branches._replace(mass=branches.mass * trials, log_weight=np.where(trials, branches.log_weight, -np.inf))
        return kept.take(np.flatnonzero(trials.any(axis=1)))

    ended = only(~going)
    ended = ended._replace(node=np.full_like(ended.node, ENDED))
    return _Branches(*map(np.concatenate, zip(only(going), ended, strict=True)))


def _merged(branches: _Branches, log_scale: np.ndarray) -> tuple[_Branches, np.ndarray]:
    """Join equal branches within a class, and then equal classes."""
    place = _labels(np.column_stack([branches.node, _digest(branches.excess)]))
    first, group = _groups(branches.sequence, place)
    joined = branches.take(first)._replace(
        mass=_reduce(np.add, branches.mass, group), log_weight=_log_sum(branches.log_weight, group)
    )
    place = place[first]

    rows = _labels(np.column_stack([place, _digest(joined.log_weight)]))
    old, starts, member = np.unique(joined.sequence, return_index=True, return_inverse=True)
    classes: dict[bytes, int] = {}
    new = np.array([classes.setdefault(each.tobytes(), len(classes)) for each in np.split(rows, starts[1:])])
    first, group = _groups(new[member], place)
    merged = joined.take(first)._replace(sequence=new[member][first], mass=_reduce(np.add, joined.mass, group))
    return merged, _log_sum(log_scale[old], new)


def _digest(rows: np.ndarray) -> np.ndarray:
    """A few numbers for each row, equal where rows are equal up to rounding: its projections on fixed directions."""
    flat = rows.reshape(len(rows), rows[0].size)
    directions = np.random.default_rng(0).normal(size=(flat.shape[1], 2))
    finite = np.isfinite(flat)
    return np.hstack([np.where(finite, flat, 0) @ directions, ~finite @ directions]).round(9) + 0.0


def _labels(rows: np.ndarray) -> np.ndarray:
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel()


def _groups(major: np.ndarray, minor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each distinct pair, in sorted order, and each pair's place in that order."""
    _, first, group = np.unique(major * (minor.max() + 1) + minor, return_index=True, return_inverse=True)
    return first, group


def _reduce(operation: np.ufunc, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Combine the rows of each group, a whole row at a time: `ufunc.at` goes number by number."""
    order, counts = np.argsort(group, kind="stable"), np.bincount(group)
    starts = np.cumsum(counts) - counts
    result = rows[order[starts]]
    for rank in range(1, counts.max()):
        more = np.flatnonzero(counts > rank)
        result[more] = operation(result[more], rows[order[starts[more] + rank]])
    return result


def _log_sum(rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    top = _reduce(np.maximum, rows, group)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        return top + np.log(_reduce(np.add, np.exp(rows - top[group]), group))


def _pick(array: np.ndarray, *index: np.ndarray) -> np.ndarray:
    """Index leading axes, any of which may have length 1."""
    return np.asarray(array)[
        tuple(each if size > 1 else 0 * each for each, size in zip(index, array.shape, strict=False))
    ]


def _squeezed(utility: np.ndarray) -> np.ndarray:
    """Without its state axes, if it does not vary along them."""
    plain = np.asarray(utility[:, :1, :1])
    return plain if (utility == plain).all() else np.asarray(utility)
