"""Priors: NumPyro distributions from a short list, kept as a name and numbers so that they can be stored and parsed."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy import stats

from pdo_fit.errors import InputError, require_known
from pdo_fit.pomdp.parameters import Array

# Each family's arguments, and its twin in SciPy, which draws from it without compiling anything.
FAMILIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "Normal": ("loc scale", stats.norm),
    "StudentT": ("df loc scale", stats.t),
    "Cauchy": ("loc scale", stats.cauchy),
    "Laplace": ("loc scale", stats.laplace),
    "Logistic": ("loc scale", stats.logistic),
    "Uniform": ("low high", lambda low, high: stats.uniform(low, high - low)),
    "Beta": ("concentration1 concentration0", stats.beta),
    "TruncatedNormal": (
        "loc scale low high",
        lambda m, s, low, high: stats.truncnorm((low - m) / s, (high - m) / s, m, s),
    ),
    "HalfNormal": ("scale", lambda scale: stats.halfnorm(0, scale)),
    "HalfCauchy": ("scale", lambda scale: stats.halfcauchy(0, scale)),
    "Exponential": ("rate", lambda rate: stats.expon(0, 1 / rate)),
    "LogNormal": ("loc scale", lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc))),
    "Gamma": ("concentration rate", lambda shape, rate: stats.gamma(shape, 0, 1 / rate)),
    "InverseGamma": ("concentration rate", lambda shape, rate: stats.invgamma(shape, 0, rate)),
}
_QUARTILES = 1.349  # the interquartile range of a standard normal
_DEFAULTS = {"loc": 0.0, "scale": 1.0, "rate": 1.0}
_OPEN_ENDS = {"low": -np.inf, "high": np.inf}  # of a TruncatedNormal that is not cut on that side


@dataclass(frozen=True)
class Prior:
    family: str
    args: tuple[float, ...]

    def __str__(self) -> str:
        return self._written("{:.4g}")

    @property
    def exact(self) -> str:
        """Text that `as_prior` reads back to the same numbers."""
        return self._written("{!r}")

    def _written(self, number: str) -> str:
        texts = [number.format(arg) for arg in self.args]
        if self.open_ends:
            ends = zip(_OPEN_ENDS, texts[2:], strict=True)
            texts[2:] = [f"{end}={text}" for end, text in ends if end not in self.open_ends]
        return f"{self.family}({', '.join(texts)})"

    @property
    def open_ends(self) -> tuple[str, ...]:
        """Which of `low` and `high` a TruncatedNormal lacks."""
        named = dict(zip(FAMILIES[self.family][0].split(), self.args, strict=True))
        return tuple(end for end, infinity in _OPEN_ENDS.items() if named.get(end) == infinity)

    @property
    def scipy(self) -> Any:
        return FAMILIES[self.family][1](*self.args)

    @cached_property
    def quartiles(self) -> np.ndarray:
        return self.scipy.ppf([0.25, 0.5, 0.75])

    @property
    def numpyro(self) -> dist.Distribution:
        return _distribution(self.family, self.open_ends, self.args)


def _distribution(family: str, open_ends: tuple[str, ...], args: Sequence[Array]) -> dist.Distribution:
    # NumPyro maps the real line onto the whole interval between two bounds, so an open end must be left out.
    named = zip(FAMILIES[family][0].split(), args, strict=True)
    return getattr(dist, family)(**{name: arg for name, arg in named if name not in open_ends}, validate_args=False)


def as_prior(given: Any, where: str) -> Prior:
    """A prior from text such as "Normal(0, 1)", which is parsed and never run, or from a NumPyro distribution."""
    if isinstance(given, Prior):
        return given
    family, named = _from_numpyro(given, where) if isinstance(given, dist.Distribution) else _from_text(given, where)
    names = FAMILIES[family][0].split()
    named = _DEFAULTS | named
    if family == "TruncatedNormal":
        named = _OPEN_ENDS | named
    usage = f"{family}({', '.join(names)})"
    if any(name not in named or np.ndim(named[name]) for name in names):
        raise InputError(f"{where}: write {usage}, with one number for each argument.")
    prior = Prior(family, tuple(float(named[name]) for name in names))
    with np.errstate(all="ignore"):
        if not np.isfinite(FAMILIES[family][1](*np.array(prior.args)).median()):
            raise InputError(f"{where}: {prior} is not a distribution. In {usage}, widths and shapes must be positive.")
    return prior


def _from_numpyro(given: Any, where: str) -> tuple[str, dict[str, Any]]:
    if isinstance(getattr(given, "base_dist", None), dist.Normal) and "Truncated" in type(given).__name__:
        return "TruncatedNormal", {**given.base_dist.get_args(), **given.get_args()}
    require_known([family := type(given).__name__], FAMILIES, "prior", where)
    return family, {name: getattr(given, name) for name in FAMILIES[family][0].split()}


def _from_text(text: Any, where: str) -> tuple[str, dict[str, Any]]:
    refusal = InputError(
        f'{where}: {text!r} is not a prior. Write a distribution with numbers, such as "Normal(0, 1)".'
    )
    if not isinstance(text, str) or not (match := re.fullmatch(r"\s*(\w+)\s*(\([\w\s.,=+-]{0,200}\))\s*", text)):
        raise refusal
    require_known([family := match[1]], FAMILIES, "prior", where)
    names = FAMILIES[family][0].split()
    try:
        call: Any = ast.parse("f" + match[2], mode="eval").body
        nodes = {
            **dict(zip(names[: len(call.args)], call.args, strict=True)),
            **{k.arg: k.value for k in call.keywords},
        }
        named = {name: float(ast.literal_eval(node)) for name, node in nodes.items()}
    except (SyntaxError, ValueError, TypeError):
        raise refusal from None
    require_known(named, names, "argument", f"{where}, {family}")
    return family, named


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PriorVector:
    """Independent priors on the entries of a vector, a family at a time. Their numbers are data to compiled code."""

    # Each family's name, open ends and entries.
    families: tuple[tuple[str, tuple[str, ...], tuple[int, ...]], ...] = field(metadata={"static": True})
    args: tuple[Array, ...]  # for each family: [argument, entry]

    @classmethod
    def of(cls, priors: Sequence[Prior]) -> "PriorVector":
        kinds = [(prior.family, prior.open_ends) for prior in priors]
        families = tuple(
            (*kind, tuple(i for i, each in enumerate(kinds) if each == kind)) for kind in dict.fromkeys(kinds)
        )
        return cls(families, tuple(np.array([priors[i].args for i in places]).T for *_, places in families))

    def constrain(self, free: Array) -> tuple[Array, Array]:
        """Map unbounded `[entry, ...]` into the priors' supports.

        Also returns the log-density of the unbounded values.
        """
        parts, log_density = [], jnp.zeros(())
        for (family, open_ends, places), args in zip(self.families, self.args, strict=True):
            prior = _distribution(family, open_ends, args.reshape(args.shape + (1,) * (free.ndim - 1)))
            own = free if len(self.families) == 1 else free[np.array(places)]
            transform = dist.biject_to(prior.support)
            parts.append(transform(own))
            log_density += (prior.log_prob(parts[-1]) + transform.log_abs_det_jacobian(own, parts[-1])).sum()
        if len(parts) <= 1:
            return (parts[0] if parts else free), log_density
        return jnp.concatenate(parts)[np.argsort([i for *_, places in self.families for i in places])], log_density


def gaussian(owners: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The centres and widths of normals with the same quartiles as each owner's `prior`."""
    low, middle, high = np.reshape([each.prior.quartiles for each in owners], (-1, 3)).T
    return middle, (high - low) / _QUARTILES


def unconstrain(prior: Prior, value: Array) -> tuple[Array, Array]:
    """The inverse of `PriorVector.constrain` for one prior, in NumPy, and the slope of the forward map there."""
    low, high = prior.scipy.support()
    if np.isinf(low) and np.isinf(high):
        return value, np.ones_like(value)
    value = np.clip(value, *prior.scipy.ppf([1e-3, 1 - 1e-3]))
    if np.isinf(high):
        return np.log(value - low), value - low
    if np.isinf(low):
        return np.log(high - value), value - high
    return np.log((value - low) / (high - value)), (value - low) * (high - value) / (high - low)
