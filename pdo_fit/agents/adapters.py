"""Agents that do not plan: call their functions, written for one participant, over a batch of trials."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from pdo_fit.agents.base import Rule
from pdo_fit.errors import InputError, listed
from pdo_fit.planning.backward_induction import Plan
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.numerics import log_normalise
from pdo_fit.pomdp.arrays import Values, arguments, call
from pdo_fit.pomdp.task import Task

MAX_HISTORIES = 200
# What each function may name, besides the parameters and conditions.
_ALWAYS = ("task", "histories", "available", "model", "values")
_OF_TRIAL = ("state", "first_observation", "actions", "observations", "utilities", "nodes")
OFFERED = {
    "start": _ALWAYS,
    "logits": (*_ALWAYS, "state", "history", "node", "step"),
    "update": (*_ALWAYS, *_OF_TRIAL),
    "signals": (*_ALWAYS, *_OF_TRIAL),
}

Offer = Mapping[str, Callable[[], Any]]  # arrays with a last axis over the batch, made only if they are named


class Caller:
    """A rule in a task, at some values of the parameters and conditions."""

    def __init__(self, rule: Rule, task: Task, graph: Graph, values: Values, offer: Offer) -> None:
        if len(graph) > MAX_HISTORIES:
            raise InputError(
                f"An agent that does not plan tells every history apart. The task has {len(graph):,} of them, and the "
                f"limit is {MAX_HISTORIES}. Make each trial shorter."
            )
        histories = tuple(context.history for level in graph.levels for context in level.contexts)
        self.rule, self.task, self.quantities = rule, task, list(values)
        self.fixed = {"task": task, "histories": histories, **{n: v for n, v in values.items() if not jnp.ndim(v)}}
        self.offer = {**{name: lambda v=v: v for name, v in values.items() if jnp.ndim(v)}, **offer}

    def __call__(self, role: str, batch: int, offer: Offer, **fixed: Any) -> Any:
        function, offer, fixed = getattr(self.rule, role), {**self.offer, **offer}, self.fixed | fixed
        names = arguments(function)
        wanted = [*names, *self.quantities] if "values" in names else names
        arrays = {name: offer[name]() for name in wanted if name not in (*fixed, "values")}
        batch = max([batch, *(leaf.shape[-1] for leaf in jax.tree.leaves(arrays))])
        arrays = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*leaf.shape[:-1], batch)), arrays)

        def one(own: dict[str, Any]) -> Any:
            known = fixed | own
            result = call(
                function, known | {"values": {name: known[name] for name in self.quantities if name in known}}
            )
            return (
                self._by_action(result) if role == "logits" else jax.tree.map(lambda x: jnp.asarray(x, float), result)
            )

        try:
            return jax.vmap(one, -1, -1, axis_size=batch)(arrays)
        except jax.errors.JAXTypeError as error:
            raise InputError(
                f"The agent's {role} treats an array as a plain number. Use jax.numpy in place of numpy and math, and "
                "jax.numpy.where in place of `if`."
            ) from error

    def _by_action(self, logits: Any) -> jax.Array:
        actions = self.task.actions
        if isinstance(logits, Mapping) and logits.keys() <= set(actions):
            logits = [logits.get(action, 0.0) for action in actions]
        if isinstance(logits, Mapping) or (logits := jnp.asarray(logits, float)).shape != (len(actions),):
            raise InputError(f"The agent's logits must be a number for each of {listed(actions)}, or a dict of some.")
        return logits

    def plan(self, mdp: BeliefMDP, state: Any) -> Plan:
        """`pi ∝ pi0 exp(logits)` at every node."""
        log_policy, node = [], 0
        for step, each in enumerate(mdp.steps):
            logits = [
                self("logits", 1, {"state": lambda: state}, history=context.history, node=node + i, step=step)
                for i, context in enumerate(each.level.contexts)
            ]
            log_policy.append(log_normalise(each.log_prior + jnp.stack(logits))[0])
            node += len(logits)
        return Plan(log_policy, jnp.zeros(1))
