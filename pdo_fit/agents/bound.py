"""An agent in a task: from named values to a policy on the belief graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import jax
import numpy as np

from pdo_fit.agents.adapters import Caller, Rule, RuleBased
from pdo_fit.agents.base import Agent, Learner, Planner
from pdo_fit.agents.build_mdp import build_mdp, is_large
from pdo_fit.agents.graph_cache import action_groups, graph_for
from pdo_fit.agents.habits import habit_names
from pdo_fit.agents.learners.state import LearnerState, task_learners
from pdo_fit.agents.utilities import available_on
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.planning.backward_induction import Plan, with_lapse
from pdo_fit.planning.belief_graph import Graph
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.numerics import NEVER, namespace
from pdo_fit.pomdp.arrays import Values, is_traced
from pdo_fit.pomdp.editions import edition_of
from pdo_fit.pomdp.parameters import Array, Parameter, Quantity
from pdo_fit.pomdp.task import Task
from pdo_fit.pomdp.test_values import generic

_HABIT = Parameter(0.0, spread=1.5)
_EXECUTION = {"stickiness": Parameter(0.0), "lapse": Parameter(0.0, "probability")}
FORESIGHT = frozenset({"discount", "lookahead"})
_DISCOUNT = Parameter(1.0, "probability", typical=0.8)


class Play(NamedTuple):
    """A solved trial. `log_policy` is the plan's, with lapses."""

    mdp: BeliefMDP
    plan: Plan
    log_policy: list[Array]


@dataclass(frozen=True)
class BoundAgent:
    """An agent in a task. Equal ones, in the same editions, share compiled code. Get one from `bind`."""

    task: Task
    agent: Agent
    # A model stored in format 1 keeps the likelihood that it was fitted with. There, actions that differ only in their
    # punctuation share one habit, the graph is that of a sample of the conditions, a node with nothing on offer is
    # planned as if everything were, and a learner's `values` holds only the conditions that some function names.
    format_1: bool = False
    editions: tuple[object, ...] = ()
    taken: frozenset[str] = frozenset()  # of `FORESIGHT`, those that the model's formulas use as names of columns

    def current(self) -> "BoundAgent":
        """This one, or a new one if anything that the task's or the agent's functions read has changed."""
        return bind(self.task, self.agent, self.format_1, self.taken)

    @cached_property
    def habits(self) -> dict[str, str]:
        """Each action's habit parameter. The first of each group has none: only differences matter."""
        if self.task.prior_policy:
            return {}
        actions = [action for group in action_groups(self.task) for action in group[1:]]
        return habit_names(actions, distinct=not self.format_1)

    @cached_property
    def foresight(self) -> frozenset[str]:
        """Which of `discount` and `lookahead` limit its planning. A task or agent with the name keeps its own."""
        if not isinstance(self.agent, Planner) or not self.agent.looks_ahead:
            return frozenset()
        return FORESIGHT - {*self.task.compiled.quantities, *self.agent.parameters, *self.agent.options, *self.taken}

    @cached_property
    def options(self) -> dict[str, int]:
        """Its whole-number settings, and their defaults."""
        return ({"lookahead": int(self.task.horizon)} if "lookahead" in self.foresight else {}) | {**self.agent.options}

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        learning: dict[str, Parameter] = {}
        for learner in task_learners(self.task):
            learning |= learner.parameters(self.task)
        common = learning | dict.fromkeys(self.habits.values(), _HABIT) | _EXECUTION
        if clash := learning.keys() & self.agent.parameters.keys():
            raise InputError(
                f"{self.agent.name} has its own {listed(sorted(clash))}. Leave that part of the learning out."
            )
        if clash := self.task.compiled.quantities.keys() & (self.agent.parameters.keys() | common.keys()):
            raise InputError(f"The agent already has a parameter called {listed(sorted(clash))}. Rename the task's.")
        leading = {name: self.agent.parameters[name] for name in self.agent.free}
        discount = {"discount": _DISCOUNT} if "discount" in self.foresight else {}
        return {**leading, **self.task.parameters, **common, **self.agent.parameters, **discount}

    @cached_property
    def settable(self) -> dict[str, Quantity]:
        """What a model may fix: the parameters, and the agent's options."""
        return {**self.parameters, **{name: Quantity(default, "count") for name, default in self.options.items()}}

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        return {**self.settable, **self.task.conditions}

    @property
    def rule(self) -> Rule | None:
        """The functions of an agent that does not plan."""
        return self.agent.rule if isinstance(self.agent, RuleBased) else None

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Its `rule` if it has one, or those of a mixture's components."""
        return (self.rule,) if self.rule else ()

    @cached_property
    def uneven(self) -> frozenset[str]:
        """The parameters whose default is not the same in all of a mixture's components."""
        return frozenset()

    def is_sticky(self, varying: Sequence[str], fixed: Mapping[str, float]) -> bool:
        """Whether its policy depends on the choices of the trial before, if these parameters vary or are fixed."""
        return "stickiness" in varying or bool(fixed.get("stickiness"))

    @property
    def learners(self) -> list[Learner]:
        """All that carry a state from trial to trial."""
        return [*task_learners(self.task), self.agent]

    @property
    def learns(self) -> bool:
        """Whether a trial's policy depends on more than the choices of the one before."""
        return not isinstance(self.agent, Planner) or bool(task_learners(self.task))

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
        unmerged = self.rule and (self.format_1 or self.rule.tells_histories_apart)
        graph = graph_for(self.task.compiled.unmerged if unmerged else self.task, values, self.format_1 and as_fitted)
        if not (self.format_1 and as_fitted):
            self._require_first_move(graph, values)
        return graph

    def _require_first_move(self, graph: Graph, values: Values) -> None:
        """Refuse conditions under which a trial can start with nothing on offer."""
        task, needs = self.task, self.task.compiled.needs("available")
        if any(values[name] is None or is_traced(values[name]) for name in needs):
            return
        stuck: Array = ~np.asarray(available_on(task, graph.levels[:1], values)[0]).any(axis=1)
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
        return self.play_in(mdp, graph, values, memory)

    def play_in(self, mdp: BeliefMDP, graph: Graph, values: Values, memory: LearnerState | None = None) -> Play:
        """Solve an MDP that `mdp` has made."""
        plan = self.agent.plan(memory[Agent.key] if memory else None, mdp, self, graph, values)
        log_policy = []
        for step, planned, has_offer in zip(mdp.steps, plan.log_policy, mdp.has_offer, strict=True):
            logs = with_lapse(step, planned, values["lapse"])
            log_policy.append(
                logs if has_offer is None else namespace(has_offer, logs).where(has_offer[:, None], logs, NEVER)
            )
        return Play(mdp, plan, log_policy)

    def mdp(
        self, graph: Graph, values: Values, previous: Array | None = None, memory: LearnerState | None = None
    ) -> BeliefMDP:
        """The agent's planning problem, for complete `values`. It is rolled if it is large, and in JAX."""
        rolled = is_large(self, graph) and namespace(*jax.tree.leaves((dict(values), previous, memory))) is not np
        return build_mdp(self, graph, values, previous, memory or {}, rolled)

    def caller(self, graph: Graph, values: Values) -> Caller:
        """For an agent with a rule, and complete `values`."""
        assert self.rule
        return Caller(self.rule, self, graph, values)

    def available(self, graph: Graph, values: Values) -> list[Array]:
        """For each level, `[node, action, batch]`: whether the action is on offer."""
        return available_on(self.task, graph.levels, values)


def bind(task: Task, agent: Agent, format_1: bool = False, taken: frozenset[str] = frozenset()) -> BoundAgent:
    if not isinstance(task, Task):
        raise InputError(f"Expected a Task, such as pdo_fit.tasks.tmaze(), but got {task!r}.")
    task = agent.settled(task)
    return _bound(task, agent, format_1, (task.compiled.edition(), edition_of(agent)), taken)


@lru_cache(maxsize=64)
def _bound(task: Task, agent: Agent, format_1: bool, editions: tuple[object, ...], taken: frozenset[str]) -> BoundAgent:
    # Equal requests get the same object, which has its habits worked out already.
    return BoundAgent(task, agent, format_1, editions, taken)
