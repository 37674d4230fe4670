"""Test values of a task's parameters and conditions, for questions that have to be answered before there are data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pdo_fit.pomdp import validation
from pdo_fit.pomdp.parameters import Quantity

_NEAR, _FAR = 8, 56


def generic(quantities: Mapping[str, Quantity], size: int = _NEAR) -> dict[str, np.ndarray]:
    """Values near each default, at which nothing is equal by coincidence."""
    rng = np.random.default_rng(0)
    return {name: quantity.generic(rng, size) for name, quantity in quantities.items()}


def varied(task: Any, names: Sequence[str], world: bool) -> dict[str, np.ndarray]:
    """The named probability arrays at many values, along their last axis, to show all that they can make possible.

    A condition may be a code, such as the number of a layout, so the values include whole numbers. Those at which the
    task's functions fail, or give no probabilities, are not values that it was written for, and are left out.
    """
    quantities = {name: task.compiled.quantities[name] for name in task.compiled.needs(*names, world=world)}
    found = [task.compiled.dynamics(task.compiled.complete({}), world, names)]
    rng, near = np.random.default_rng(0), generic(quantities)
    columns = {name: np.concatenate([near[name], _far(quantity, rng)]) for name, quantity in quantities.items()}
    for row in dict.fromkeys(zip(*columns.values(), strict=True)):
        with suppress(ArithmeticError, AssertionError, LookupError, ValueError), np.errstate(all="ignore"):
            arrays = task.compiled.dynamics(dict(zip(columns, row, strict=True)), world, names)
            validation.distributions(arrays)
            found.append(arrays)
    return {name: np.concatenate([each[name] for each in found], axis=-1) for name in found[0]}


def _far(quantity: Quantity, rng: np.random.Generator) -> np.ndarray:
    if quantity.support == "binary":
        return rng.integers(2, size=_FAR).astype(float)
    if quantity.support == "probability":
        return rng.permutation(np.linspace(0.01, 0.99, _FAR))
    lowest = 0 if quantity.support == "positive" else -2
    return rng.permutation(np.resize(np.arange(lowest, 12.0), _FAR))
