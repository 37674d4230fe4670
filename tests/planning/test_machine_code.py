"""Functions turned into machine code give JAX's values and gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pdo_fit.planning.machine_code import terms
from pdo_fit.planning.machine_code.from_jax import UnsuitableError
from pdo_fit.planning.machine_code.kernel import LANES, Kernel, in_lanes
from pdo_fit.planning.machine_code.sequences import Recurrence, in_blocks


def _compiled(function, x):
    x, length = np.pad(x, (0, in_lanes(len(x)) - len(x)))[None], len(x)
    kernel = Kernel([x.shape], [x.shape])
    with kernel.each(x.size // LANES) as block:
        kernel.made[0].set(0, function(kernel.given[0].get(0, block)), block)
    return np.asarray(kernel.finish()(x)[0])[0, :length]


def test_exp_and_log_match_numpy_over_their_range():
    x = np.outer([-1, 1], np.geomspace(1e-12, 700, 2_000)).ravel()
    np.testing.assert_allclose(_compiled(terms.exp, x), np.exp(x), rtol=1e-15)
    y = np.concatenate([np.geomspace(1e-300, 1e300, 2_000), 1 + x[np.abs(x) < 1], [1.0]])
    np.testing.assert_allclose(_compiled(terms.log, y), np.log(y), rtol=1e-15)
    edges = np.array([0, -1e100, -np.inf, 710, np.inf, np.nan])
    np.testing.assert_array_equal(_compiled(terms.exp, edges), [1, 0, 0, np.inf, np.inf, np.nan])
    edges = np.array([0, -1, np.inf, np.nan])
    np.testing.assert_array_equal(_compiled(terms.log, edges), [-np.inf, np.nan, np.inf, np.nan])


def _arithmetic(state, p, x):
    mixed = jnp.stack([jnp.tanh(p[0] * x[0]), jnp.expm1(p[1] * x[1]), jax.nn.softplus(state[0] - 9 * p[0])])
    powers = jnp.abs(x[0]) ** jax.nn.sigmoid(p[0]) + x[1] ** 2.0 * p[1] ** -2 + (-x[2]) ** 3.0 + jnp.sqrt(1 + p[1] ** 2)
    return jnp.clip(0.5 * state + mixed, -2, 1.5), powers + jnp.log1p(state[1] ** 2) * jnp.sign(x[2])


def _logic(state, p, x):
    chosen = jnp.arange(3) == (2 * jnp.abs(x[0])).astype(int)
    later = jnp.where(chosen | ~(x > 0) & jnp.any(state < 0), state + p[0] * (x - state), jnp.minimum(state, p[1]))
    later = jax.lax.cond(x[1] > 0, lambda: later * p[0], lambda: later - 1)
    return later, (jax.nn.log_softmax(p[1] * state) * chosen).sum() + state.max() * jnp.prod(x) * jnp.all(x >= -1)


def _rearranging(state, p, x):
    table = jnp.outer(state, x).at[1, 2].set(p[0]).at[np.array([0, 0]), 1].add(p).T
    padded = jnp.pad(table[::-1, ::2], ((0, 1), (1, 0)), constant_values=0.3)[np.array([3, 0, 0])]
    later = jnp.einsum("ab,ac->ac", padded, table) @ jnp.cumsum(jnp.roll(x, 1)) + jnp.tile(p, 2)[:3]
    return jnp.tanh(later), jnp.concatenate([jnp.diag(table), jax.lax.cumsum(later, reverse=True)]) @ np.arange(6.0)


@pytest.mark.parametrize(("step", "parameter_steps"), [(_arithmetic, 1), (_logic, 5), (_rearranging, 1)])
def test_a_recurrence_matches_a_scan(step, parameter_steps):
    rng = np.random.default_rng(0)
    start, parameters, data = (rng.normal(size=(*shape, 11)) for shape in ((3,), (2, parameter_steps), (3, 5)))
    weights, recurrence = rng.normal(size=11), Recurrence(step, 3, 2, 3)

    def ours(start, parameters):
        return weights @ recurrence.total(start, parameters, in_blocks(data))

    def one(start, parameters, data):
        along = jnp.broadcast_to(parameters.T, (5, 2)), data.T
        return jax.lax.scan(lambda state, given: step(state, *given), start, along)[1].sum()

    def plain(start, parameters):
        return weights @ jax.vmap(one, -1)(start, parameters, data)

    found, expected = (jax.jit(jax.value_and_grad(each, (0, 1)))(start, parameters) for each in (ours, plain))
    for one_found, one_expected in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one_found, one_expected, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(jax.jit(ours)(start, parameters), expected[0], rtol=1e-12)


@pytest.mark.parametrize(
    "score",
    [
        lambda p, x: p[x[0].astype(int)],
        lambda p, x: jax.scipy.special.digamma(p[0]),
        lambda p, x: (p[0] * jnp.ones((1_000, 1_000))).sum(),
        lambda p, x: p[0] * (x[0].astype(int) // 2),
    ],
    ids=["traced index", "special function", "large array", "whole division"],
)
def test_what_has_no_terms_is_declined(score):
    with pytest.raises(UnsuitableError):
        Recurrence(lambda state, p, x: (state, score(p, x)), 1, 2, 1)
