"""Run parallel chains, a few dozen transitions at a time.

One compiled function serves warm-up and sampling, every chain, and every data set of the same shape. On a CPU each
chain calls it from a thread of its own, which needs no set-up before JAX starts; on an accelerator the chains are
vectorised.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from pdo_fit.jit import jit
from pdo_fit.sampling.transition import CHUNK, Record, State, Target, Tuning, advance

_FIRST_STEP_SIZE = 0.25
_alone, _together = jit(advance), jit(jax.vmap(advance, (None, None, None, 0)))


class Chains:
    """They share a step size and a mass matrix. Making them compiles the sampler.

    `tick` is told of every batch of transitions that ends.
    """

    def __init__(
        self,
        target: Target,
        rng: np.random.Generator,
        count: int,
        vectorised: bool = False,
        tick: Callable[[int], object] = lambda done: None,
    ) -> None:
        self._count, self._rng, self._tick = count, rng, tick
        self._advance = _together if vectorised else _alone
        self._batches: list[Any] = [slice(None)] if vectorised else list(range(count))
        self.start(target)
        # The model is traced before any thread starts, because NumPyro's handlers belong to the whole process.
        self._advance(self._target, np.nan, 0, jax.tree.map(itemgetter(self._batches[0]), self.state))

    def start(self, target: Target) -> None:
        """Scatter the chains over a target, with nothing tuned."""
        shape = self._count, target.size
        self._target = jax.device_put(target)
        self.state = State(
            position=self._rng.uniform(-1, 1, shape),
            potential=np.full(self._count, np.inf),
            gradient=np.zeros(shape),
            inverse_mass=np.ones(shape),
            tuning=Tuning.around(np.full(self._count, np.log(_FIRST_STEP_SIZE))),
            seed=self._rng.integers(2**31, size=self._count),
            count=np.zeros(self._count, int),
        )

    def tune(self, transitions: int, accept: float) -> Record:
        """Run while each chain tunes its step size. They then all take the mean of these."""
        record = self._run(transitions, accept, lambda record: record)
        tuned = self.state.tuning.mean_log_step_size
        self.state = self.state._replace(tuning=Tuning.around(np.full_like(tuned, tuned.mean())))
        return record

    def run(self, transitions: int) -> Record:
        """The positions and gradients, which only warm-up needs, are left out."""
        return self._run(transitions, np.nan, lambda record: record._replace(position=None, gradient=None))

    def _run(self, transitions: int, accept: float, keep: Callable[[Record], Record]) -> Record:
        """Each array starts with the axes `[chain, transition]`."""
        lengths, stop = np.diff([*range(0, transitions, CHUNK), transitions]).tolist(), threading.Event()

        def run(batch: int | slice) -> tuple[State, Record]:
            state, kept = jax.tree.map(itemgetter(batch), self.state), []
            by_chain = itemgetter(np.newaxis if isinstance(batch, int) else batch)
            for length in lengths:
                if stop.is_set():
                    raise KeyboardInterrupt
                state, record = jax.device_get(self._advance(self._target, accept, length, state))
                kept.append(jax.tree.map(itemgetter(np.s_[:, :length]), jax.tree.map(by_chain, keep(record))))
                self._tick(length * self._count // len(self._batches))
            return jax.tree.map(by_chain, state), joined(kept, axis=1)

        with ThreadPoolExecutor(min(len(self._batches), os.cpu_count() or 1)) as pool:
            try:
                self.state, record = joined(pool.map(run, self._batches), axis=0)
            finally:
                stop.set()
        return record


def joined(parts: Iterable[Any], axis: int) -> Any:
    """Concatenate pytrees, leaf by leaf."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *parts)
