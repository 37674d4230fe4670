"""One trial of a learner, its choices and what is learned from it, as a step of a loop in machine code.

The trial is traced as it is written. So every learner is served, users' own included, unless its trial is too large or
uses an operation that `_codegen` lacks.
"""

import math
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from pdo_fit._codegen import Recurrence, StepScores, UnsuitableError, rearrangements
from pdo_fit.agents.trial import TrialData
from pdo_fit.data.choices import NONE
from pdo_fit.likelihood.difficulty import Difficulty
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.likelihood.responses.base import Response, Signals
from pdo_fit.likelihood.responses.choice import CHOICE
from pdo_fit.pomdp.parameters import Array


class ScoredMoves(NamedTuple):
    """The decisions that count, with `NONE` at a step that has none."""

    node: Int[Array, "step trial"]  # as a place in its step
    action: Int[Array, "step trial"]


class TrialArrays(NamedTuple):
    """All that is known of them. Each array's last axis is over the trials."""

    conditions: dict[str, Array]
    previous: Array | None
    record: TrialData
    scored: ScoredMoves
    recorded: Any = None  # for a response: what is on offer, `Signals.about` and `y`, each with a first axis over steps


class Output(NamedTuple):
    """What is wanted of each trial: its whole policy, its score, the signals at its decisions, or their `response`."""

    kind: Literal["policy", "score", "signals", "response"]
    asked: tuple[str, ...] = ()
    response: Response = CHOICE


class Packing(NamedTuple):
    """How a tree of arrays with a last axis over trials lies in the rows of one array."""

    structure: Any
    leaves: tuple[tuple[tuple[int, ...], np.dtype], ...]  # the leading shape and the type of each

    @classmethod
    def of(cls, tree: Any) -> "Packing":
        leaves, structure = jax.tree.flatten(tree)
        return cls(structure, tuple((leaf.shape[:-1], leaf.dtype) for leaf in leaves))

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape, _ in self.leaves]

    @property
    def one_trial(self) -> Any:
        """The shapes and types of a batch of one."""
        return self.structure.unflatten(jax.ShapeDtypeStruct((*shape, 1), dtype) for shape, dtype in self.leaves)

    def pack(self, tree: Any, batch: int) -> Float[Array, "entry trial"]:
        rows: list[Array] = [np.zeros((0, batch))]
        for leaf, (shape, _) in zip(jax.tree.leaves(tree), self.leaves, strict=True):
            rows.append(jnp.broadcast_to(leaf, (*shape, batch)).reshape(-1, batch))
        return jnp.concatenate(rows)

    def unpack(self, entries: Float[Array, " entry"]) -> Any:
        """As a batch of one trial."""
        *parts, _ = jnp.split(entries, np.cumsum(self.sizes))
        leaves = []
        for part, (shape, dtype) in zip(parts, self.leaves, strict=True):
            leaves.append(part.reshape(*shape, 1).astype(dtype))
        return self.structure.unflatten(leaves)


@lru_cache(maxsize=64)
def trial_as_terms(policy_fn: PolicyFn, of_trial: Packing, output: Output) -> Recurrence | str:
    """Or the reason why that cannot be had."""
    graph, n_parameters = policy_fn.graph, len(policy_fn.varying)

    def group_of(trial: TrialArrays) -> TrialGroups:
        return TrialGroups(np.zeros(1, int), trial.conditions, trial.previous)

    def start(natural: Array, trial: TrialArrays) -> Any:
        return policy_fn.init(natural[:, None], group_of(trial))

    of_state = Packing.of(jax.eval_shape(start, np.zeros(n_parameters), of_trial.one_trial))
    n_state = sum(of_state.sizes)

    def at_nodes(state: Array, natural: Array, trial: TrialArrays) -> Float[Array, "node signal"]:
        """The log-policy, and then what else is asked for."""
        given = natural[:, None], group_of(trial), of_state.unpack(state)
        more = policy_fn.evaluate(Difficulty(output.asked), *given) if output.asked else ()
        return jnp.concatenate([policy_fn.log_policy(*given), *more], axis=1)[..., 0]

    def at_decisions(
        orders: np.ndarray | None, every_node: Array, state: Array, natural: Array, trial: TrialArrays
    ) -> Float[Array, "step signal"]:
        """For each step of the trial, the row of the node that is scored, or zeros.

        With `orders`, from `rearrangements`, that row alone is worked out. What is not used leaves no code.
        """
        if orders is None:
            levels = zip(jnp.split(every_node, graph.offsets[1:-1]), trial.scored.node, strict=True)
            return jnp.stack([_row(level, node) for level, node in levels])
        as_first = _row(state[orders], jnp.maximum(trial.scored.node[0], 0))
        return jnp.where(trial.scored.node == NONE, 0, at_nodes(as_first, natural, trial)[:1])

    def step(orders: np.ndarray | None, state: Array, natural: Array, trial: TrialArrays) -> tuple[Array, ...]:
        learned = policy_fn.update(natural[:, None], group_of(trial), of_state.unpack(state), trial.record)
        later, every_node = of_state.pack(learned, 1)[:, 0], at_nodes(state, natural, trial)
        signals = at_decisions(orders, every_node, state, natural, trial)
        if output.kind == "signals":
            return later, 0.0, signals.ravel()
        if output.kind == "response":
            return later, of_responses(signals, policy_fn.values(natural[:, None], group_of(trial)), trial), np.zeros(0)
        score = jnp.where(np.arange(signals.shape[1]) == trial.scored.action, signals, 0).sum()
        return later, score, score[None] if output.kind == "score" else every_node.ravel()

    def of_responses(signals: Float[Array, "step signal"], values: dict[str, Array], trial: TrialArrays) -> Array:
        available, about, y = jax.tree.map(lambda leaf: leaf[..., 0], trial.recorded)
        params = {name: jnp.broadcast_to(values[name], len(signals)) for name in output.response.parameters}
        terms = output.response.log_prob(Signals.of(signals, available, about, output.asked), y, params)
        return jnp.where(trial.scored.node[:, 0] == NONE, 0, terms).sum()

    kind = Recurrence if output.kind in ("policy", "response") else StepScores
    try:
        # In a longer trial, a first move may depend on the policies at all the later nodes.
        may_be_alike = len(graph.levels) == 1 and len(graph) > 1
        orders = rearrangements(at_nodes, n_state, np.zeros(n_parameters), of_trial.one_trial) if may_be_alike else None
        return kind(partial(step, orders), n_state, n_parameters, of_trial.one_trial)
    except UnsuitableError as error:
        return str(error)
    except Exception as error:
        # Here every entry of the state is differentiated, which a callback on a count, say, does not allow. If the
        # error is the rule's own, JAX's form raises it too.
        return f"it cannot be translated ({type(error).__name__}: {error})"


def _row(rows: Array, which: Int[Array, " 1"]) -> Array:
    """Zeros for `NONE`."""
    return jnp.where(np.arange(len(rows))[:, None] == which, rows, 0).sum(axis=0)
