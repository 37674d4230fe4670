"""Find out whether the rows of a function's result are all one formula, of different entries of a state.

A learner's policies for six stimuli usually are. Then a step that needs one row need not work out all six: it moves
that row's entries of the state to where the first row reads its own, and works out the first.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from pdo_fit._codegen.from_jax import evaluate
from pdo_fit._codegen.stretches import Array
from pdo_fit._codegen.terms import Number, Term, unknowns


def rearrangements(
    function: Callable[..., Float[Array, "row column"]], n_state: int, *others: Any
) -> Int[np.ndarray, "row entry"] | None:
    """For each row of `function(state, *others)`, an `order` that makes it `function(state[order], *others)[0]`.

    `others` give only shapes and types. None if the rows differ in more than the entries that they read. As in
    derivatives, what is multiplied by a known 0 counts as not read.
    """
    given = [jax.ShapeDtypeStruct((n_state,), float), *others]
    inputs = [unknowns(leaf.shape) for leaf in jax.tree.leaves(given)]
    (rows,) = evaluate(jax.make_jaxpr(function)(*given), inputs, n_values=0)
    place = {entry: number for number, entry in enumerate(inputs[0])}

    orders = np.tile(np.arange(n_state), (len(rows), 1))
    for order, row in zip(orders, rows, strict=True):
        replaced = _replacements(list(zip(rows[0], row, strict=True)))
        if replaced is None or not place.keys() >= {*replaced, *replaced.values()}:
            return None
        for old, new in replaced.items():
            order[place[old]] = place[new]
    return orders


def _replacements(pairs: list[tuple[Number, Number]]) -> dict[Term, Term] | None:
    """The inputs to replace, and by which, so that the first of each pair becomes the second. None if it cannot."""
    becomes: dict[Term, Term] = {}
    while pairs:
        old, new = pairs.pop()
        if not (isinstance(old, Term) and isinstance(new, Term)):
            if old != new:
                return None
        elif old in becomes:
            if becomes[old] is not new:
                return None
        elif old.operation == new.operation:
            becomes[old] = new
            pairs += zip(old.operands, new.operands, strict=True)
        else:
            return None
    return {old: new for old, new in becomes.items() if old.operation == "input" and old is not new}
