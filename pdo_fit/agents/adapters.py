"""Agents that follow a rule in place of planning: call their functions, written for one trial, over a batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from pdo_fit.agents.base import MOST_ENTRIES, Agent, Regressors
from pdo_fit.agents.learners.state_belief import between
from pdo_fit.agents.utilities import available_on
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.planning.backward_induction import Plan
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.numerics import log_normalise, namespace, one_hot
from pdo_fit.pomdp.arrays import Values, arguments, call
from pdo_fit.pomdp.compiled import Context
from pdo_fit.pomdp.parameters import Array
from pdo_fit.pomdp.task import Task

if TYPE_CHECKING:
    from pdo_fit.agents.bound import BoundAgent, Play
    from pdo_fit.agents.learners.scan import TrialPosterior

# `logits` is traced once for each decision that it tells apart, up to a few. Past that, once for all, if it allows.
_FEW_CALLS, MAX_CALLS = 16, 2_000
# What each function may name, besides the parameters and conditions.
_ALWAYS = ("task", "histories", "available", "model", "values")
_OF_TRIAL = ("state", "first_observation", "actions", "observations", "utilities", "nodes")
OFFERED = {
    "start": _ALWAYS,
    "logits": (*_ALWAYS, "state", "history", "node", "step"),
    "update": (*_ALWAYS, *_OF_TRIAL),
    "signals": (*_ALWAYS, *_OF_TRIAL),
}

# `logits` may name these too, unless a parameter or a condition has the name.
_OF_NODE = ("memory", "belief")
_BY_HISTORY = frozenset({"history", "histories", "node", "nodes", "available"})

Offer = Mapping[str, Callable[[], Any]]  # arrays with a last axis over the batch, made only if they are named


class Rule(NamedTuple):
    """The functions of a `RuleBased` agent, which `register_learner` describes."""

    start: Callable[..., Any]
    update: Callable[..., Any]
    logits: Callable[..., Any]
    signals: Callable[..., Any] | None = None
    needs: Callable[[Task], str | None] | None = None

    @property
    def tells_histories_apart(self) -> bool:
        """Whether it needs a decision node for every history."""
        return any(_BY_HISTORY.intersection(arguments(function)) for function in self)


@dataclass(frozen=True, eq=False)
class RuleBased(Agent):
    """An agent that carries a state of its own from trial to trial, and chooses with `pi ∝ pi0 exp(logits)`."""

    rule: Rule

    def settled(self, task: Task) -> Task:
        if self.rule.needs and (lacking := self.rule.needs(task)):
            raise InputError(
                f"The agent {self.name} cannot play {task.name}: it needs {lacking}. Choose another agent."
            )
        return task

    def start(self, bound: "BoundAgent", graph: Graph, values: Values, batch: int) -> Any:
        return bound.caller(graph, values)("start", batch, {})

    def plan(self, state: Any, mdp: BeliefMDP, bound: "BoundAgent", graph: Graph, values: Values) -> Plan:
        caller = bound.caller(graph, values)
        state = caller("start", 1, {}) if state is None else state
        table, which = caller.logits(state, mdp)
        log_policy = []
        for step, first in zip(mdp.steps, mdp.offsets.tolist(), strict=True):
            own = which[first : first + len(step.level)]
            logits = table[own[0] : own[-1] + 1] if (np.diff(own) == 1).all() else table[own]
            log_policy.append(log_normalise(step.log_prior + logits)[0])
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


def one_move(task: Task) -> str | None:
    """The `needs` of a rule that learns from a trial's first move alone."""
    return None if task.horizon == 1 else "trials of one move"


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
            known = [*offered, *values, *(_OF_NODE if role == "logits" else ())]
            require_known(arguments(getattr(rule, role)), known, "argument", f"The agent's {role}")
        histories = tuple(context.history for context in graph.as_one_level.contexts)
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

    def logits(self, state: Any, mdp: BeliefMDP) -> tuple[Float[Array, "distinct action batch"], np.ndarray]:
        """The logits at each decision that the rule tells apart, and which of those each node is."""
        nodes, named = self.graph.as_one_level, set(arguments(self.rule.logits)) - set(self.values)
        labels = {
            "history": [context.history for context in nodes.contexts],
            "memory": [context.memory for context in nodes.contexts],
            "step": nodes.step.tolist(),
            "node": range(len(nodes)),
        }
        numbers: dict[str, Array] = {name: np.array(labels[name]) for name in ("step", "node") if name in named}
        if "belief" in named:
            beliefs = [step.belief for step in mdp.steps]
            batch = max(each.shape[-1] for each in beliefs)
            xp = namespace(*beliefs)
            numbers["belief"] = xp.concatenate([xp.broadcast_to(each, (*each.shape[:2], batch)) for each in beliefs])
        apart = [name for name in labels if name in named or (name == "node" and "belief" in named)]

        def grouped(among: Iterable[int], names: Sequence[str]) -> list[list[int]]:
            groups = defaultdict(list)
            for node in among:
                groups[tuple(labels[name][node] for name in names)].append(node)
            return list(groups.values())

        alike = grouped(range(len(nodes)), apart)

        def at(first: int, plain: Sequence[str], own: Mapping[str, Array]) -> Array:
            fixed = {name: labels[name][first] for name in plain if name in named}
            fixed |= {name: each for name, each in own.items() if name != "belief"}
            offer = {"state": lambda: state, **({"belief": lambda: own["belief"]} if "belief" in own else {})}
            return self("logits", 1, offer, **fixed)

        def table_with(plain: Sequence[str]) -> tuple[Array, np.ndarray]:
            """One trace for each value of the `plain` arguments. The others come as arrays."""
            calls, parts = grouped((group[0] for group in alike), plain), []
            if len(calls) > MAX_CALLS:
                raise InputError(
                    f"The agent's logits would be compiled for each of {len(calls):,} decisions, and the limit is "
                    f"{MAX_CALLS:,}. Let it name `belief`, `step` or `node` in place of `history`, and use those as "
                    "arrays: with jax.numpy.where, and not in an `if`."
                )
            arrays = {name: each for name, each in numbers.items() if name not in plain}
            for firsts in calls:
                if len(firsts) == 1:
                    parts.append(at(firsts[0], plain, {name: each[firsts[0]] for name, each in arrays.items()})[None])
                else:
                    own = {name: each[np.array(firsts)] for name, each in arrays.items()}
                    parts.append(jax.vmap(partial(at, firsts[0], plain))(own))
            row = {first: place for place, first in enumerate(chain(*calls))}
            which = np.zeros(len(nodes), int)
            for group in alike:
                which[group] = row[group[0]]
            return jnp.concatenate(parts), which

        if len(alike) > _FEW_CALLS and "history" not in named:
            for plain in (["memory"], ["memory", "step"]):
                # A rule that needs `step` or `node` as a plain number fails here, and gets them as such below.
                with suppress(TypeError, ValueError, LookupError):
                    return table_with([name for name in plain if name in apart])
        return table_with(apart)

    def _by_action(self, logits: Any) -> jax.Array:
        actions = self.bound.task.actions
        if isinstance(logits, Mapping) and logits.keys() <= set(actions):
            logits = [logits.get(action, 0.0) for action in actions]
        if isinstance(logits, Mapping) or (logits := jnp.asarray(logits, float)).shape != (len(actions),):
            raise InputError(f"The agent's logits must be a number for each of {listed(actions)}, or a dict of some.")
        return logits

    def _available(self) -> Array:
        (mask,) = available_on(self.bound.task, [self.graph.as_one_level], self.values)
        return jnp.broadcast_to(mask, (*self.graph.child.shape[:2], mask.shape[-1]))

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
