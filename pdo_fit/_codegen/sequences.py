"""The sum of a score over each of many sequences, and its gradient, where a state is carried along each.

The loop goes forwards, keeping the state before each step, and then backwards, working each step out again together
with its derivatives. JAX supplies those, so a step may be any function that `from_jax` can turn into terms. Where no
gradient is wanted it only goes forwards. The code does not depend on the number or the lengths of the sequences.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from pdo_fit._codegen.from_jax import evaluate
from pdo_fit._codegen.kernel import LANES, Kernel, Place, Table
from pdo_fit._codegen.rounding import quickened
from pdo_fit._codegen.stretches import Array, StretchTable
from pdo_fit._codegen.terms import Number, Term, UnsuitableError, in_order, unknowns, where

_MOST_TERMS = 40_000  # in a step and its derivatives; compiling takes about a second for every 5,000

# From the vectors `state` and `parameters`, and a step's data: the next state, a score, and a vector of outputs.
StepFn = Callable[[Array, Array, Any], tuple[Array, Array, Array]]
_Job = Literal["total", "gradient", "outputs"]


class StepData(NamedTuple):
    """Get them from `Recurrence.sequences`."""

    stretches: StretchTable
    data: Float[Array, "step*entry lane"]


class Recurrence:
    """A step, as terms. Making one raises `UnsuitableError` if that cannot be done.

    `data` is a tree with the shapes and the types of one step's data. A step may also have *inputs*, which are new at
    every step as data are, but have derivatives. It finds them at the end of its `parameters`.
    """

    def __init__(self, step: StepFn, n_state: int, n_parameters: int, data: Any, n_inputs: int = 0) -> None:
        def with_derivatives(state: Array, parameters: Array, by_later: Array, data: Any) -> tuple[Array, ...]:
            """`by_later` is the slope of all later scores in the next state. This step's score joins them."""

            def differentiated(state: Array, parameters: Array) -> tuple[tuple[Array, Array], Array]:
                later, score, outputs = step(state, parameters, data)
                return (later, score), outputs

            results, back, outputs = jax.vjp(differentiated, state, parameters, has_aux=True)
            return *results, outputs, *back((by_later, np.ones(())))

        given = [*(jax.ShapeDtypeStruct((size,), float) for size in (n_state, n_parameters + n_inputs, n_state)), data]
        inputs = [unknowns(leaf.shape) for leaf in jax.tree.leaves(given)]
        self.state, self.parameters, self.by_later, *by_leaf = (each.ravel().tolist() for each in inputs)
        results = [each.ravel().tolist() for each in evaluate(jax.make_jaxpr(with_derivatives)(*given), inputs, 3)]
        carried = dict(zip(self.state, results[0], strict=True))
        results = quickened(results, [*self.parameters, *self.by_later], carried)
        self.later, (self.score,), self.outputs, self.by_state, slopes = results
        self.parameters, self.inputs = self.parameters[:n_parameters], self.parameters[n_parameters:]
        self.by_parameters, self.by_inputs = slopes[:n_parameters], slopes[n_parameters:]
        needed = set(in_order(number for result in results for number in result))
        if len(needed) > _MOST_TERMS:
            raise UnsuitableError("it is too large")
        entries = [term for leaf in by_leaf for term in leaf]
        self.data = {place: term for place, term in enumerate(entries) if term in needed}
        self._compiled: dict[tuple[_Job, bool], Any] = {}

    def sequences(self, stretches: StretchTable, data: Any) -> StepData:
        """Each leaf of `data` has two more axes than a step's, `[..., step, lane]`.

        Only the entries that are read are kept, in half the bytes if that loses nothing: a large study's time goes on
        fetching them.
        """
        entries = [entry for leaf in jax.tree.leaves(data) for entry in leaf.reshape(-1, stretches.n_steps, LANES)]
        table = np.zeros((stretches.n_steps, len(self.data), LANES))
        for row, place in enumerate(self.data):
            table[:, row] = entries[place]
        with np.errstate(over="ignore"):
            narrow = table.astype(np.float32)
        return StepData(stretches, (narrow if np.array_equal(narrow, table) else table).reshape(-1, LANES))

    def total(
        self,
        start: Float[Array, "entry opening*lane"],
        parameters: Float[Array, "parameter stretch*lane"],
        sequences: StepData,
    ) -> Float[Array, " opening*lane"]:
        """Of each sequence, where it begins, and 0 elsewhere. It has first derivatives in the first two."""
        return _total(self, _in_blocks(start), _in_blocks(parameters), sequences)

    def total_with(
        self, inputs: Float[Array, "entry step*lane"], start: Array, parameters: Array, sequences: StepData
    ) -> Float[Array, " opening*lane"]:
        """`total` of a step that has inputs, with no derivatives."""
        totals = self.run("total", _in_blocks(start), _in_blocks(parameters), sequences, _in_blocks(inputs))[0]
        return _by_sequence(totals, sequences.stretches)

    def sum_with(self, inputs: Array, start: Array, parameters: Array, sequences: StepData) -> Float[Array, ""]:
        """The sum of `total_with`. It has first derivatives in the first three."""
        return _sum(self, _in_blocks(start), _in_blocks(parameters), sequences, _in_blocks(inputs))

    def by_step(self, start: Array, parameters: Array, sequences: StepData) -> Float[Array, "step*output lane"]:
        """The outputs of every step, with no derivatives."""
        return self.run("outputs", _in_blocks(start), _in_blocks(parameters), sequences)[0]

    def run(
        self, job: _Job, start: Array, parameters: Array, sequences: StepData, inputs: Array | None = None
    ) -> Sequence[Array]:
        """The tables that `_Writer` makes."""
        order, n_state, is_narrow = sequences.stretches, len(self.state), sequences.data.dtype == np.float32
        if (job, is_narrow) not in self._compiled:
            self._compiled[job, is_narrow] = _Writer(self, job, is_narrow).write()
        tables = [each.reshape(-1, LANES) for each in (start, parameters)]
        inputs = np.zeros((0, LANES)) if inputs is None else inputs.reshape(-1, LANES)
        heights = [order.n_steps * len(self.outputs) if job == "outputs" else len(order.stretches), 0, 0, 0, n_state, 0]
        if job == "gradient":
            heights[1:] = *map(len, tables), len(inputs), (order.depth + 1) * n_state, n_state
        given = order.blocks, order.stretches, order.begins, *tables, inputs, sequences.data
        return self._compiled[job, is_narrow](*given, heights=heights)


class StepScores(Recurrence):
    """A recurrence whose outputs can be had step by step, with derivatives. The step's own score is not used.

    Its inputs are the weights of those outputs, which only the way back needs.
    """

    def __init__(self, step: StepFn, n_state: int, n_parameters: int, data: Any) -> None:
        def weighted(state: Array, parameters: Array, data: Any) -> tuple[Array, Array, Array]:
            later, _, outputs = step(state, parameters[:n_parameters], data)
            return later, (parameters[n_parameters:] * outputs).sum(), outputs

        n_outputs = len(jax.eval_shape(step, np.zeros(n_state), np.zeros(n_parameters), data)[2])
        super().__init__(weighted, n_state, n_parameters, data, n_outputs)

    def scores(self, start: Array, parameters: Array, sequences: StepData) -> Float[Array, " step*output*lane"]:
        """They have first derivatives in the first two, in reverse mode."""
        return _scores(self, _in_blocks(start), _in_blocks(parameters), sequences)


def _in_blocks(table: Float[Array, "entry block*lane"]) -> Float[Array, "block entry lane"]:
    return table.reshape(len(table), table.shape[1] // LANES, LANES).swapaxes(0, 1)


class _Writer:
    """The code of one job. In each table, the rows of a stretch, an opening or a step lie together."""

    def __init__(self, recurrence: Recurrence, job: _Job, is_narrow: bool) -> None:
        self.of, self.job = recurrence, job
        self.kernel = Kernel([(0, 2), (0, 4), *[(0, LANES)] * 5], [(0, LANES)] * 6)
        self.blocks, self.stretches, self.begins, self.start, self.parameters, self.inputs, data = self.kernel.given
        self.read_data = data.get_narrow if is_narrow else data.get
        # The first has the totals or the outputs. `by_state` is the slope of the later scores in the present state.
        self.found, self.by_start, self.by_parameters, self.by_inputs, self.states, self.by_state = self.kernel.made

    def write(self) -> Any:
        with self.kernel.each(self.blocks.height) as self.block:
            with self._each_stretch():
                self._forwards()
            if self.job == "gradient":
                self._set(self.by_state, 0, [0.0] * len(self.of.state))
                with self._each_stretch(backwards=True):
                    self._backwards()
        return self.kernel.finish()

    def _forwards(self) -> None:
        of, n_state = self.of, len(self.of.state)
        with self._if_opening() as (opening, begins):
            place = self._kept_at(self.place)
            pairs = zip(self._get(self.start, opening, n_state), self._get(self.states, place, n_state), strict=True)
            self._set(self.states, place, [where(begins, start, so_far) for start, so_far in pairs])
        if self.job != "outputs":
            self.found.set(self.stretch, 0.0)
        wanted = {"total": [of.score], "gradient": [], "outputs": of.outputs}[self.job]
        with self._each_step([*of.later, *wanted]) as (step, place):
            self._set(self.states, self._kept_at(self.kernel.at(place, 1, 1)), of.later)
            if self.job == "total":
                self.found.add(self.stretch, of.score)
            elif self.job == "outputs":
                self._set(self.found, step, of.outputs)

    def _backwards(self) -> None:
        of, n_state = self.of, len(self.of.state)
        self._set(self.by_parameters, self.stretch, [0.0] * len(of.parameters))
        with self._each_step([of.score, *of.by_parameters, *of.by_inputs, *of.by_state], backwards=True) as (step, _):
            self._let(of.by_later, self._get(self.by_state, 0, n_state))
            self.found.add(self.stretch, of.score)
            for parameter, slope in enumerate(of.by_parameters):
                self.by_parameters.add(self.kernel.at(self.stretch, len(of.parameters), parameter), slope)
            self._set(self.by_inputs, step, of.by_inputs)
            self._set(self.by_state, 0, of.by_state)
        with self._if_opening() as (opening, begins):
            slopes = self._get(self.by_state, 0, n_state)
            self._set(self.by_start, opening, [where(begins, slope, 0.0) for slope in slopes])
            self._set(self.by_state, 0, [where(begins, 0.0, slope) for slope in slopes])

    @contextmanager
    def _each_stretch(self, backwards: bool = False) -> Iterator[None]:
        first, count = (self.blocks.whole_number(self.block, column) for column in range(2))
        with self.kernel.each(count, backwards) as number:
            self.stretch = self.kernel.at(first, 1, number)
            columns = (self.stretches.whole_number(self.stretch, column) for column in range(4))
            self.step, self.place, self.length, self.opening = columns
            yield

    @contextmanager
    def _if_opening(self) -> Iterator[tuple[Place, Term]]:
        """It gives the opening's number, and the lanes that begin there."""
        with self.kernel.only_if(self.opening):
            opening = self.kernel.at(self.opening, 1, -1)
            yield opening, self.begins.get(opening)

    @contextmanager
    def _each_step(self, wanted: Sequence[Number], backwards: bool = False) -> Iterator[tuple[Place, Place]]:
        """It gives the step, and its place in the block. What the parameters alone decide comes before the loop."""
        kernel, of = self.kernel, self.of
        self._let(of.parameters, self._get(self.parameters, self.stretch, len(of.parameters)))
        steady = set(of.parameters)
        for term in in_order(wanted):
            if term.operands and all(each in steady or not isinstance(each, Term) for each in term.operands):
                steady.add(term)
                kernel.value(term)
        with kernel.each(self.length, backwards) as number:
            step, place = kernel.at(self.step, 1, number), kernel.at(self.place, 1, number)
            self._let(of.state, self._get(self.states, self._kept_at(place), len(of.state)))
            if self.job != "outputs":
                self._let(of.inputs, self._get(self.inputs, step, len(of.inputs)))
            rows = [kernel.at(step, len(of.data), row) for row in range(len(of.data))]
            self._let(of.data.values(), map(self.read_data, rows))
            yield step, place

    def _kept_at(self, place: Place) -> Place:
        """Only the way back needs the earlier states."""
        return place if self.job == "gradient" else 0

    def _let(self, inputs: Iterable[Term], numbers: Iterable[Number]) -> None:
        for unknown, number in zip(inputs, numbers, strict=True):
            self.kernel.let(unknown, number)

    def _get(self, table: Table, which: Place, count: int) -> list[Term]:
        """The numbers are loaded here and now, so a later `_set` does not change them."""
        return [table.get(self.kernel.at(which, count, row)) for row in range(count)]

    def _set(self, table: Table, which: Place, numbers: Sequence[Number]) -> None:
        for row, number in enumerate(numbers):
            table.set(self.kernel.at(which, len(numbers), row), number)


def _by_sequence(by_stretch: Float[Array, "stretch lane"], order: StretchTable) -> Float[Array, " opening*lane"]:
    if len(order.stretches) == len(order.blocks):  # each lane is one sequence of one stretch
        return by_stretch.ravel()
    return jax.ops.segment_sum(by_stretch.ravel(), order.sequence, order.begins.size)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _total(recurrence: Recurrence, start: Array, parameters: Array, sequences: StepData) -> Array:
    return _by_sequence(recurrence.run("total", start, parameters, sequences)[0], sequences.stretches)


@_total.defjvp
def _with_slope(recurrence: Recurrence, primals: Any, tangents: Any) -> tuple[Array, Array]:
    totals, *gradients = recurrence.run("gradient", *primals)[:3]
    by_start, by_parameters = (
        (gradient.reshape(tangent.shape) * tangent).sum(axis=1)
        for gradient, tangent in zip(gradients, tangents[:2], strict=True)
    )
    order = primals[2].stretches
    return _by_sequence(totals, order), by_start.ravel() + _by_sequence(by_parameters, order)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum(recurrence: Recurrence, start: Array, parameters: Array, sequences: StepData, inputs: Array) -> Array:
    return recurrence.run("total", start, parameters, sequences, inputs)[0].sum()


@_sum.defjvp
def _sum_with_slope(recurrence: Recurrence, primals: Any, tangents: Any) -> tuple[Array, Array]:
    totals, *gradients = recurrence.run("gradient", *primals)[:4]
    pairs = zip(gradients, (tangents[0], tangents[1], tangents[3]), strict=True)
    return totals.sum(), sum((gradient.reshape(tangent.shape) * tangent).sum() for gradient, tangent in pairs)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scores(recurrence: Recurrence, start: Array, parameters: Array, sequences: StepData) -> Array:
    return recurrence.run("outputs", start, parameters, sequences)[0].ravel()


def _scores_forwards(recurrence: Recurrence, *given: Any) -> tuple[Array, Any]:
    return _scores(recurrence, *given), given


def _scores_backwards(recurrence: Recurrence, given: Any, weights: Array) -> tuple[Array, Array, None]:
    start, parameters, sequences = given
    _, by_start, by_parameters = recurrence.run("gradient", start, parameters, sequences, weights)[:3]
    return by_start.reshape(start.shape), by_parameters.reshape(parameters.shape), None


_scores.defvjp(_scores_forwards, _scores_backwards)
