"""An agent that learns how likely a pump is to burst a balloon, and aims at a number of pumps before it begins.

It is the Bayesian sequential risk-taking model of Wallsten, Pleskac and Lejuez (2005, Psychol. Rev. 112:862), with the
four parameters of hBayesDM's `bart_par4`.
"""

from typing import NamedTuple

import jax.numpy as jnp

from pdo_fit.agents.adapters import Rule, RuleBased
from pdo_fit.pomdp.parameters import Array, Parameter
from pdo_fit.pomdp.task import Task


class _Counts(NamedTuple):
    pumps: Array
    bursts: Array


def _needs(task: Task) -> str | None:
    is_balloon = "pump" in task.actions and "burst" in task.observations
    return None if is_balloon else "an action called pump, and an observation called burst"


def _start() -> _Counts:
    return _Counts(0.0, 0.0)


def _signals(state: _Counts, prior_risk: Array, update_rate: Array, risk_taking: Array) -> dict[str, Array]:
    risk = (prior_risk + update_rate * state.bursts) / (1 + update_rate * state.pumps)
    return {"risk": risk, "target": -risk_taking / jnp.log1p(-risk)}


def _logits(
    state: _Counts, step: Array, prior_risk: Array, update_rate: Array, risk_taking: Array, consistency: Array
) -> dict[str, Array]:
    return {"pump": consistency * (_signals(state, prior_risk, update_rate, risk_taking)["target"] - (step + 1))}


def _update(state: _Counts, actions: Array, observations: Array, task: Task) -> _Counts:
    pumps, bursts = actions[:, task.actions.index("pump")], observations[:, task.observations.index("burst")]
    return _Counts(state.pumps + pumps.sum(), state.bursts + bursts.sum())


_PARAMETERS = {
    "risk_taking": Parameter(0.6, "positive"),
    "consistency": Parameter(0.15, "positive"),
    "prior_risk": Parameter(0.02, "probability"),
    "update_rate": Parameter(0.005, "positive", spread=1.5),
}
AGENT = RuleBased(
    "sequential_risk",
    _PARAMETERS,
    Rule(_start, _update, _logits, _signals, _needs),
    free=tuple(_PARAMETERS),
    frees_habits=False,
)
