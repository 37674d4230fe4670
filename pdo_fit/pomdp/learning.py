"""What an agent carries from one trial to the next, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdo_fit.errors import InputError, require_known
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.test_values import varied

HAZARD = Parameter(0.1, "probability", spread=1.5)


@dataclass(frozen=True, eq=False)
class Learning:
    """The arguments of `Task.with_learning`. Each of `counts` has its array's shape.

    `by_design` says that the task itself is one of learning. Its odds often drift, so `forgetting` is then estimated.
    """

    state: bool
    counts: Mapping[str, np.ndarray]
    habit: bool
    across_sessions: bool
    by_design: bool

    @property
    def free_if_identified(self) -> list[str]:
        """The starting counts stay fixed, as only their ratio to the increment matters."""
        on = {"hazard": self.state, "count_increment": self.counts, "habit_rate": self.habit, "stickiness": self.habit}
        on["forgetting"] = self.by_design and self.counts
        return [name for name, is_on in on.items() if is_on]

    @property
    def as_json(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "counts": {name: start.tolist() for name, start in self.counts.items()},
            "habit": self.habit,
            "across_sessions": self.across_sessions,
        }


def learning_for(task: Any, state: Any, counts: Any, habit: Any, across_sessions: Any) -> Learning:
    for name, value in (("state", state), ("habit", habit), ("across_sessions", across_sessions)):
        if not isinstance(value, bool):
            raise InputError(f"In the learning, {name} must be true or false, not {value!r}.")
    if state and task.compiled.source("between", world=False) is not None:
        raise InputError(f"In {task.name} the agent already carries the hidden state over. Leave `state` out.")
    if not isinstance(counts, Mapping | None):
        raise InputError('In the learning, counts must name arrays, as in {"observation": ["risky"]}.')
    has_payoffs = task.payoff is not None
    learnable = ["initial", "transition", "observation", *(["payoff"] if has_payoffs else [])]
    require_known(counts or {}, learnable, "array to learn")
    starts = {name: _starting_counts(task, name, given) for name, given in sorted((counts or {}).items())}
    return Learning(state, starts, habit, across_sessions, has_payoffs or bool(task.planners_learn))


def _starting_counts(task: Any, name: str, given: Any) -> np.ndarray:
    possible: Array = np.ones((len(task.actions), task.compiled.n_states))
    if name != "payoff":
        possible = varied(task, [name], world=True)[name].any(axis=-1)
    given = [given] if isinstance(given, str) else given
    by_action = name != "initial" and isinstance(given, list | tuple) and all(isinstance(a, str) for a in given)
    if given is True or by_action:
        # The agent knows which observations an action can bring, but not from which states.
        start = np.ones(possible.shape) * (possible.any(axis=1, keepdims=True) if name == "observation" else 1)
        if by_action:
            require_known(given, task.actions, "action", f"The counts of {name}")
            start *= np.expand_dims(np.isin(task.actions, given), tuple(range(1, start.ndim)))
    else:
        try:
            start = np.array(given, float)
        except (ValueError, TypeError):
            start = np.zeros(0)
    if start.shape != possible.shape or not (np.isfinite(start) & (start >= 0)).all() or not start.any():
        forms = "true," if name == "initial" else "true, a list of actions,"
        raise InputError(
            f"The counts of {name} must be {forms} or starting counts of "
            f"the shape {possible.shape} that are not negative and not all 0."
        )
    return start
