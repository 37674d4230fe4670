"""Turn a JAX function of small arrays into terms, one for each entry of its results.

JAX traces the function to a list of primitive operations. Each is then carried out by NumPy on arrays whose entries are
terms or floats, so that reshaping, slicing and broadcasting leave no code behind.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import numpy as np
from jax.extend import core

from pdo_fit.planning.machine_code import terms
from pdo_fit.planning.machine_code.terms import Number, Term, apply, equal, exp, less, log, where

_MOST_ENTRIES = 400_000  # over all the intermediate arrays


class UnsuitableError(Exception):
    """The function is too large, or uses an operation that has no terms. It is then left to XLA."""


def _power(x: Number, y: Number) -> Number:
    size = where(equal(y, 0.0), 1.0, exp(y * log(apply("fabs", x))))
    sign = where(_is_whole(y), where(_is_whole(y * 0.5), 1.0, -1.0), math.nan)
    return where(less(x, 0.0), sign * size, size)


def _is_whole(x: Number) -> Number:
    return equal(apply("floor", x), x)


def _whole_power(x: Number, y: int) -> Number:
    return terms.divide(1.0, _whole_power(x, -y)) if y < 0 else reduce(terms.multiply, [x] * y, 1.0)


def _log1p(x: Number) -> Number:
    """The second term puts back what rounding `1 + x` lost."""
    near = x + 1.0
    lost = where(less(0.0, near), terms.divide(x - (near - 1.0), near), 0.0)
    return log(near) + where(less(near, math.inf), lost, 0.0)


def _expm1(x: Number) -> Number:
    series = reduce(lambda total, power: (total + 1.0) * x * (1 / power), range(14, 0, -1), 0.0)
    return where(less(apply("fabs", x), 0.3), series, exp(x) - 1.0)


def _tanh(x: Number) -> Number:
    below = _expm1(-2.0 * apply("fabs", x))
    return _sign(x) * terms.divide(-below, below + 2.0)


def _sign(x: Number) -> Number:
    return where(less(0.0, x), 1.0, where(less(x, 0.0), -1.0, x))


def _either(x: Number, y: Number) -> Number:
    return where(x, 1.0, y) if isinstance(y, Term) else where(y, 1.0, x)


_BY_ENTRY: dict[str, Callable[..., Number]] = {
    "add": terms.add,
    "add_any": terms.add,
    "sub": terms.subtract,
    "mul": terms.multiply,
    "neg": lambda x: -x,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1.0 + x) * (1.0 - x),
    "max": terms.maximum,
    "min": terms.minimum,
    "clamp": lambda low, x, high: terms.minimum(terms.maximum(x, low), high),
    "abs": lambda x: apply("fabs", x),
    "sign": _sign,
    "floor": lambda x: apply("floor", x),
    "sqrt": lambda x: apply("sqrt", x),
    "rsqrt": lambda x: terms.divide(1.0, apply("sqrt", x)),
    "pow": _power,
    "exp": exp,
    "expm1": _expm1,
    "log": log,
    "log1p": _log1p,
    "logistic": lambda x: 1.0 / (1.0 + exp(-x)),
    "tanh": _tanh,
    "is_finite": lambda x: less(apply("fabs", x), math.inf),
    "eq": equal,
    "ne": lambda x, y: apply("!=", x, y),
    "lt": less,
    "gt": lambda x, y: less(y, x),
    "le": lambda x, y: apply("<=", x, y),
    "ge": lambda x, y: apply("<=", y, x),
    "select_n": lambda which, *cases: _chosen(which, cases),
    "stop_gradient": lambda x: x,
    "copy": lambda x: x,
}
# Of whole numbers, these mean something else.
_OF_FLOATS: dict[str, Callable[..., Number]] = {"div": terms.divide}
_OF_TRUTHS: dict[str, Callable[..., Number]] = {"and": terms.multiply, "or": _either, "not": lambda x: 1.0 - x}
_REDUCTIONS: dict[str, tuple[Callable[..., Number], float]] = {
    "reduce_sum": (terms.add, 0.0),
    "reduce_prod": (terms.multiply, 1.0),
    "reduce_max": (terms.maximum, -math.inf),
    "reduce_min": (terms.minimum, math.inf),
    "reduce_and": (terms.multiply, 1.0),
    "reduce_or": (_either, 0.0),
}
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")


def evaluate(function: core.ClosedJaxpr, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The results of a traced function, where the arguments are arrays of terms."""
    return _Evaluation().run(function, arguments)


class _Evaluation:
    def __init__(self) -> None:
        self.entries = 0

    def run(self, function: core.ClosedJaxpr | core.Jaxpr, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        jaxpr: Any = getattr(function, "jaxpr", function)
        constants = getattr(function, "consts", ())
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(_numbers, constants), *arguments], strict=True))

        def read(each: Any) -> np.ndarray:
            return _numbers(each.val) if isinstance(each, core.Literal) else known[each]

        for equation in _needed(jaxpr):
            self.entries += sum(math.prod(each.aval.shape) for each in equation.outvars)
            if self.entries > _MOST_ENTRIES:
                raise UnsuitableError("too large")
            found = self._one(equation, [read(each) for each in equation.invars])
            for variable, array in zip(equation.outvars, found if isinstance(found, list) else [found], strict=True):
                known[variable] = np.broadcast_to(np.asarray(array, object), variable.aval.shape)
        return [read(each) for each in jaxpr.outvars]

    def _one(self, equation: Any, inputs: list[np.ndarray]) -> Any:
        name, settings, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        by_entry = _BY_ENTRY | {"f": _OF_FLOATS, "b": _OF_TRUTHS}.get(result.dtype.kind, {})
        if name in by_entry:
            return _each(by_entry[name], *inputs)
        if name in _REDUCTIONS:
            return _reduced(*_REDUCTIONS[name], inputs[0], settings["axes"])
        if name in _CALLS:
            return self.run(settings.get("jaxpr") or settings["call_jaxpr"], inputs)
        if name in _REARRANGEMENTS:
            return _REARRANGEMENTS[name](*inputs, **settings)
        if name == "cond":
            # Every branch is worked out, as under `vmap`.
            which, *given = inputs
            by_result = zip(*(self.run(branch, given) for branch in settings["branches"]), strict=True)
            return [_each(_BY_ENTRY["select_n"], which, *cases) for cases in by_result]
        if name == "integer_pow":
            return _each(lambda x: _whole_power(x, settings["y"]), *inputs)
        if name == "convert_element_type":
            return _converted(inputs[0], equation.invars[0].aval.dtype, result.dtype)
        if name == "dot_general":
            return _product(*inputs, *settings["dimension_numbers"])
        if name == "cumsum":
            order = slice(None, None, -1 if settings["reverse"] else 1)
            along = np.moveaxis(inputs[0], settings["axis"], 0)[order]
            return np.moveaxis(np.add.accumulate(along)[order], 0, settings["axis"])
        return _with_known_indices(equation, inputs)


def _needed(jaxpr: Any) -> list[Any]:
    """The equations that lead to a result."""
    wanted, kept = {each for each in jaxpr.outvars if isinstance(each, core.Var)}, []
    for equation in reversed(jaxpr.eqns):
        if equation.effects:
            raise UnsuitableError("a side effect, such as printing")
        if wanted.intersection(equation.outvars):
            wanted.update(each for each in equation.invars if isinstance(each, core.Var))
            kept.append(equation)
    return kept[::-1]


def _numbers(constant: Any) -> np.ndarray:
    return np.asarray(constant, float).astype(object)


def _each(function: Callable[..., Number], *arrays: np.ndarray) -> Any:
    with np.errstate(all="ignore"):
        return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _chosen(which: Number, cases: Sequence[Number]) -> Number:
    if len(cases) == 2:
        return where(which, cases[1], cases[0])
    return reduce(lambda rest, place: where(equal(which, place), cases[place], rest), range(1, len(cases)), cases[0])


def _reduced(function: Callable[..., Number], start: float, array: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    rows = np.moveaxis(array, axes, range(len(axes)))
    rows = rows.reshape(math.prod(rows.shape[: len(axes)]), *rows.shape[len(axes) :])
    return reduce(lambda total, row: _each(function, total, row), rows, np.full(rows.shape[1:], start, object))


def _converted(array: np.ndarray, old: np.dtype, new: np.dtype) -> Any:
    if new == np.float64 or old.kind == "b" or (old.kind == new.kind == "i"):
        return array
    if new.kind == "b":
        return _each(lambda x: apply("!=", x, 0.0), array)
    if new.kind == "i":
        return _each(lambda x: _sign(x) * apply("floor", apply("fabs", x)), array)
    raise UnsuitableError(f"numbers of the type {new}")


def _product(left: np.ndarray, right: np.ndarray, summed: Any, shared: Any) -> np.ndarray:
    def arranged(array: np.ndarray, side: int) -> np.ndarray:
        """`[summed, shared, own]`."""
        axes = [*summed[side], *shared[side]]
        return np.moveaxis(array, axes, range(len(axes)))

    left, right, common = arranged(left, 0), arranged(right, 1), len(summed[0]) + len(shared[0])
    if left.size * math.prod(right.shape[common:]) > _MOST_ENTRIES:
        raise UnsuitableError("too large")
    wide_left = left.reshape(*left.shape, *[1] * (right.ndim - common))
    wide_right = np.expand_dims(right, tuple(range(common, left.ndim)))
    return _reduced(terms.add, 0.0, np.asarray(_each(terms.multiply, wide_left, wide_right)), range(len(summed[0])))


def _broadcast(array: np.ndarray, *, shape: Sequence[int], broadcast_dimensions: Sequence[int], **_: Any) -> np.ndarray:
    """The new axes have length 1, and are then stretched as those of every result are."""
    return np.expand_dims(array, tuple(axis for axis in range(len(shape)) if axis not in broadcast_dimensions))


def _slice(array: np.ndarray, *, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return array[tuple(map(slice, start_indices, limit_indices, strides or [1] * array.ndim))]


def _pad(array: np.ndarray, filler: np.ndarray, *, padding_config: Any) -> np.ndarray:
    for axis, (before, after, between) in enumerate(padding_config):
        places = before + np.arange(array.shape[axis]) * (between + 1)
        length = before + len(places) + max(len(places) - 1, 0) * between + after
        source, inside = np.moveaxis(array, axis, 0), (places >= 0) & (places < length)
        padded = np.full((length, *source.shape[1:]), filler.item(), object)
        padded[places[inside]] = source[inside]
        array = np.moveaxis(padded, 0, axis)
    return array


_REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "reshape": lambda array, *, new_sizes, dimensions, **_: (
        array if dimensions is None else array.transpose(dimensions)
    ).reshape(new_sizes),
    "squeeze": lambda array, *, dimensions: array.squeeze(dimensions),
    "transpose": lambda array, *, permutation: array.transpose(permutation),
    "rev": lambda array, *, dimensions: np.flip(array, dimensions),
    "tile": lambda array, *, reps: np.tile(array, reps),
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "stack": lambda *arrays, axis: np.stack(arrays, axis),
    "unstack": lambda array, *, axis: list(np.moveaxis(array, axis, 0)),
    "split": lambda array, *, sizes, axis: np.split(array, np.cumsum(sizes)[:-1], axis),
    "iota": lambda *, shape, dimension, **_: _numbers(np.indices(shape)[dimension]),
}


def _with_known_indices(equation: Any, inputs: list[np.ndarray]) -> Any:
    """Run any other operation in JAX: on its inputs if they are known, or else on their places, to trace them."""
    name, is_known = equation.primitive.name, [not any(isinstance(x, Term) for x in each.flat) for each in inputs]

    def run(replaced: dict[int, Any]) -> Any:
        given = [
            replaced[place] if place in replaced else each.astype(variable.aval.dtype)
            for place, (each, variable) in enumerate(zip(inputs, equation.invars, strict=True))
        ]
        return equation.primitive.bind(*given, **equation.params)

    def numbered(place: int, first: int = 1) -> np.ndarray:
        return first + np.arange(inputs[place].size, dtype=float).reshape(inputs[place].shape)

    def looked_up(numbers: Any, *places: int) -> np.ndarray:
        """0 stands for what JAX puts in place of an entry that is out of range."""
        entries = np.concatenate(
            [[_numbers(equation.params.get("fill_value", 0.0))], *(inputs[p].flat for p in places)]
        )
        return entries[np.nan_to_num(numbers).clip(0).astype(int)]

    with jax.core.eval_context():
        if all(is_known) and not any(core.jaxprs_in_params(equation.params)):
            found = run({})
            return list(map(_numbers, found)) if equation.primitive.multiple_results else _numbers(found)
        if name in ("gather", "dynamic_slice") and all(is_known[1:]):
            return looked_up(run({0: numbered(0)}), 0)
        if name == "dynamic_update_slice" and all(is_known[2:]):
            return looked_up(run({0: numbered(0), 1: numbered(1, 1 + inputs[0].size)}), 0, 1)
        if name == "scatter" and is_known[1]:
            return looked_up(run({0: numbered(0), 2: numbered(2, 1 + inputs[0].size)}), 0, 2)
        if name == "scatter-add" and is_known[1]:
            _, back = jax.vjp(lambda added: run({0: numbered(0), 2: added}), numbered(2))
            total = np.append(0.0, inputs[0])
            np.add.at(total, np.asarray(back(numbered(0))[0], int), inputs[2])
            return total[1:].reshape(inputs[0].shape)
    raise UnsuitableError(name)
