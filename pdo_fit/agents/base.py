"""`Agent`: a theory of choice."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pdo_fit.planning.backward_induction import Plan
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Parameter

BETA = Parameter(1.0, "positive", spread=1.5)
CURIOSITY = Parameter(1.0, spread=1.5)


class Rule(NamedTuple):
    """An agent that carries a state of its own from trial to trial, in place of planning. See `register_learner`."""

    start: Callable[..., Any]
    update: Callable[..., Any]
    logits: Callable[..., Any]
    signals: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False)
class Agent:
    """A way to turn a planning problem into a policy. Habits, stickiness and lapse come with every agent.

    Args:
        name: What flags, model files and outputs call it.
        parameters: Its own parameters.
        plan: From the problem and the values of all parameters, the policy at every step. Or a `Rule`.
        free: The parameters that a fit frees unless the user says otherwise.
        free_if_identified: Those that it frees only where the design can tell them from the others.
        options: Whole-number settings and their defaults. They are set as parameters are fixed, but cannot be freed.
    """

    name: str
    parameters: Mapping[str, Parameter]
    plan: Callable[[BeliefMDP, Values], Plan] | Rule
    free: tuple[str, ...] = ("beta",)
    free_if_identified: tuple[str, ...] = ()
    options: Mapping[str, int] = field(default_factory=dict)
