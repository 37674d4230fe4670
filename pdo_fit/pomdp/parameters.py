"""Named quantities: a participant's parameters and a trial's conditions, each with a default and a support."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from pdo_fit.errors import InputError, require_known

Array = Any  # a NumPy or JAX array, or a number
MAX_ENTRIES = 1_000  # of a condition that is an array

_SUPPORTS: dict[str, tuple[Callable[[Array], Array], str]] = {
    "real": (lambda x: True, "must be a finite number"),
    "positive": (lambda x: x >= 0, "is a size: it must be finite, and cannot be negative"),
    "probability": (lambda x: (x >= 0) & (x <= 1), "is a probability: it must lie between 0 and 1"),
    "binary": (lambda x: (x == 0) | (x == 1), "must be 0 or 1"),
    "count": (lambda x: (x >= 1) & (x == np.round(x)), "must be a whole number, 1 or more"),
}


class Link(NamedTuple):
    """The unbounded scale on which a parameter is sampled."""

    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    traced_inverse: Callable[[Array], Array]


LINKS = {
    "real": Link("identity", np.asarray, np.asarray, jnp.asarray),
    "positive": Link("log", np.log, np.exp, jnp.exp),
    "probability": Link("logit", special.logit, special.expit, jax.nn.sigmoid),
}


@dataclass(frozen=True)
class Quantity:
    """What parameters and conditions share. A default that is a name follows the quantity of that name."""

    default: float | str
    support: str = "real"

    def __post_init__(self) -> None:
        require_known([self.support], _SUPPORTS, "support")
        if not isinstance(self.default, str):
            self.check("The default", self.default)

    def allows(self, values: Array) -> Array:
        """Which of `values` lie in the support, its edges included."""
        values = np.asarray(values, float)
        return np.isfinite(values) & _SUPPORTS[self.support][0](values)

    @property
    def rule(self) -> str:
        """The support in words, to follow the quantity's name."""
        return _SUPPORTS[self.support][1]

    def check(self, name: str, value: Array) -> None:
        """Refuse a value outside the support. A traced value has no number to check."""
        if isinstance(value, jax.core.Tracer):
            return
        if np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"{name} must be a number, not {value!r}.")
        if not (allowed := self.allows(value)).all():
            raise InputError(f"{name} {self.rule}, but is {np.asarray(value)[~allowed][0]:g}.")

    def generic(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Test values inside the support, at which nothing is equal by coincidence."""
        if self.support == "binary":
            return rng.permutation(np.arange(size) % 2).astype(float)
        return LINKS[self.support].inverse(self.centre + rng.uniform(-0.4, 0.4, size))

    @property
    def centre(self) -> float:
        """The default on the link scale, moved inside the support where it lies on an edge."""
        if isinstance(self.default, str):
            return 0.0
        if self.support == "probability":
            return float(special.logit({0: 0.05, 1: 0.95}.get(self.default, self.default)))  # type: ignore[call-overload]
        return float(np.log(self.default or 1.0)) if self.support == "positive" else float(self.default)


@dataclass(frozen=True)
class Parameter(Quantity):
    """A trait of the participant, which a fit can estimate.

    Args:
        default: Its value when nobody sets or frees it: a number, or the name of the quantity that it follows.
        support: "real", "positive" or "probability". It is sampled on the identity, log or logit scale.
        typical: Where its default prior is centred, if not at the default.
        spread: The width of its default priors on the link scale.
        fixed: A fit keeps it at its default unless told to free it. Otherwise a parameter of the utility or of the
            prior policy is free wherever the design identifies it.

    Example:
        >>> pf.Parameter(0.3, "probability").link.name
        'logit'
    """

    _: KW_ONLY
    typical: float | None = None
    spread: float = 1.0
    fixed: bool = False

    def __post_init__(self) -> None:
        require_known([self.support], LINKS, "support for a parameter")
        super().__post_init__()
        if self.typical is not None:
            self.check("The typical value", self.typical)

    @property
    def link(self) -> Link:
        """The scale on which it is sampled."""
        return LINKS[self.support]

    @property
    def centre(self) -> float:
        """Where its default prior is centred, on the link scale."""
        return super().centre if self.typical is None else Quantity(self.typical, self.support).centre


@dataclass(frozen=True)
class Condition(Quantity):
    """A number that the experimenter sets for each trial: a column of the data.

    Args:
        default: Its value where it is neither a column nor set.
        support: "real", "positive" (0 is allowed), "probability" or "binary".
        required: With data, the default is never assumed: it must be a column, or be set.
        shape: It is an array of this length or shape, in numbered columns: `planet_1`, `planet_2`, …, or with two axes
            `grid_1_1`, `grid_1_2`, …. The task's functions name it once, as `planet`, and get the whole array.

    Example:
        >>> pf.Condition(0.5, "probability").allows([0.2, 1.5]).tolist()
        [True, False]
    """

    _: KW_ONLY
    required: bool = False
    shape: int | tuple[int, ...] = ()

    def __post_init__(self) -> None:
        sizes = self.shape if isinstance(self.shape, tuple | list) else [self.shape]
        if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise InputError(f"shape must be a whole number above 0, or a tuple of them, not {self.shape!r}.")
        if math.prod(sizes) > MAX_ENTRIES:
            raise InputError(f"A condition may have {MAX_ENTRIES:,} entries, and the shape {self.shape} has more.")
        require_known([self.support], [*LINKS, "binary"], "support for a condition")
        super().__post_init__()
