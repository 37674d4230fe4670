"""Backward induction, the log-likelihood of counts and its gradient, as Numba loops that serve every task.

The graph is data to these loops, so they are compiled once and kept on disk. They work on a few dozen trials at a time,
which stay in the processor's cache, and every innermost loop runs over those trials, so that it is vectorised.

A table is `[row, trial]`, and nodes that have the same numbers share its rows. One that is the same for all trials is
only as wide as the few dozen. `native.py` makes the tables, and calls `handler` from compiled JAX code.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

# What is backed up from a node: the soft maximum of `q`, its maximum, or its mean under the policy.
SOFT, MAXIMUM, MEAN = range(3)
_NEVER = -1e100
_CLOSED = _NEVER / 4  # a log-prior below this rules its action out
_TINY = 1e-150
_METADATA, _MINOR_VERSION = 1, 3  # of XLA's foreign function interface

# Numba's own `exp` and `log` are calls to the C library, one number at a time, and would take most of the time.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in a float's lowest bits
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "forceinline": True,
    # Only compiled code calls these functions, and the wrappers for other callers would take time to compile.
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
_compiled = numba.njit(**_OPTIONS)


class Layout(NamedTuple):
    """The graph, in whole numbers. A node's children come after it."""

    nodes: Any  # [node, 3]: its first row of `gain`, of `log_prior` and of `counts` (-1 if no choice is made there)
    first_edge: Any  # [node * action + 1, 1]
    edges: Any  # [edge, 2]: the child, and the row of `outcome`
    settings: Any  # [3, 1]: the backup, the number of actions, and the trials in a block
    needed: Any  # [block, node]: 0 where no choice in a block of trials depends on the node, or on its copies


class Tables(NamedTuple):
    """What the log-likelihood has a gradient in. An action adds its number to its node's first row."""

    gain: Any
    log_prior: Any
    outcome: Any
    discount: Any  # one row
    lapse: Any  # one row, or none


class Scratch(NamedTuple):
    """For the few dozen trials. The first three have a row for each node and action, the next two for each node."""

    score: Any  # of the node's own choices, by the action's logit
    by_q: Any  # the derivative of the node's value by `q`
    by_prior: Any  # and by the log-prior
    value: Any
    flow: Any  # the derivative of the log-likelihood by `value`
    work: Any  # two rows


@_compiled
def exp(x: float) -> float:
    """For `x <= 0`, to the last bit or two. It is 0 below -708."""
    rounded = max(x, -708.0) * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return 0.0 if x < -708.0 else total * scale


@_compiled
def log(x: float) -> float:
    """For a positive `x` that is not subnormal, to the last bit or two."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * ratio * ratio + coefficient
    return np.int32(twos) * math.log(2) + total * ratio


def _as_pointer(_: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.int64), build


_pointer: Any = intrinsic(_as_pointer)


@_compiled
def _row(table: Any, row: int, trials: tuple[int, int]) -> Any:
    """A row of a table, for `trials`: the first and how many. A table too narrow for them is the same for all."""
    first, count = trials
    first = first if first + count <= table.shape[1] else 0
    return numba.carray(_pointer(np.int64(table.ctypes.data) + 8 * (row * table.shape[1] + first)), count, np.float64)


@_compiled
def _add_product(total: Any, left: Any, right: Any) -> None:
    for i in range(len(total)):
        total[i] += left[i] * right[i]


@_compiled
def _multiply(row: Any, factor: Any) -> None:
    for i in range(len(row)):
        row[i] *= factor[i]


@_compiled
def _fill(row: Any, number: float) -> None:
    for i in range(len(row)):
        row[i] = number


@_compiled
def _solve(layout: Layout, tables: Tables, scratch: Scratch, node: int, trials: tuple[int, int]) -> None:
    """Leave the node's `q` in `by_q`, its policy in `by_prior`, its log-policy in `score`, and its soft value."""
    n_actions, lanes = layout.settings[1, 0], range(trials[1])
    discount, value = _row(tables.discount, 0, trials), _row(scratch.value, node, trials)
    top, total = _row(scratch.work, 0, trials), _row(scratch.work, 1, trials)
    _fill(top, -np.inf)
    _fill(total, 0.0)
    for action in range(n_actions):
        move = node * n_actions + action
        # The soft maximum has no later use for `q`, and reusing one row keeps more of the others in the cache.
        q = _row(scratch.by_q, 0 if layout.settings[0, 0] == SOFT else move, trials)
        logit = _row(scratch.score, move, trials)
        gain = _row(tables.gain, layout.nodes[node, 0] + action, trials)
        log_prior = _row(tables.log_prior, layout.nodes[node, 1] + action, trials)
        _fill(q, 0.0)
        for edge in range(layout.first_edge[move, 0], layout.first_edge[move + 1, 0]):
            child, outcome = layout.edges[edge, 0], layout.edges[edge, 1]
            _add_product(q, _row(tables.outcome, outcome, trials), _row(scratch.value, child, trials))
        for i in lanes:
            q[i] = gain[i] + discount[i] * q[i]
            logit[i] = log_prior[i] + q[i]
            top[i] = max(logit[i], top[i])
    for move in range(node * n_actions, (node + 1) * n_actions):
        logit, policy = _row(scratch.score, move, trials), _row(scratch.by_prior, move, trials)
        for i in lanes:
            logit[i] -= top[i]
            policy[i] = exp(logit[i])
            total[i] += policy[i]
    for i in lanes:
        log_total = log(total[i])
        value[i], top[i], total[i] = top[i] + log_total, log_total, 1 / total[i]
    for move in range(node * n_actions, (node + 1) * n_actions):
        logit, policy = _row(scratch.score, move, trials), _row(scratch.by_prior, move, trials)
        for i in lanes:
            logit[i] -= top[i]
            policy[i] *= total[i]


@_compiled
def _score(
    layout: Layout,
    tables: Tables,
    uniform: Any,
    counts: Any,
    found: Any,
    gradient: Tables,
    scratch: Scratch,
    node: int,
    trials: tuple[int, int],
) -> None:
    """Add the node's choices to the log-likelihood `found`, and put their score in place of the log-policy."""
    n_actions, lanes = layout.settings[1, 0], range(trials[1])
    log_likelihood, visits = _row(found, 0, trials), _row(scratch.work, 0, trials)
    _fill(visits, 0.0)
    for action in range(n_actions):
        move = node * n_actions + action
        score, policy = _row(scratch.score, move, trials), _row(scratch.by_prior, move, trials)
        count = _row(counts, layout.nodes[node, 2] + action, trials)
        if layout.nodes[node, 2] < 0:
            _fill(score, 0.0)
        elif len(tables.lapse):
            lapse, by_lapse = _row(tables.lapse, 0, trials), _row(gradient.lapse, 0, trials)
            slip = _row(uniform, layout.nodes[node, 1] + action, trials)
            for i in lanes:
                meant = (1 - lapse[i]) * policy[i]
                chance = meant + lapse[i] * slip[i]
                # The mixture underflows only where the lapse is 0, and there it is the policy itself.
                tiny, share = chance < _TINY, count[i] / max(chance, _TINY)
                log_likelihood[i] += count[i] * (score[i] if tiny else log(max(chance, _TINY)))
                by_lapse[i] += 0.0 if tiny else share * (slip[i] - policy[i])
                score[i] = count[i] if tiny else share * meant
                visits[i] += score[i]
        else:
            for i in lanes:
                log_likelihood[i] += count[i] * score[i]
                score[i] = count[i]
                visits[i] += count[i]
    for move in range(node * n_actions, (node + 1) * n_actions):
        score, policy = _row(scratch.score, move, trials), _row(scratch.by_prior, move, trials)
        for i in lanes:
            score[i] -= visits[i] * policy[i]


@_compiled
def _back_up(layout: Layout, tables: Tables, scratch: Scratch, node: int, trials: tuple[int, int]) -> None:
    """Where the backup is not the soft value, put it in that value's place, and its derivatives in the policy's."""
    backup, n_actions, lanes = layout.settings[0, 0], layout.settings[1, 0], range(trials[1])
    value, ties = _row(scratch.value, node, trials), _row(scratch.work, 0, trials)
    _fill(value, 0.0 if backup == MEAN else -np.inf)
    _fill(ties, 0.0)
    for action in range(n_actions):
        move = node * n_actions + action
        q, log_prior = _row(scratch.by_q, move, trials), _row(tables.log_prior, layout.nodes[node, 1] + action, trials)
        if backup == MEAN:
            _add_product(value, _row(scratch.by_prior, move, trials), q)
        else:
            for i in lanes:
                q[i] = q[i] if log_prior[i] > _CLOSED else _NEVER
                ties[i] = 1.0 if q[i] > value[i] else ties[i] + (q[i] == value[i])
                value[i] = max(q[i], value[i])
    for move in range(node * n_actions, (node + 1) * n_actions):
        by_q, by_prior = _row(scratch.by_q, move, trials), _row(scratch.by_prior, move, trials)
        if backup == MEAN:
            for i in lanes:
                policy = by_prior[i]
                by_prior[i] = policy * (by_q[i] - value[i])
                by_q[i] = by_prior[i] + policy
        else:
            for i in lanes:
                by_q[i], by_prior[i] = (by_q[i] == value[i]) / ties[i], 0.0


@_compiled
def _pass_on(
    layout: Layout, tables: Tables, goes_on: Any, gradient: Tables, scratch: Scratch, node: int, trials: tuple[int, int]
) -> None:
    """Add what the node contributes to the gradient, and to its children's flow."""
    n_actions, lanes = layout.settings[1, 0], range(trials[1])
    discount, by_discount = _row(tables.discount, 0, trials), _row(gradient.discount, 0, trials)
    flow, by_ahead = _row(scratch.flow, node, trials), _row(scratch.work, 0, trials)
    by_q = _row(scratch.work, 1, trials)
    _multiply(flow, _row(goes_on, layout.nodes[node, 1] // n_actions, trials))
    for action in range(n_actions):
        move = node * n_actions + action
        score, value_by_prior = _row(scratch.score, move, trials), _row(scratch.by_prior, move, trials)
        value_by_q = value_by_prior if layout.settings[0, 0] == SOFT else _row(scratch.by_q, move, trials)
        by_gain = _row(gradient.gain, layout.nodes[node, 0] + action, trials)
        by_prior = _row(gradient.log_prior, layout.nodes[node, 1] + action, trials)
        for i in lanes:
            by_q[i] = score[i] + flow[i] * value_by_q[i]
            by_gain[i] += by_q[i]
        for i in lanes:
            by_prior[i] += score[i] + flow[i] * value_by_prior[i]
            by_ahead[i] = discount[i] * by_q[i]
        for edge in range(layout.first_edge[move, 0], layout.first_edge[move + 1, 0]):
            child, row = layout.edges[edge, 0], layout.edges[edge, 1]
            outcome, later = _row(tables.outcome, row, trials), _row(scratch.value, child, trials)
            later_flow = _row(scratch.flow, child, trials)
            for i in lanes:
                later_flow[i] += by_ahead[i] * outcome[i]
                by_discount[i] += by_q[i] * outcome[i] * later[i]
            if len(gradient.outcome):
                _add_product(_row(gradient.outcome, row, trials), by_ahead, later)


@_compiled
def _is_needed(layout: Layout, node: int, trials: tuple[int, int]) -> bool:
    first, count = trials
    size, total = layout.settings[2, 0], 0
    for block in range(first // size, (first + count - 1) // size + 1):
        total += layout.needed[block, node % layout.needed.shape[1]]
    return total > 0


@_compiled
def _words(address: int, count: int) -> Any:
    return numba.carray(_pointer(address), count, np.int64)


@_compiled
def _table(buffers: int, place: int, dtype: Any = np.float64) -> Any:
    """From XLA's list of `XLA_FFI_Buffer`, whose word 3 points to the data and word 5 to the shape."""
    buffer = _words(_words(buffers, place + 1)[place], 6)
    shape = _words(buffer[5], 2)
    return numba.carray(_pointer(buffer[3]), (shape[0], shape[1]), dtype)


@_compiled
def _tables(buffers: int) -> Tables:
    return Tables(_table(buffers, 0), _table(buffers, 1), _table(buffers, 2), _table(buffers, 3), _table(buffers, 4))


def handler(address: int) -> int:
    """What XLA calls, with the address of an `XLA_FFI_CallFrame` (see `xla/ffi/api/c_api.h` in jaxlib).

    The arguments are `Tables`, then `uniform` (a lapse's policy, in the rows of `log_prior`), `goes_on` (1 where a node
    offers anything, in a row for each node's rows of `log_prior`), `counts` and `Layout`. The results are the gradient
    as `Tables`, the log-likelihood of each trial, and `Scratch`.
    """
    frame = _words(address, 15)
    if frame[1] and _words(frame[1], 2)[1] & 0xFFFFFFFF == _METADATA:
        # On registering, XLA asks which version of its interface this is written for, and for its traits: none.
        metadata = _words(_words(frame[1], 4)[3], 5)
        metadata[1], metadata[2], metadata[3], metadata[4] = 24, 0, _MINOR_VERSION << 32, 0
        return 0
    given, made = frame[9], frame[14]
    tables, uniform, goes_on, counts = _tables(given), _table(given, 5), _table(given, 6), _table(given, 7)
    layout = Layout(
        _table(given, 8, np.int32),
        _table(given, 9, np.int32),
        _table(given, 10, np.int32),
        _table(given, 11, np.int32),
        _table(given, 12, np.int32),
    )
    gradient, found = _tables(made), _table(made, 5)
    scratch = Scratch(
        _table(made, 6), _table(made, 7), _table(made, 8), _table(made, 9), _table(made, 10), _table(made, 11)
    )
    for place in range(6):
        table = _table(made, place)
        _fill(_row(table.reshape(1, table.size), 0, (0, table.size)), 0.0)

    n_nodes, n_trials, width = len(layout.nodes), found.shape[1], scratch.value.shape[1]
    for first in range(0, n_trials, width):
        trials = (first, min(width, n_trials - first))
        for node in range(n_nodes - 1, -1, -1):
            if not _is_needed(layout, node, trials):
                _fill(_row(scratch.value, node, trials), 0.0)
                continue
            _solve(layout, tables, scratch, node, trials)
            _score(layout, tables, uniform, counts, found, gradient, scratch, node, trials)
            if layout.settings[0, 0] != SOFT:
                _back_up(layout, tables, scratch, node, trials)
            offers = _row(goes_on, layout.nodes[node, 1] // layout.settings[1, 0], trials)
            _multiply(_row(scratch.value, node, trials), offers)
            _fill(_row(scratch.flow, node, trials), 0.0)
        for node in range(n_nodes):
            if _is_needed(layout, node, trials):
                _pass_on(layout, tables, goes_on, gradient, scratch, node, trials)
    return 0


def compile_handler() -> Any:
    """`handler` as a C function, from Numba's cache on disk after the first time."""
    return numba.cfunc("int64(int64)", cache=True, error_model="numpy")(handler)
