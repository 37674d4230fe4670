"""Rows that are one formula are found, and no others are taken for such."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pdo_fit._codegen import rearrangements


def _table(state):
    return state[:6].reshape(3, 2)


ALIKE = {
    "a row each": lambda state, p: jax.nn.log_softmax(p[0] * _table(state), axis=1),
    "with shared entries": lambda state, p: jnp.tanh(_table(state) + p * state[6:]),
    "two tables": lambda state, p: state[:3, None] * jnp.exp(p * state[3:6, None]),
    "picked by a known matrix": lambda state, p: np.eye(3) @ (_table(state) * p),
    "rows that overlap": lambda state, p: jnp.stack([state[:3] * p[0] - state[1:4], state[2:5] * p[1]], axis=1),
    "equal rows": lambda state, p: jnp.tile(state[:2] * p, (3, 1)),
}
UNLIKE = {
    "a constant each": lambda state, p: _table(state) * np.array([[2.0], [3.0], [2.0]]),
    "a parameter each": lambda state, p: _table(state) * p[np.array([0, 0, 1])][:, None],
    "a parameter for an entry": lambda state, p: _table(state).at[2].set(p),
    "another operation": lambda state, p: jnp.stack([state[:2] + p, state[2:4] - p]),
    "against a total of all": lambda state, p: _table(state) / _table(state).sum(axis=0),
    "one entry for two": lambda state, p: jnp.stack([state[0] * state[:2], state[2] * state[4:6]]),
    "a known row": lambda state, p: _table(state).at[1].set(0.0),
}


@pytest.mark.parametrize("name", ALIKE)
def test_each_row_is_the_first_of_a_rearranged_state(name):
    function, rng = ALIKE[name], np.random.default_rng(0)
    state, p = jnp.asarray(rng.normal(size=8)), jnp.asarray(rng.normal(size=2))
    orders = rearrangements(function, 8, p)
    np.testing.assert_allclose([function(state[order], p)[0] for order in orders], function(state, p), rtol=1e-14)


@pytest.mark.parametrize("name", UNLIKE)
def test_rows_that_differ_in_more_than_their_entries_are_refused(name):
    assert rearrangements(UNLIKE[name], 8, np.zeros(2)) is None
