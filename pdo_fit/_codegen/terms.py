"""`Term`: arithmetic on one number that is written down, to be compiled later.

What is known beforehand is worked out at once, and stays a plain float. That removes most of the work in a small task,
whose arrays are largely zeros and ones. Truth values and whole numbers are floats too.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from scipy import special

NEVER = -1e100  # what callers use for the logarithm of 0, so that 0 times it is still 0
_SMALLEST = float(np.finfo(float).smallest_normal)
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in a float's lowest bits
_BIASED = ROUNDER + 1023  # the same, with the bias that a float's exponent has
# Subtracting multiples of log 2 in two parts loses no digits.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = [1 / math.factorial(power) for power in range(13, -1, -1)]
_ATANH_SERIES = [2 / power for power in range(21, 0, -2)]

COMPARISONS = ("<", "<=", "==", "!=")
# The code calls the C library's functions of these names, for one lane at a time.
FROM_LIBRARY: dict[str, Callable[..., Any]] = {
    "log": np.log,
    "log2": np.log2,
    "pow": np.power,
    "tan": np.tan,
    "erf": special.erf,
    "erfc": special.erfc,
    "lgamma": special.gammaln,
}
_AT_ONCE: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "fabs": np.abs,
    "floor": np.floor,
    "sqrt": np.sqrt,
    **FROM_LIBRARY,
}


class UnsuitableError(Exception):
    """No machine code can be made, and the work is left to XLA. The message says why, as in "it is too large"."""


class Term:
    """An operation on terms and floats. A `"loaded"` one holds a value that the code has, and an `"input"` gets one."""

    __slots__ = ("__weakref__", "operands", "operation")

    def __init__(self, operation: str, *operands: Any) -> None:
        self.operation, self.operands = operation, operands

    def __add__(self, other: "Number") -> "Number":
        return add(self, other)

    def __sub__(self, other: "Number") -> "Number":
        return subtract(self, other)

    def __rsub__(self, other: "Number") -> "Number":
        return subtract(other, self)

    def __mul__(self, other: "Number") -> "Number":
        return multiply(self, other)

    def __truediv__(self, other: "Number") -> "Number":
        return divide(self, other)

    def __rtruediv__(self, other: "Number") -> "Number":
        return divide(other, self)

    def __neg__(self) -> "Number":
        return multiply(self, -1.0)

    __radd__, __rmul__ = __add__, __mul__


Number = Any  # a `Term` or a float
_MADE: WeakValueDictionary[tuple, Term] = WeakValueDictionary()


def unknowns(shape: tuple[int, ...]) -> np.ndarray:
    """An array of new inputs."""
    return np.array([Term("input") for _ in range(math.prod(shape))], object).reshape(shape)


def apply(operation: str, *operands: Number) -> Number:
    """The same operation on the same operands gives the same term, so that it is computed once."""
    if operation in _AT_ONCE and not any(isinstance(each, Term) for each in operands):
        with np.errstate(all="ignore"):
            return float(_AT_ONCE[operation](*map(np.float64, operands)))
    return _MADE.setdefault((operation, *operands), Term(operation, *operands))


def by_entry(function: Callable[..., Number], *arrays: Any) -> Any:
    """A function of numbers, applied to arrays of them."""
    with np.errstate(all="ignore"):
        return np.frompyfunc(function, len(arrays), 1)(*arrays)


def in_order(numbers: Iterable[Number]) -> list[Term]:
    """The distinct terms in them, each after its operands. No recursion: terms can be thousands deep."""
    found: dict[Term, None] = {}
    waiting = list(numbers)
    while waiting:
        term = waiting[-1]
        if not isinstance(term, Term) or term in found:
            waiting.pop()
            continue
        missing = [each for each in term.operands if isinstance(each, Term) and each not in found]
        if missing:
            waiting += missing
        else:
            found[term] = None
    return list(found)


def _is_never(x: Number) -> bool:
    """Whether it is known to be the log-probability of what cannot happen, which swamps all that is added to it."""
    return not isinstance(x, Term) and 10 * NEVER < x < NEVER / 10


def add(x: Number, y: Number) -> Number:
    if x == 0 or (_is_never(y) and isinstance(x, Term)):
        return y
    if y == 0 or (_is_never(x) and isinstance(y, Term)):
        return x
    return apply("add", x, y)


def subtract(x: Number, y: Number) -> Number:
    if y == 0 or (_is_never(x) and isinstance(y, Term)):
        return x
    return apply("subtract", x, y)


def multiply(x: Number, y: Number) -> Number:
    """It takes 0 times anything for 0."""
    if x == 0 or y == 1:
        return x
    if y == 0 or x == 1:
        return y
    return apply("multiply", x, y)


def divide(x: Number, y: Number) -> Number:
    if y == 1 or (x == 0 and isinstance(y, Term)):
        return x
    return apply("divide", x, y)


def less(x: Number, y: Number) -> Number:
    return apply("<", x, y)


def equal(x: Number, y: Number) -> Number:
    return apply("==", x, y)


def where(condition: Number, then: Number, otherwise: Number) -> Number:
    if not isinstance(condition, Term):
        return then if condition else otherwise
    return then if then == otherwise else apply("where", condition, then, otherwise)


def maximum(x: Number, y: Number) -> Number:
    """NaN if either is."""
    if isinstance(y, Term) and (_is_never(x) or x == -math.inf):
        return y
    if isinstance(x, Term) and (_is_never(y) or y == -math.inf):
        return x
    return where(apply("!=", y, y), y, where(less(x, y), y, x))


def minimum(x: Number, y: Number) -> Number:
    """NaN if either is."""
    return where(apply("!=", y, y), y, where(less(y, x), y, x))


def exp(x: Number) -> Number:
    """To the last bit or two. As in XLA, what would be a subnormal number is 0."""
    if not isinstance(x, Term):
        with np.errstate(over="ignore"):
            return float(np.exp(x))
    # exp(x) = 2ⁿ exp(x - n log 2). The nearest whole n leaves a remainder small enough for the series.
    rounded = x * (1 / math.log(2)) + _BIASED
    # 2¹⁰²³ is the largest power of two that is a float. Past it the remainder grows, and the product overflows.
    rounded = where(less(rounded, _BIASED + 1023), rounded, _BIASED + 1023)
    twos = rounded - _BIASED
    found = polynomial(_EXP_SERIES, x - twos * _LN2_HIGH - twos * _LN2_LOW) * apply("as_exponent", rounded)
    return where(less(x, math.log(_SMALLEST)), 0.0, found)


def log(x: Number) -> Number:
    """To the last bit or two. As in XLA, a subnormal number counts as 0."""
    if not isinstance(x, Term):
        with np.errstate(all="ignore"):
            return float(np.log(x))
    # With x = 2ⁿ m and m near 1, log(x) = n log 2 + 2 atanh((m - 1) / (m + 1)), whose series converges quickly.
    twos, mantissa = apply("exponent", x), apply("mantissa", x)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    found = twos * math.log(2) + polynomial(_ATANH_SERIES, ratio * ratio) * ratio
    return where(less(x, _SMALLEST), where(less(x, 0.0), math.nan, -math.inf), where(less(x, math.inf), found, x))


def polynomial(coefficients: list[float], x: Number) -> Number:
    """The highest power's coefficient comes first."""
    total: Number = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def has_terms(array: np.ndarray) -> bool:
    """Whether any entry is known only when the code runs."""
    return any(isinstance(entry, Term) for entry in array.flat)
