"""Agents that follow a rule in place of planning: call their functions, written for one trial, over a batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pdo_fit.agents.base import MOST_ENTRIES, Agent, Regressors
from pdo_fit.agents.learners.state_belief import between
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.planning.backward_induction import Plan
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.numerics import log_normalise, one_hot
from pdo_fit.pomdp.arrays import Values, arguments, call
from pdo_fit.pomdp.compiled import Context
from pdo_fit.pomdp.parameters import Array

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent, Play
    from pdo_fit.agents.learners.scan import TrialPosterior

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


class Rule(NamedTuple):
    """The functions of a `RuleBased` agent, which `register_learner` describes."""

    start: Callable[..., Any]
    update: Callable[..., Any]
    logits: Callable[..., Any]
    signals: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False)
class RuleBased(Agent):
    """An agent that carries a state of its own from trial to trial, and chooses with `pi ∝ pi0 exp(logits)`."""

    rule: Rule

    def start(self, bound: "BoundAgent", graph: Graph, values: Values, batch: int) -> Any:
        return bound.caller(graph, values)("start", batch, {})

    def plan(self, state: Any, mdp: BeliefMDP, bound: "BoundAgent", graph: Graph, values: Values) -> Plan:
        caller = bound.caller(graph, values)
        state = caller("start", 1, {}) if state is None else state
        log_policy = []
        for t, (step, first) in enumerate(zip(mdp.steps, graph.offsets.tolist(), strict=False)):
            logits = [
                caller("logits", 1, {"state": lambda: state}, history=context.history, node=node, step=t)
                for node, context in enumerate(step.level.contexts, start=first)
            ]
            log_policy.append(log_normalise(step.log_prior + jnp.stack(logits))[0])
        return Plan(log_policy, jnp.zeros(1))

    def update(self, state: Any, trial: "TrialPosterior") -> Any:
        updated = self._after("update", state, trial)
        before, after = (jax.tree.map(lambda leaf: leaf.shape[:-1], each) for each in (state, updated))
        if after != before:
            raise InputError(f"The agent's update must return a state shaped like its start, {before}, not {after}.")
        return updated

    def regressors(self, state: Any, trial: "TrialPosterior", play: "Play") -> Regressors:
        """Its `signals`, or without those the entries of its state."""
        if self.rule.signals:
            signals = self._after("signals", state, trial)
            if not isinstance(signals, dict) or any(np.ndim(each) != 1 for each in signals.values()):
                raise InputError("The agent's signals must return a dict with one number for each name.")
            return {}, signals
        entries = {
            f"state{jax.tree_util.keystr(path)}{list(index) or ''}": leaf[index]
            for path, leaf in jax.tree.leaves_with_path(state)
            if leaf[..., 0].size <= MOST_ENTRIES
            for index in np.ndindex(leaf.shape[:-1])
        }
        return entries, {}

    def _after(self, role: str, state: Any, trial: "TrialPosterior") -> Any:
        """Call a function on a finished trial. A move whose outcome was not recorded is left out."""
        done = trial.moves.observations.sum(axis=1, keepdims=True)
        offer = {
            "state": lambda: state,
            "first_observation": lambda: trial.moves.first_observation,
            "actions": lambda: trial.moves.actions * done,
            "observations": lambda: trial.moves.observations,
            "utilities": trial.utilities,
            "nodes": lambda: one_hot(trial.record.nodes, len(trial.graph)) * done,
        }
        return trial.bound.caller(trial.graph, trial.values)(role, len(trial.record.missed), offer)


def traced_as_number(role: str) -> InputError:
    """What to raise where JAX cannot trace one of an agent's functions."""
    return InputError(
        f"The agent's {role} treats an array as a plain number. Use jax.numpy in place of numpy and math, and "
        "jax.numpy.where in place of `if`."
    )


class Caller:
    """Calls a rule's functions with the arguments that they name, at complete `values`."""

    def __init__(self, rule: Rule, bound: "BoundAgent", graph: Graph, values: Values) -> None:
        for role, offered in OFFERED.items():
            require_known(arguments(getattr(rule, role)), [*offered, *values], "argument", f"The agent's {role}")
        if len(graph) > MAX_HISTORIES:
            raise InputError(
                f"An agent that does not plan tells every history apart. The task has {len(graph):,} of them, and the "
                f"limit is {MAX_HISTORIES}. Make each trial shorter."
            )
        histories = tuple(context.history for level in graph.levels for context in level.contexts)
        self.rule, self.bound, self.graph, self.values = rule, bound, graph, values
        constants = {name: value for name, value in values.items() if not jnp.ndim(value)}
        by_trial = {name: lambda value=value: value for name, value in values.items() if name not in constants}
        self.fixed = {"task": bound.task, "histories": histories, **constants}
        self.offer = {**by_trial, "available": self._available, "model": self._model}

    def __call__(self, role: str, batch: int, offer: Offer, **fixed: Any) -> Any:
        function, offer, fixed = getattr(self.rule, role), {**self.offer, **offer}, self.fixed | fixed
        names = arguments(function)
        wanted = [*names, *self.values] if "values" in names else names
        arrays = {name: offer[name]() for name in wanted if name not in (*fixed, "values")}
        batch = max([batch, *(leaf.shape[-1] for leaf in jax.tree.leaves(arrays))])
        arrays = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*leaf.shape[:-1], batch)), arrays)

        def one(own: dict[str, Any]) -> Any:
            known = fixed | own
            result = call(function, known | {"values": {name: known[name] for name in self.values if name in known}})
            if role == "logits":
                return self._by_action(result)
            return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), result)

        try:
            return jax.vmap(one, -1, -1, axis_size=batch)(arrays)
        except jax.errors.JAXTypeError as error:
            raise traced_as_number(role) from error

    def _by_action(self, logits: Any) -> jax.Array:
        actions = self.bound.task.actions
        if isinstance(logits, Mapping) and logits.keys() <= set(actions):
            logits = [logits.get(action, 0.0) for action in actions]
        if isinstance(logits, Mapping) or (logits := jnp.asarray(logits, float)).shape != (len(actions),):
            raise InputError(f"The agent's logits must be a number for each of {listed(actions)}, or a dict of some.")
        return logits

    def _available(self) -> Array:
        masks = self.bound.available(self.graph, self.values)
        batch = max(mask.shape[-1] for mask in masks)
        shapes = [(*level.child.shape[:2], batch) for level in self.graph.levels]
        return jnp.concatenate(list(map(jnp.broadcast_to, masks, shapes)))

    def _model(self) -> dict[str, Array]:
        task, values = self.bound.task, self.values
        if set(arguments(task.utility)) & set(Context._fields):
            raise InputError(
                f"{self.bound.agent.name} needs one utility for every move, and that of {task.name} depends on the "
                "step or the history. Put what it depends on into the hidden state."
            )
        first = self.bound.mdp(self.graph, values).steps[0]
        more = {"utility": task.compiled.utility(Context(), values), "log_prior": first.log_prior[0]}
        return {**first.dynamics, **more, "between": between(task, values, first.dynamics["initial"])}
