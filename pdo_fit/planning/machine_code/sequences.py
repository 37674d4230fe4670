"""The sum of a score over each of many sequences, and its gradient, where a state is carried along each.

The loop goes forwards, keeping the state before each step, and then backwards, working each step out again together
with its derivatives. JAX supplies those, so a step may be any function that `from_jax` can turn into terms.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pdo_fit.planning.machine_code.from_jax import UnsuitableError, evaluate
from pdo_fit.planning.machine_code.kernel import LANES, Kernel, Place, Table, in_lanes
from pdo_fit.planning.machine_code.terms import Number, Term
from pdo_fit.pomdp.parameters import Array

_MOST_TERMS = 40_000  # in a step and its derivatives; compiling takes about a second for every 5,000

Step = Callable[[Array, Array, Array], tuple[Array, Array]]  # vectors `(state, parameters, data)` to `(state, score)`


def in_blocks(data: Float[np.ndarray, "entry step sequence"]) -> Float[np.ndarray, "block step entry lane"]:
    """In the order in which the loop reads them. Spare lanes repeat the last sequence."""
    padded = np.pad(data, ((0, 0), (0, 0), (0, in_lanes(data.shape[2]) - data.shape[2])), mode="edge")
    return np.ascontiguousarray(padded.reshape(*data.shape[:2], -1, LANES).transpose(2, 1, 0, 3), float)


class Recurrence:
    """A step, as terms. Making one raises `UnsuitableError` if that cannot be done."""

    def __init__(self, step: Step, n_state: int, n_parameters: int, n_data: int) -> None:
        def with_derivatives(state: Array, parameters: Array, data: Array, by_later: Array) -> tuple[Array, ...]:
            results, back = jax.vjp(lambda now, values: step(now, values, data), state, parameters)
            return *results, *back((by_later, np.ones(())))

        sizes = n_state, n_parameters, n_data, n_state
        traced = jax.make_jaxpr(with_derivatives)(*(jax.ShapeDtypeStruct((size,), float) for size in sizes))
        self.inputs = [np.array([Term("input") for _ in range(size)], object) for size in sizes]
        self.later, score, self.by_state, self.by_parameters = evaluate(traced, self.inputs)
        self.score = score.item()
        if _count([self.score, *self.later, *self.by_state, *self.by_parameters]) > _MOST_TERMS:
            raise UnsuitableError("too large")
        self._compiled: dict[tuple[_Sizes, bool], Any] = {}

    def total(
        self,
        start: Float[Array, "entry sequence"],
        parameters: Float[Array, "parameter step sequence"],
        data: Float[Array, "block step entry lane"],
    ) -> Float[Array, " sequence"]:
        """`parameters` may have one step, which then holds for all. It has first derivatives in the first two."""
        n_sequences, (n_blocks, n_steps, _, _) = start.shape[1], data.shape
        tables = [
            jnp.pad(each.reshape(-1, n_sequences), ((0, 0), (0, n_blocks * LANES - n_sequences)))
            for each in (start, parameters)
        ]
        sizes = _Sizes(n_blocks, n_steps, parameters.shape[1])
        return _total(self, sizes, *tables, data.reshape(-1, LANES))[:n_sequences]

    def compiled(self, sizes: "_Sizes", with_gradient: bool) -> Any:
        if (sizes, with_gradient) not in self._compiled:
            self._compiled[sizes, with_gradient] = self._write(sizes, with_gradient)
        return self._compiled[sizes, with_gradient]

    def _write(self, sizes: "_Sizes", with_gradient: bool) -> Any:
        (n_state, n_parameters, n_data, _), width = map(len, self.inputs), sizes.blocks * LANES
        differentiated = [(n_state, width), (n_parameters * sizes.parameter_steps, width)]
        gradients = [(height * with_gradient, width) for height, _ in differentiated]
        kernel = Kernel(
            [*differentiated, (sizes.blocks * sizes.steps * n_data, LANES)],
            [(1, width), *gradients, ((sizes.steps + 1) * n_state, LANES)],
        )
        (start, parameters, data), (total, by_state, by_parameters, states) = kernel.given, kernel.made

        def parameter_rows(step: Place) -> list[Place]:
            own = step if sizes.parameter_steps > 1 else 0
            return [kernel.at(each, sizes.parameter_steps, own) for each in range(n_parameters)]

        def read(which: int, table: Table, rows: Sequence[Place], block: Place = 0) -> None:
            for term, row in zip(self.inputs[which], rows, strict=True):
                kernel.let(term, table.get(row, block))

        def read_step(block: Place, step: Place) -> None:
            read(0, states, [kernel.at(step, n_state, each) for each in range(n_state)])
            read(1, parameters, parameter_rows(step), block)
            read(2, data, [kernel.at(kernel.at(block, sizes.steps, step), n_data, each) for each in range(n_data)])

        for result in range(3):
            kernel.clear(result)
        with kernel.each(sizes.blocks) as block:
            for entry in range(n_state):
                states.set(entry, start.get(entry, block))
            with kernel.each(sizes.steps) as step:
                read_step(block, step)
                for entry, number in enumerate(self.later):
                    states.set(kernel.at(step, n_state, n_state + entry), number)
                if not with_gradient:
                    total.add(0, self.score, block)
            if with_gradient:
                with kernel.each(sizes.steps, backwards=True) as step:
                    read_step(block, step)
                    read(3, by_state, range(n_state), block)
                    total.add(0, self.score, block)
                    for row, number in zip(parameter_rows(step), self.by_parameters, strict=True):
                        by_parameters.add(row, number, block)
                    for entry, number in enumerate(self.by_state):
                        by_state.set(entry, number, block)
        return kernel.finish()


@dataclass(frozen=True)
class _Sizes:
    blocks: int
    steps: int
    parameter_steps: int


def _count(numbers: list[Number]) -> int:
    """Of the distinct terms in them."""
    seen: set[Term] = set()
    while numbers:
        if isinstance(term := numbers.pop(), Term) and term not in seen:
            seen.add(term)
            numbers += term.operands
    return len(seen)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _total(recurrence: Recurrence, sizes: _Sizes, start: Array, parameters: Array, data: Array) -> Array:
    return recurrence.compiled(sizes, False)(start, parameters, data)[0][0]


@_total.defjvp
def _with_slope(recurrence: Recurrence, sizes: _Sizes, primals: Any, tangents: Any) -> tuple[Array, Array]:
    total, by_start, by_parameters, _ = recurrence.compiled(sizes, True)(*primals)
    return total[0], (by_start * tangents[0]).sum(axis=0) + (by_parameters * tangents[1]).sum(axis=0)
