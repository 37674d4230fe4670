"""`Task`: a finite POMDP whose arrays are functions of named parameters and conditions."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from pdo_fit.errors import InputError, require_known
from pdo_fit.tasks import arrays, checks, pymdp
from pdo_fit.tasks.arrays import Values, arguments, call
from pdo_fit.tasks.editions import edition_of
from pdo_fit.tasks.learning import Learning, learning_for
from pdo_fit.tasks.quantities import Array, Condition, Parameter, Quantity

History = tuple[tuple[str | None, str], ...]
DYNAMICS = ("initial", "first_observation", "transition", "observation")


class Context(NamedTuple):
    """All that the task's rules can know of a history. `history` stays empty unless a rule asks for it."""

    step: int = 0
    memory: Hashable = None
    history: History = ()


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Task:
    """One trial of an experiment.

    Each array is a constant, or a function whose arguments are named after the `parameters` and `conditions` that it
    needs. A function gets one number for each, and returns nested lists or a `jax.numpy` array.

    `utility`, `available`, `ends` and `prior_policy` may also name `step` (the moves made so far), `history` (the
    (action, observation) pairs so far) and `memory` (what `remember` keeps). Naming `history` stops histories from
    merging, so long trials should use `memory`.

    Args:
        actions: The actions' names.
        observations: The observations' names.
        horizon: The most moves in a trial.
        initial: `[s]`, the probability of each hidden state.
        transition: `[a, s, s']`.
        observation: `[a, s', o]`.
        utility: `[a, s', o]`, or `[a, s, s', o]`. An axis of length 1 stands for "whichever".
        first_observation: `[s, o]`, if something is seen before the first move. Its action in a history is `None`.
        between: `[s, s']`, if the state persists: from the end of one trial to the start of the next.
        states: The hidden states' names, for outputs.
        parameters: The participant's traits, by name.
        conditions: The trial's settings, by name.
        believed: The agent's own `initial`, `first_observation`, `transition`, `observation` or `between`, where they
            differ.
        available: Returns the names on offer, or a dict from each name to whether the conditions offer it. The trial
            ends where nothing is on offer.
        ends: Whether the trial stops after a move. It may name that move's `action` and `observation`.
        remember: `(memory, action, observation) -> memory`, starting from `None`. Memories must be hashable.
        prior_policy: Returns a log-weight for each action, in place of the habits.
        aliases: Other spellings of labels, such as `{"center": "centre"}`.
        columns: What files of this task usually call our columns, such as `{"action_1": ["choice", "response"]}`.
        name: What outputs call the task.
        settings: Conditions held constant. See `with_settings`.
        learning: What carries over between trials. See `with_learning`.
    """

    actions: Sequence[str]
    observations: Sequence[str]
    horizon: int
    initial: Any
    transition: Any
    observation: Any
    utility: Any
    first_observation: Any = None
    between: Any = None
    states: Sequence[str] = ()
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    believed: Mapping[str, Any] = field(default_factory=dict)
    available: Callable[..., Any] | None = None
    ends: Callable[..., bool] | None = None
    remember: Callable[[Any, Any, str], Hashable] | None = None
    prior_policy: Callable[..., Any] | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    columns: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    name: str = "custom"
    settings: Mapping[str, float] = field(default_factory=dict)
    learning: Learning | None = None
    # A built-in task's options, from which a stored fit can make it again. An altered copy does not inherit them.
    _options: Mapping[str, Any] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for labels in ("actions", "observations"):
            object.__setattr__(self, labels, tuple(str(label) for label in getattr(self, labels)))
        require_known(self.believed, [*DYNAMICS, "between"], "believed array")
        checks.declarations(self)
        checks.shapes(self)
        for world in (True, False):
            checks.distributions(self._dynamics(self._complete({}), world, (*DYNAMICS, "between")))

    def __repr__(self) -> str:
        return f"<Task {self.name}: {', '.join(self.actions)}; up to {self.horizon} moves>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A built-in task is pickled as the call that makes it, since plain pickle cannot store its functions."""
        if self._options is None:
            return super().__reduce_ex__(protocol)
        learning = self.learning.as_json if self.learning else None
        return _made_again, (self.name, dict(self._options), dict(self.settings), learning)

    @classmethod
    def from_arrays(
        cls, initial: Array, transition: Array, observation: Array, utility: Array, horizon: int, **more: Any
    ) -> "Task":
        """A task from constant arrays. Labels are `a0`, `a1`, … and `o0`, `o1`, … unless `more` names them."""
        if np.ndim(observation) != 3:
            raise InputError(
                f"observation must have the axes [action, state, observation], not {np.shape(observation)}."
            )
        n_actions, _, n_observations = np.shape(observation)
        labels = {
            "actions": [f"a{i}" for i in range(n_actions)],
            "observations": [f"o{i}" for i in range(n_observations)],
        }
        given = {"initial": initial, "transition": transition, "observation": observation, "utility": utility}
        fields: dict[str, Any] = {name: np.array(array, float) for name, array in given.items()} | labels | more
        return cls(horizon=horizon, **fields)

    @classmethod
    def from_pymdp(
        cls,
        A: Any,
        B: Any,
        C: Any,
        D: Any,
        horizon: int,
        *,
        A_dependencies: pymdp.Dependencies = None,
        B_dependencies: pymdp.Dependencies = None,
        observe_first: bool = False,
        C_time_axis: int | None = None,
        **more: Any,
    ) -> "Task":
        """A task from pymdp's lists of arrays, without their batch axis.

        Labels join the indices of the controlled factors, or of the modalities: `a2`, `o1_0_2`.

        Args:
            A: For each modality, `[outcome, *states]`.
            B: For each factor, `[next state, *states, control]`.
            C: For each modality, the utility of each outcome, or a table of them over the moves. None is all 0.
            D: For each factor, its first state's probabilities. None is uniform.
            horizon: The moves in a trial.
            A_dependencies: For each modality, the factors of its state axes. Needed only if the shapes leave doubt.
            B_dependencies: The same for each factor. By default it depends on itself alone.
            observe_first: Whether the agent sees an outcome of its first state, before it moves.
            C_time_axis: Which axis of a table in C counts the moves: 0 as in pymdp 1.0, or 1 as in earlier versions.
                Needed only if the table is square.
            **more: Other arguments of `Task`, such as `actions` for labels of your own.
        """
        flat = pymdp.flatten(A, B, C, D, horizon, A_dependencies, B_dependencies, observe_first, C_time_axis)
        return cls(horizon=horizon, **flat | more)

    def with_settings(self, **conditions: float) -> "Task":
        """The same task with some conditions held constant, so that they need no column."""
        require_known(conditions, self.conditions, "condition")
        for name, value in conditions.items():
            self.conditions[name].check(name, value)
        settings = {**self.settings, **{name: float(value) for name, value in conditions.items()}}
        return self if settings == self.settings else _with_settings(self, tuple(settings.items()))

    def with_prior_policy(self, prior_policy: Callable[..., Any], **parameters: Parameter) -> "Task":
        """The same task with a prior policy of your own in place of the habits, and any parameters that it names."""
        return replace(self, prior_policy=prior_policy, parameters={**self.parameters, **parameters})

    def with_learning(
        self,
        *,
        state: bool = False,
        counts: Mapping[str, Any] | None = None,
        habit: bool = False,
        across_sessions: bool = True,
    ) -> "Task":
        """The same task, for an agent that learns from trial to trial. The world does not change.

        Args:
            state: The agent expects the hidden state to persist, or with probability `hazard` to be redrawn.
            counts: For `initial`, `transition` or `observation`, the rows that are learned by Dirichlet counts: True
                for all, a list of actions, or starting counts in the array's shape, with 0 throughout a known row.
                This adds `prior_count`, which scales the starting counts, `count_increment` and `forgetting`.
            habit: `stickiness` draws the habit towards a running mean of past choices, which moves at `habit_rate`.
            across_sessions: If False, each session starts afresh, as each participant does.
        """
        return _with_learning(self, json.dumps(learning_for(self, state, counts, habit, across_sessions).as_json))

    # The rest serves the other rooms of the package. Arrays have one more axis, last, over a batch of trials.

    def _built_in(self, options: Mapping[str, Any] | None) -> "Task":
        object.__setattr__(self, "_options", options)
        return self

    def _edition(self) -> object:
        """What to look graphs and compiled code up by: it changes when anything that the task's functions read does."""
        edition = edition_of(self)
        if self.__dict__.get("_checked") is not edition:
            for cached in ("_quantities", "_n_states"):
                self.__dict__.pop(cached, None)
            self.__post_init__()
            self.__dict__["_checked"] = edition
        return edition

    @cached_property
    def _quantities(self) -> dict[str, Quantity]:
        return {**self.conditions, **self.parameters}

    @cached_property
    def _n_states(self) -> int:
        return len(arrays.evaluate(self.initial, self._complete({})))

    @property
    def _states(self) -> list[str]:
        return [str(name) for name in self.states] or [f"s{i}" for i in range(self._n_states)]

    @property
    def _counts(self) -> Mapping[str, np.ndarray]:
        return self.learning.counts if self.learning else {}

    @property
    def _carries_state(self) -> bool:
        return self._source("between", world=False) is not None or bool(self.learning and self.learning.state)

    @property
    def _drifts(self) -> bool:
        return bool(self.learning and self.learning.habit)

    def _complete(self, values: Values) -> dict[str, Array]:
        """`values`, with the setting or default of every quantity that it leaves out."""
        known = {**self.settings, **values}
        full = {name: known.get(name, quantity.default) for name, quantity in self._quantities.items()}
        return {**known, **{name: full[value] if isinstance(value, str) else value for name, value in full.items()}}

    def _source(self, name: str, world: bool) -> Any:
        return getattr(self, name) if world else self.believed.get(name, getattr(self, name))

    def _needs(self, *names: str, world: bool = False) -> tuple[str, ...]:
        """The quantities that the named arrays or rules take."""
        taken = {argument for name in names for argument in arguments(self._source(name, world))}
        return tuple(name for name in self._quantities if name in taken)

    def _depends_on(self, *names: str) -> set[str]:
        """The quantities that the agent's named arrays or rules take, and any that their defaults follow."""
        needs = self._needs(*names)
        return {*needs, *(default for name in needs if isinstance(default := self._quantities[name].default, str))}

    def _dynamics(self, values: Values, world: bool = False, names: Sequence[str] = DYNAMICS) -> dict[str, Array]:
        """The world's probability arrays, or the agent's."""
        sources = {name: self._source(name, world) for name in names}
        return {name: arrays.evaluate(source, values) for name, source in sources.items() if source is not None}

    def _utility(self, context: Context, values: Values) -> Array:
        """`[a, s, s', o, batch]`, where any axis may have length 1."""
        utility = arrays.evaluate(self.utility, values, context._asdict())
        utility = utility[:, None] if utility.ndim == 4 else utility
        checks.utility(self, utility)
        return utility

    def _offers(self, context: Context, values: Values) -> dict[str, Array]:
        """The actions that some trial offers in this context, and whether each trial of the batch does."""
        if self.available is None:
            return dict.fromkeys(self.actions, True)
        try:
            offers = call(self.available, {**values, **context._asdict()})
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The task's `available` failed: {error}\nIt gets each condition for many trials at once, so return a "
                "dict such as {'stay': True, 'ask': can_ask == 1} in place of using `if` on a condition."
            ) from error
        require_known(offers, self.actions, "action", "available")
        if not offers and not context.step:
            raise InputError("The task offers no action at move 1. Let `available` offer at least one there.")
        return dict(offers) if isinstance(offers, Mapping) else dict.fromkeys(offers, True)

    def _advance(self, context: Context, action: str | None, observation: str) -> Context | None:
        """The context after a move (or, with no action, after the first observation), or None if the trial is over."""
        after = Context(
            context.step + (action is not None),
            self.remember(context.memory, action, observation) if self.remember else None,
            (*context.history, (action, observation)) if self._keeps_history else (),
        )
        if action is None:
            return after
        move = {"action": action, "observation": observation, **after._asdict()}
        return None if after.step == self.horizon or (self.ends and call(self.ends, move)) else after

    @cached_property
    def _without_learning(self) -> "Task":
        return self

    @cached_property
    def _unmerged(self) -> "Task":
        """The same task, with a decision node for every history."""
        task = replace(self)
        task.__dict__["_keeps_history"] = True
        return task

    @cached_property
    def _keeps_history(self) -> bool:
        return any(
            "history" in arguments(rule) for rule in (self.utility, self.available, self.ends, self.prior_policy)
        )


@cache
def _with_settings(task: Task, settings: tuple[tuple[str, float], ...]) -> Task:
    # Compiled code is looked up by the task's identity, so equal requests get the same object.
    settled = replace(task, settings=dict(settings))._built_in(task._options)
    if task._without_learning is not task:
        settled.__dict__["_without_learning"] = task._without_learning.with_settings(**dict(settings))
    return settled


@cache
def _with_learning(task: Task, described: str) -> Task:
    learner = replace(task, learning=learning_for(task, **json.loads(described)))._built_in(task._options)
    learner.__dict__["_without_learning"] = task._without_learning
    return learner


def _made_again(
    name: str, options: dict[str, Any], settings: dict[str, float], learning: dict[str, Any] | None
) -> Task:
    from pdo_fit.tasks.loading import built_in  # the built-in tasks import this module

    task = built_in(name)(**options).with_settings(**settings)
    return task.with_learning(**learning) if learning else task
