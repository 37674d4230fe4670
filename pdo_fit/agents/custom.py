"""Agents of the user's own: planners, written for one decision, and learners, written for one trial."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from pdo_fit.agents.adapters import OFFERED, Rule, RuleBased, traced_as_number
from pdo_fit.agents.base import BETA, Planner
from pdo_fit.agents.registry import AGENTS, BUILT_IN
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.planning.backward_induction import Decision, Plan, induce, is_open
from pdo_fit.planning.belief_mdp import BeliefMDP, Step
from pdo_fit.planning.limits import is_infinite
from pdo_fit.pomdp.arrays import Values, arguments, call
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task

_OF_STEP: dict[str, Callable[[Step], Array]] = {
    "utility": lambda step: step.utility,
    "information": lambda step: step.information,
    "transition_entropy": lambda step: step.transition_entropy,
    "prior": lambda step: jnp.exp(step.log_prior),
    # Where nothing is on offer the result is not used, but a division by 0 there would still spoil the gradient.
    "available": lambda step: step.available | ~step.available.any(axis=1, keepdims=True),
}
_OF_DECISION = ("q", "policy")


def _scaled_utility(beta: Array, utility: Array) -> Array:
    return beta * utility


def register_agent(
    name: str,
    *,
    backup: Callable[..., Array],
    gain: Callable[..., Array] = _scaled_utility,
    parameters: Mapping[str, Parameter] | None = None,
    free: Sequence[str] = ("beta",),
) -> None:
    """Add an agent that plans by `q = gain + E[backup at the next decision]` and chooses with `pi ∝ pi0 exp q`.

    Each function names what it needs: `beta`, the agent's `parameters`, and the vectors over actions `utility`,
    `information`, `transition_entropy`, `prior` and `available`; and `step`, the moves made so far in the trial. Write
    them with `jax.numpy`. The agent has a `discount` and a `lookahead`, unless `parameters` has one of those names.

    Args:
        name: What `solve`, `Model` and `--agent` call it. Registering a name again replaces that agent.
        backup: Returns one number, the decision's value. It may also name the vectors `q` and `policy`.
        gain: Returns a number for each action. By default, `beta * utility`.
        parameters: Its parameters besides `beta`, the habits, `stickiness` and `lapse`.
        free: Which of `beta` and `parameters` a fit estimates unless told otherwise.

    Example:
        >>> pf.register_agent("gloomy", backup=lambda q: q.min())
        >>> pf.solve(pf.tasks.tmaze(), "gloomy")
        <Policy of gloomy in tmaze: ... decision nodes>
    """
    own = {"beta": BETA, **(parameters or {})}
    free = _checked(name, own, free, (*_OF_STEP, *_OF_DECISION), {"gain": gain, "backup": backup})
    for role, function, more in (("gain", gain, ()), ("backup", backup, _OF_DECISION)):
        require_known(arguments(function), [*own, *_OF_STEP, "step", *more], "argument", f"The agent's {role}")
    AGENTS[name] = Planner(name, own, partial(_solve, gain, backup, "step" not in own), free=free)


def register_learner(
    name: str,
    *,
    start: Callable[..., Any],
    update: Callable[..., Any],
    logits: Callable[..., Any],
    parameters: Mapping[str, Parameter],
    free: Sequence[str] | None = None,
    signals: Callable[..., Mapping[str, Array]] | None = None,
    needs: Callable[[Task], str | None] | None = None,
) -> None:
    """Add an agent that does not plan. It carries a state from trial to trial, and chooses with `pi ∝ pi0 exp logits`.

    Each function is for one participant, is written with `jax.numpy`, and names what it needs: parameters, conditions,
    and the arguments that docs/learning.md lists.

    Args:
        name: What `Model` and `--agent` call it. Registering a name again replaces that agent.
        start: Returns the first state: an array, or a dict or tuple of arrays.
        update: Returns the `state` after a trial, from its `actions`, `observations` and `utilities`.
        logits: Returns a number for each action, or a dict of those that are not 0, from `state` and `history`.
        parameters: Its parameters besides the habits, `stickiness` and `lapse`.
        free: Those that a fit estimates unless told otherwise. By default, all of `parameters`.
        signals: Takes what `update` takes, and returns named numbers for `Fit.regressors`.
        needs: Takes a task, and returns what the agent needs that the task lacks, such as "two actions", or None.

    Example:
        >>> pf.register_learner(
        ...     "delta",
        ...     start=lambda task: np.zeros(len(task.actions)),
        ...     update=lambda state, actions, utilities, rate: state + rate * actions[0] * (utilities[0] - state),
        ...     logits=lambda state: state,
        ...     parameters={"rate": pf.Parameter(0.3, "probability")},
        ... )
        >>> round(pf.solve(pf.tasks.tmaze(horizon=1), "delta").probabilities()["left"], 3)
        0.25
    """
    rule = Rule(start, update, logits, signals, needs)
    functions = {
        role: each for role, each in rule._asdict().items() if each is not None or role not in Rule._field_defaults
    }
    taken = [argument for offered in OFFERED.values() for argument in offered]
    free = _checked(name, parameters, list(parameters) if free is None else free, taken, functions)
    AGENTS[name] = RuleBased(name, dict(parameters), rule, free=free)


def _checked(
    name: str, own: Mapping[str, Parameter], free: Sequence[str], reserved: Sequence[str], functions: Mapping[str, Any]
) -> tuple[str, ...]:
    """Refuse a faulty declaration, and return the names of the free parameters."""
    if not isinstance(name, str) or not name.isidentifier() or name in BUILT_IN:
        raise InputError(
            f"An agent cannot be called {name!r}. Use letters and underscores, and none of {listed(BUILT_IN)}."
        )
    if wrong := [each for each, p in own.items() if not isinstance(p, Parameter) or isinstance(p.default, str)]:
        raise InputError(f"Declare {listed(wrong)} as pdo_fit.Parameter(default, support), with a number as default.")
    taken = (*reserved, "stickiness", "lapse", "participant")
    if clash := [each for each in own if each in taken or each.startswith("habit_")]:
        raise InputError(f"The name {listed(clash)} already has another meaning. Rename the agent's parameter.")
    free = (free,) if isinstance(free, str) else tuple(free)
    require_known(free, own, "parameter", "free")
    for role, function in functions.items():
        if not callable(function):
            raise InputError(f"The agent's {role} must be a function, not {function!r}.")
    return free


def _solve(
    gain: Callable[..., Array], backup: Callable[..., Array], offers_step: bool, mdp: BeliefMDP, values: Values
) -> Plan:
    if is_infinite(values["beta"]):
        raise InputError("The limit of a registered agent at beta=inf is not known. Give a large number, such as 1e6.")
    n_actions = mdp.steps[0].level.child.shape[1]

    def asked(function: Callable[..., Array], step: Step) -> dict[str, Array]:
        names = arguments(function)
        given = {name: get(step) for name, get in _OF_STEP.items() if name in names}
        if offers_step and "step" in names:
            given["step"] = step.level.step[:, None]
        return given

    def own_gain(step: Step) -> Array:
        return _at_each_node("gain", gain, values, (len(step.level), n_actions), asked(gain, step))

    def own_backup(decision: Decision) -> Array:
        # An action that cannot be taken gets the lowest q, so that it changes neither the maximum nor the minimum.
        allowed = is_open(decision.log_prior)
        lowest = jnp.where(allowed, decision.q, jnp.inf).min(axis=1, keepdims=True)
        solved = {"q": jnp.where(allowed, decision.q, lowest), "policy": jnp.exp(decision.log_policy)}
        return _at_each_node("backup", backup, values, decision.q.shape[:2], decision.given | solved)

    return induce(mdp, own_gain, own_backup, partial(asked, backup))


def _at_each_node(
    role: str, function: Callable[..., Array], values: Values, shape: tuple[int, int], vectors: Values
) -> Array:
    """The user's function over nodes (the first axis of the result) and the batch (the last)."""
    n_nodes, n_actions = shape
    numbers = {name: jnp.atleast_1d(values[name]) for name in arguments(function) if name not in vectors}
    batch = max((each.shape[-1] for each in (*vectors.values(), *numbers.values())), default=1)
    wanted = (n_actions,) if role == "gain" else ()

    def one(vectors: dict[str, Any], numbers: dict[str, Any]) -> Array:
        result = jnp.asarray(call(function, vectors | numbers), float)
        if result.shape != wanted:
            what = f"one number for each of the {n_actions} actions" if wanted else "one number"
            raise InputError(f"The agent's {role} must return {what}, but returned the shape {result.shape}.")
        return result

    everywhere = jax.vmap(jax.vmap(one, -1, -1, axis_size=batch), (0, None), axis_size=n_nodes)
    try:
        return everywhere(
            {name: jnp.broadcast_to(each, (*shape[: each.ndim - 1], batch)) for name, each in vectors.items()},
            {name: jnp.broadcast_to(each, batch) for name, each in numbers.items()},
        )
    except jax.errors.JAXTypeError as error:
        raise traced_as_number(role) from error
