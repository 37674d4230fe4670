"""The log-likelihood of counts in a large graph, by the Numba loops of `loops.py`, called from compiled JAX code.

The loops are a typed target of XLA's foreign function interface. So chains run without Python's lock, and programs that
call them go into JAX's persistent cache. They give first derivatives only.
"""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from pdo_fit.planning.backward_induction import Recursion, maximum, mean, soft_maximum
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.numerics import is_zero
from pdo_fit.planning.rolled import AllSteps, RolledMDP
from pdo_fit.pomdp.arrays import is_traced
from pdo_fit.pomdp.parameters import Array

_BACKUPS = (soft_maximum, maximum, mean)  # in the order of `loops.SOFT`, `loops.MAXIMUM` and `loops.MEAN`
# How many trials the loops take at once: as many as keep their scratch tables in a cache, but enough to vectorise.
_FEWEST_AT_ONCE, _MOST_AT_ONCE, _CACHED_NUMBERS, _MOST_NUMBERS = 128, 256, 64_000, 50_000_000
_BLOCK = 32  # trials


def serves(recursion: Recursion) -> bool:
    """Whether the loops can solve it."""
    return isinstance(recursion.mdp, RolledMDP) and recursion.backup in _BACKUPS and jax.default_backend() == "cpu"


def needed_nodes(graph: Graph, counts: np.ndarray, available: np.ndarray) -> Bool[np.ndarray, "node batch"]:
    """Those at which a choice was made, and all below them that offer anything. No other need be solved."""
    needed = np.asarray(counts.any(axis=1))
    for level, start, stop in zip(graph.levels[:-1], graph.offsets, graph.offsets[1:], strict=False):
        node, action, seen = np.nonzero(level.child >= 0)
        child = level.child[node, action, seen]
        leads_to = sparse.csr_array((np.ones(len(node), bool), (child, node)), (child.max() + 1, len(level)))
        later = slice(stop, stop + leads_to.shape[0])
        needed[later] |= (leads_to @ needed[start:stop]) & available[later].any(axis=1)
    return needed


def in_blocks(needed: Bool[np.ndarray, "node batch"]) -> Int[np.ndarray, "block node"]:
    """Whether any of a block of neighbouring trials needs each node."""
    return np.logical_or.reduceat(needed, np.arange(0, needed.shape[1], _BLOCK), axis=1).T.astype(np.int32, order="C")


def log_likelihood(
    recursion: Recursion, lapse: Array, counts: Float[Array, "node action batch"], needed: Int[Array, "block node"]
) -> Array:
    """`[batch]`: the sum of `counts` times the log-policy of a recursion that the loops serve, with lapses."""
    mdp, gain, backup = recursion
    assert isinstance(mdp, RolledMDP)
    tables, graph, (_, n_actions, batch) = mdp.tables, mdp.tables.graph, counts.shape
    n_priors = max(len(tables.log_prior), len(tables.available))
    layout = _layout(graph, tables.kinds[1], graph.context_label % n_priors, mdp.lookahead, _BACKUPS.index(backup))
    per_trial = len(layout[0]) * (3 * n_actions + 2)
    width = int(np.clip(_CACHED_NUMBERS // per_trial // _BLOCK * _BLOCK, _FEWEST_AT_ONCE, _MOST_AT_ONCE))
    width = min(width, batch, max(_MOST_NUMBERS // per_trial, 1))

    def table(array: Array, *leading: int, full: bool = False) -> Array:
        """One that is the same for all trials is kept narrow, unless it needs a gradient."""
        array = jnp.asarray(array, float)
        trials = batch if full or (array.ndim and array.shape[-1] > 1) else width
        return jnp.broadcast_to(array, (*leading, trials)).reshape(-1, trials)

    outcome, offered = tables.get("outcome"), tables.available
    learns_outcome = is_traced(outcome) and "outcome" not in tables.known
    differentiated = (
        table(gain(AllSteps(tables, tables.kinds[0])), len(tables.kinds[0]), n_actions, full=True),  # type: ignore[arg-type]
        table(tables.log_prior, n_priors, n_actions, full=True),
        table(outcome, *outcome.shape[:-1], full=learns_outcome),
        table(mdp.discount, 1, full=True),
        table(lapse, 0 if is_zero(lapse) else 1, full=True),
    )
    uniform = offered / jnp.maximum(offered.sum(axis=1, keepdims=True), 1)
    constant = (
        table(0.0, 0) if is_zero(lapse) else table(uniform, n_priors, n_actions),
        table(offered.any(axis=1), n_priors),
        counts.reshape(-1, batch),
        *layout,
        needed,
    )
    return _solved(width, learns_outcome, differentiated, constant)


def _layout(graph: Graph, kind: np.ndarray, prior: np.ndarray, lookahead: int | None, backup: int) -> list[np.ndarray]:
    """`loops.Layout` but for `needed`. With a `lookahead` the graph is copied for each number of moves left to plan."""
    n_nodes, n_actions, n_observations = graph.child.shape
    nodes = np.column_stack([kind, prior, np.arange(n_nodes)]) * n_actions
    node, action, seen = np.nonzero(graph.child >= 0)
    outcome = (graph.belief_label[node] * n_actions + action) * n_observations + seen
    edges, n_edges = np.column_stack([graph.child[node, action, seen], outcome]), (graph.child >= 0).sum(axis=2).ravel()
    if lookahead:
        nodes = np.tile(nodes, (lookahead, 1))
        nodes[n_nodes:, 2] = -1
        edges = np.concatenate([edges[:0], *(edges + np.array([copy * n_nodes, 0]) for copy in range(1, lookahead))])
        n_edges = np.concatenate([np.tile(n_edges, lookahead - 1), 0 * n_edges])
    first_edge = np.concatenate([[0], n_edges.cumsum()])[:, None]
    return [np.asarray(each, np.int32) for each in (nodes, first_edge, edges, [[backup], [n_actions], [_BLOCK]])]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _solved(width: int, learns_outcome: bool, differentiated: tuple[Array, ...], constant: tuple[Array, ...]) -> Array:
    return _call(width, learns_outcome, differentiated, constant)[0]


@_solved.defjvp
def _with_slope(width: int, learns_outcome: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    value, gradients = _call(width, learns_outcome, *primals)
    pairs = zip(gradients, tangents[0], strict=True)
    return value, sum((gradient * tangent).sum(axis=0) for gradient, tangent in pairs if len(gradient))


def _call(
    width: int, learns_outcome: bool, differentiated: tuple[Array, ...], constant: tuple[Array, ...]
) -> tuple[Array, list[Array]]:
    """Each trial's log-likelihood, and its gradient in each of the `differentiated` tables."""
    _, _, counts, nodes, first_edge, *_ = constant
    batch, n_moves = counts.shape[1], len(first_edge) - 1
    heights = [len(table) for table in differentiated]
    heights[2] = heights[2] if learns_outcome else 0
    shapes = [(height, batch) for height in (*heights, 1)]
    shapes += [(height, width) for height in (n_moves, n_moves, n_moves, len(nodes), len(nodes), 2)]
    call = jax.ffi.ffi_call(_target(), [jax.ShapeDtypeStruct(each, float) for each in shapes], vmap_method="sequential")
    results = call(*differentiated, *constant)
    return results[5][0], list(results[:5])


@cache
def _handler() -> Any:
    """Kept for as long as XLA may call it. Numba is imported only here, since small tasks never need it."""
    from pdo_fit.planning import loops

    return loops.compile_handler()


@cache
def _target() -> str:
    name = "pdo_fit_backward_induction"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(_handler().ctypes), platform="cpu")
    return name
