"""An agent in a task: from named values to a policy on the belief graph."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from pdo_fit.agents.adapters import OFFERED, Caller
from pdo_fit.agents.base import Agent, Rule
from pdo_fit.agents.graph_cache import action_groups, graph_for
from pdo_fit.agents.habit_names import habit_names
from pdo_fit.agents.learners.state import LearnerState, believed, between, by_level
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.planning.backward_induction import Plan, with_lapse
from pdo_fit.planning.belief_graph import Graph, Level
from pdo_fit.planning.belief_mdp import BeliefMDP, ByNode, assemble, state_utility
from pdo_fit.planning.numerics import NEVER, is_zero, log_normalise, namespace, stack
from pdo_fit.pomdp.arrays import Values, arguments, evaluate, is_traced
from pdo_fit.pomdp.compiled import Context
from pdo_fit.pomdp.editions import edition_of
from pdo_fit.pomdp.parameters import Array, Parameter, Quantity
from pdo_fit.pomdp.task import Task
from pdo_fit.pomdp.test_values import generic

_HABIT = Parameter(0.0, spread=1.5)
_EXECUTION = {"stickiness": Parameter(0.0), "lapse": Parameter(0.0, "probability")}


class Play(NamedTuple):
    """A solved trial. `log_policy` is the plan's, with lapses."""

    mdp: BeliefMDP
    plan: Plan
    log_policy: list[Array]


@dataclass(frozen=True)
class BoundAgent:
    """Players of the same task and agent, in the same editions, share compiled code. Get one from `bind`."""

    task: Task
    agent: Agent
    # A model stored in format 1 keeps the likelihood that it was fitted with. There, actions that differ only in their
    # punctuation share one habit, the graph is that of a sample of the conditions, a node with nothing on offer is
    # planned as if everything were, and a learner's `values` holds only the conditions that some function names.
    format_1: bool = False
    editions: tuple[object, ...] = ()

    def current(self) -> "BoundAgent":
        """This player, or a new one if anything that the task's or the agent's functions read has changed."""
        return bind(self.task, self.agent, self.format_1)

    @cached_property
    def habits(self) -> dict[str, str]:
        """Each action's habit parameter. The first of each group has none: only differences matter."""
        if self.task.prior_policy:
            return {}
        actions = [action for group in action_groups(self.task) for action in group[1:]]
        return habit_names(actions, distinct=not self.format_1)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        learning = self.task.learning.parameters if self.task.learning else {}
        common = learning | dict.fromkeys(self.habits.values(), _HABIT) | _EXECUTION
        if clash := learning.keys() & self.agent.parameters.keys():
            raise InputError(
                f"{self.agent.name} has its own {listed(sorted(clash))}. Leave that part of the learning out."
            )
        if clash := self.task.compiled.quantities.keys() & (self.agent.parameters.keys() | common.keys()):
            raise InputError(f"The agent already has a parameter called {listed(sorted(clash))}. Rename the task's.")
        leading = {name: self.agent.parameters[name] for name in self.agent.free}
        return {**leading, **self.task.parameters, **common, **self.agent.parameters}

    @cached_property
    def settable(self) -> dict[str, Quantity]:
        """What a model may fix: the parameters, and the agent's options."""
        return {**self.parameters, **{name: Quantity(default, "count") for name, default in self.agent.options.items()}}

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        return {**self.settable, **self.task.conditions}

    @property
    def rule(self) -> Rule | None:
        return self.agent.plan if isinstance(self.agent.plan, Rule) else None

    @property
    def learns(self) -> bool:
        """Whether a trial's policy depends on more than the choices of the one before."""
        return bool(
            self.rule or self.task.compiled.carries_state or self.task.compiled.counts or self.task.compiled.drifts
        )

    def check(self, values: Values) -> None:
        """Refuse unknown names, and values outside their support."""
        require_known(values, self.quantities, "parameter or condition")
        for name, value in values.items():
            self.quantities[name].check(name, value)

    def complete(self, values: Values) -> dict[str, Array]:
        """`values`, with the setting or default of everything that it leaves out."""
        return {name: each.default for name, each in self.settable.items()} | self.task.compiled.complete(values)

    def graph(self, values: Values, as_fitted: bool = True) -> Graph:
        """The graph for a batch of trials. For new trials of a stored model, `as_fitted` is False."""
        values = self.complete(values)
        graph = graph_for(self.task.compiled.unmerged if self.rule else self.task, values, self.format_1 and as_fitted)
        if not (self.format_1 and as_fitted):
            self._require_first_move(graph, values)
        return graph

    def _require_first_move(self, graph: Graph, values: Values) -> None:
        """Refuse conditions under which a trial can start with nothing on offer."""
        task, needs = self.task, self.task.compiled.needs("available")
        if any(values[name] is None or is_traced(values[name]) for name in needs):
            return
        by_node = _by_node(task.available, lambda context: self._available(context, values))
        stuck: Array = ~np.asarray(by_node(graph.levels[0]).stacked()).any(axis=1)
        if stuck.any() and task.first_observation is not None:
            seen = np.flatnonzero(graph.root >= 0)
            stuck = stuck[graph.root[seen] % len(stuck)] & self._can_see_first(values)[seen]
        if stuck.any():
            trial = stuck.any(axis=0).argmax()
            given = listed(f"{name} is {np.take(values[name], trial, mode='wrap'):g}" for name in needs)
            where = f", where {given}" if given else ""
            raise InputError(
                f"The task offers no action at move 1{where}. Leave such trials out, or let `available` offer one."
            )

    def _can_see_first(self, values: Values) -> np.ndarray:
        """`[observation, batch]`: whether the world can start a trial with it."""
        task, names = self.task, ("initial", "first_observation")
        typical = generic(task.compiled.quantities, 1)
        known = {
            name: typical[name] if values[name] is None or is_traced(values[name]) else values[name] for name in typical
        }
        world = task.compiled.dynamics(known, True, names)
        states = world["initial"][:, None] > 0 if task.between is None else True
        return (states & (world["first_observation"] > 0)).any(axis=0)

    def play(
        self, graph: Graph, values: Values, previous: Array | None = None, memory: LearnerState | None = None
    ) -> Play:
        """Solve a batch of trials. `previous[step, batch]` is the action chosen in the trial before, or -1.

        Without a `memory`, a learner is at its first trial.
        """
        values = self.complete(values)
        mdp = self.mdp(graph, values, previous, memory)
        if isinstance(self.agent.plan, Rule):
            caller = self.caller(graph, values)
            plan = caller.plan(mdp, memory.state if memory else caller("start", 1, {}))
        else:
            plan = self.agent.plan(mdp, values)
        steps = zip(mdp.steps, plan.log_policy, strict=True)
        log_policy = [with_lapse(step, logs, values["lapse"]) for step, logs in steps]
        for later, step in enumerate(mdp.steps[:-1], start=1):
            if step.goes_on is not None:
                xp = namespace(step.goes_on, log_policy[later])
                log_policy[later] = xp.where(step.goes_on[:, None], log_policy[later], NEVER)
        return Play(mdp, plan, log_policy)

    def mdp(
        self, graph: Graph, values: Values, previous: Array | None = None, memory: LearnerState | None = None
    ) -> BeliefMDP:
        """The agent's planning problem, for complete `values`."""
        task = self.task
        dynamics = believed(task, values, memory.counts if memory else {})
        recent = None if previous is None else np.arange(len(task.actions))[:, None] == previous[:, None]
        if memory:
            dynamics |= {} if memory.belief is None else {"initial": memory.belief}
            recent = recent if memory.recent is None else memory.recent
        utility = _by_node(
            task.utility, lambda context: state_utility(dynamics, task.compiled.utility(context, values))
        )
        weights = _by_node(task.prior_policy, lambda context: self._log_weights(context, values))

        masks, log_priors = self.available(graph, values), []
        shared: dict[Hashable, Array] = {}
        for step, (level, mask) in enumerate(zip(graph.levels, masks, strict=True)):
            weight = weights(level)
            logits = weight.stacked()
            # Steps with the same habits and the same offer share one normalisation.
            key: Hashable = step
            if recent is not None and not is_zero(values["stickiness"]):
                logits = logits + values["stickiness"] * recent[step]
            elif isinstance(mask, np.ndarray) and len(weight.distinct) == 1:
                key = (id(weight.distinct[0]), mask.shape, mask.tobytes())
            if key not in shared:
                everything = isinstance(mask, np.ndarray) and mask.all()
                shared[key], _ = log_normalise(
                    logits if everything else namespace(mask, logits).where(mask, logits, NEVER)
                )
            log_priors.append(shared[key])
        utilities = [utility(level) for level in graph.levels]
        in_use = by_level(task, graph, values, dynamics)
        return assemble(graph, dynamics, in_use, utilities, masks, log_priors, ends_without_offer=not self.format_1)

    def caller(self, graph: Graph, values: Values) -> Caller:
        """For an agent with a rule, and complete `values`."""
        assert self.rule
        for role, offered in OFFERED.items():
            require_known(arguments(getattr(self.rule, role)), [*offered, *values], "argument", f"The agent's {role}")

        def available() -> Array:
            masks = self.available(graph, values)
            batch = max(mask.shape[-1] for mask in masks)
            shapes = [(*level.child.shape[:2], batch) for level in graph.levels]
            return jnp.concatenate(list(map(jnp.broadcast_to, masks, shapes)))

        return Caller(
            self.rule, self.task, graph, values, {"available": available, "model": lambda: self._model(graph, values)}
        )

    def _model(self, graph: Graph, values: Values) -> dict[str, Array]:
        task = self.task
        if set(arguments(task.utility)) & set(Context._fields):
            raise InputError(
                f"{self.agent.name} needs one utility for every move, and that of {task.name} depends on the step or "
                "the history. Put what it depends on into the hidden state."
            )
        first = self.mdp(graph, values).steps[0]
        more = {"utility": task.compiled.utility(Context(), values), "log_prior": first.log_prior[0]}
        return {**first.dynamics, **more, "between": between(task, values, first.dynamics["initial"])}

    def available(self, graph: Graph, values: Values) -> list[Array]:
        """For each level, `[node, action, batch]`: whether the action is on offer."""
        by_node = _by_node(self.task.available, lambda context: self._available(context, values))
        return [by_node(level).stacked() for level in graph.levels]

    def _available(self, context: Context, values: Values) -> Array:
        offers = self.task.compiled.offers(context, values)
        return _by_action([offers.get(action, False) for action in self.task.actions]) > 0

    def _log_weights(self, context: Context, values: Values) -> Array:
        actions = self.task.actions
        if not self.task.prior_policy:
            return _by_action([values[self.habits[action]] if action in self.habits else 0.0 for action in actions])
        weights = evaluate(self.task.prior_policy, values, context._asdict())
        if weights.shape[:-1] != (len(actions),):
            raise InputError(f"prior_policy must return one log-weight for each of {listed(actions)}, in that order.")
        return namespace(weights).maximum(weights, NEVER / 2)


def bind(task: Task, agent: Agent, format_1: bool = False) -> BoundAgent:
    if not isinstance(task, Task):
        raise InputError(f"Expected a Task, such as pdo_fit.tasks.tmaze(), but got {task!r}.")
    return _bound(task, agent, format_1, (task.compiled.edition(), edition_of(agent)))


@lru_cache(maxsize=64)
def _bound(task: Task, agent: Agent, format_1: bool, editions: tuple[object, ...]) -> BoundAgent:
    # Equal requests get the same object, which has its habits worked out already.
    return BoundAgent(task, agent, format_1, editions)


def _by_action(entries: list[Array]) -> Array:
    return stack([namespace(entry).atleast_1d(entry) for entry in entries])


def _by_node(rule: Any, compute: Callable[[Context], Array]) -> Callable[[Level], ByNode]:
    """Spread `compute` over a level's nodes, calling it once for each value of what `rule` asks of the context."""
    asked = [field for field in Context._fields if field in arguments(rule)]
    compute = cache(compute)

    def spread(level: Level) -> ByNode:
        seen: dict[Context, int] = {}
        views = (Context(**{field: getattr(context, field) for field in asked}) for context in level.contexts)
        which = np.array([seen.setdefault(view, len(seen)) for view in views])
        return ByNode([compute(view) for view in seen], which)

    return spread
