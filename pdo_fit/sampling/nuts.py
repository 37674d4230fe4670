"""Run NumPyro's NUTS on a target, in parallel chains, a few dozen transitions at a time.

One compiled function serves warm-up and sampling, every chain, and every data set of the same shape. On a CPU each
chain calls it from a thread of its own, which needs no set-up before JAX starts; on an accelerator the chains are
vectorised.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import HMCState, hmc

from pdo_fit.jit import jit
from pdo_fit.model.regression import Draw
from pdo_fit.pomdp.parameters import Array

_CHUNK = 50
MAX_TREE_DEPTH = 10


class Target(Protocol):
    """A posterior over an unbounded vector, as a pytree."""

    @property
    def size(self) -> int: ...
    def log_density(self, position: Array) -> Array: ...
    def draw(self, position: Array) -> Draw: ...


class Samples(NamedTuple):
    """Each array starts with the axes `[chain, draw]`."""

    draws: Draw
    stats: dict[str, np.ndarray]


@jax.jit
def _potential(target: Target, position: Array) -> Array:
    """The negative log posterior. Under `jit` it is traced once, for all the programs that call it."""
    return -target.log_density(position)


def _potential_and_gradient(target: Target, position: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(_potential, argnums=1)(target, position)


def _kernel(warmup: int, accept: Array, position: Array, seed: Array) -> tuple[HMCState, Callable[..., HMCState]]:
    """A chain's first state, still without its potential, and the transition, which takes that as `model_args`."""
    initialise, transition = hmc(potential_fn_gen=lambda potential: potential)
    state = initialise(
        position,
        warmup,
        step_size=0.1,
        target_accept_prob=accept,
        trajectory_length=None,
        max_tree_depth=MAX_TREE_DEPTH,
        model_args=(lambda z: jnp.zeros(()),),
        rng_key=jax.random.key(seed, impl="philox4x32"),
    )
    return state, transition


def _begin(warmup: int, accept: Array, position: Array, seed: Array) -> HMCState:
    return _strongly_typed(_kernel(warmup, accept, position, seed)[0])


def _advance(warmup: int, target: Target, accept: Array, state: HMCState, n_steps: Array) -> tuple[HMCState, Samples]:
    _, transition = _kernel(warmup, accept, state.z, 0)
    draw = jax.jit(type(target).draw)

    def record(state: Any) -> Samples:
        stats = {
            "diverging": state.diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "acceptance_rate": state.accept_prob,
            "step_size": state.adapt_state.step_size,
            "n_steps": state.num_steps,
        }
        return Samples(draw(target, state.z), stats)

    def step(i: Array, carry: tuple[Any, Samples]) -> tuple[Any, Samples]:
        state = transition(carry[0], model_args=(partial(_potential, target),))
        return state, jax.tree.map(lambda kept, new: kept.at[i].set(new), carry[1], record(state))

    empty = jax.tree.map(lambda leaf: jnp.zeros((_CHUNK, *leaf.shape), leaf.dtype), jax.eval_shape(record, state))
    return jax.lax.fori_loop(0, n_steps, step, (state, empty))


def _strongly_typed(state: Any) -> Any:
    """Weakly typed scalars would come back strong from the first call, and make the second compile again."""
    return jax.tree.map(lambda leaf: jnp.array(leaf, dtype=leaf.dtype) if jax.typeof(leaf).weak_type else leaf, state)


def _together(function: Callable[..., Any], *axes: int | None) -> Callable[..., Any]:
    return jit(lambda warmup, *args: jax.vmap(partial(function, warmup), axes)(*args), static_argnums=0)


potential_and_gradient = jit(_potential_and_gradient)
_ALONE = jit(_begin, static_argnums=0), potential_and_gradient, jit(_advance, static_argnums=0)
_VECTORISED = (
    _together(_begin, None, 0, 0),
    jit(jax.vmap(_potential_and_gradient, (None, 0))),
    _together(_advance, None, None, 0, None),
)


def start_chains(
    target: Target, rng: np.random.Generator, chains: int, warmup: int, accept: float, vectorised: bool
) -> list[HMCState]:
    """Compile the sampler, and return each chain's first state; or if they are vectorised, one state for all."""
    positions, seeds = rng.uniform(-1, 1, (chains, target.size)), rng.integers(2**31, size=chains)
    begin, evaluate, advance = _VECTORISED if vectorised else _ALONE
    starts = [(positions, seeds)] if vectorised else list(zip(positions, seeds, strict=True))
    states = [begin(warmup, accept, *start) for start in starts]
    # The gradient at the start and the transitions are two programs, which two threads compile at the same time. The
    # model is traced before they start, because NumPyro's handlers belong to the whole process.
    jax.eval_shape(_potential_and_gradient, target, positions[0])
    with ThreadPoolExecutor(1) as pool:
        evaluated = pool.map(partial(evaluate, target), [position for position, _ in starts])
        advance(warmup, target, accept, states[0], 0)
        return [
            state._replace(potential_energy=potential, energy=potential, z_grad=gradient)
            for state, (potential, gradient) in zip(states, evaluated, strict=True)
        ]


def sample(
    target: Target,
    rng: np.random.Generator,
    chains: int,
    draws: int,
    warmup: int,
    accept: float,
    tick: Callable[[int], object],
    vectorised: bool,
    more: Callable[[Samples], int] = lambda samples: 0,
) -> Samples:
    """`tick` is told of every batch of transitions that ends. The chains go on for as many draws as `more` asks."""
    *_, advance = _VECTORISED if vectorised else _ALONE
    target, stop = jax.device_put(target), threading.Event()
    states = start_chains(target, rng, chains, warmup, accept, vectorised)

    def run(chain: int, transitions: int, keep: bool = True) -> list[Samples]:
        kept = []
        for length in (min(_CHUNK, transitions - done) for done in range(0, transitions, _CHUNK)):
            if stop.is_set():
                raise KeyboardInterrupt
            states[chain], chunk = advance(warmup, target, accept, states[chain], length)
            chunk = jax.device_get(chunk)
            if keep:
                kept.append(jax.tree.map(lambda leaf: (leaf if vectorised else leaf[None])[:, :length], chunk))  # noqa: B023
            tick(length * chains // len(states))
        return kept

    def sampled(chain: int, skipped: int, draws: int) -> Samples:
        run(chain, skipped, keep=False)
        return _joined(run(chain, draws), axis=1)

    with ThreadPoolExecutor(min(len(states), os.cpu_count() or 1)) as pool:

        def everyone(skipped: int, draws: int) -> Samples:
            return _joined(pool.map(partial(sampled, skipped=skipped, draws=draws), range(len(states))), axis=0)

        try:
            samples = everyone(warmup, draws)
            while extra := more(samples):
                samples = _joined([samples, everyone(0, extra)], axis=1)
            return samples
        finally:
            stop.set()


def _joined(parts: Iterable[Samples], axis: int) -> Samples:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *parts)
