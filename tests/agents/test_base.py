"""The interface is enough for an agent that is neither a plain planner nor a rule."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import pdo_fit as pf
from pdo_fit.agents.base import BETA, Agent
from pdo_fit.agents.registry import AGENTS


@dataclass(frozen=True, eq=False)
class Tiring(Agent):
    """Plans as `pdo` does, with a β that halves after every trial that it plays."""

    def start(self, bound, graph, values, batch):
        return jnp.ones(batch)

    def update(self, state, trial):
        return state / 2

    def plan(self, state, mdp, bound, graph, values):
        beta = values["beta"] * (1.0 if state is None else state)
        return AGENTS["pdo"].plan(None, mdp, bound, graph, {**values, "beta": beta, "curiosity": 0.0})


def test_an_agent_may_both_plan_and_carry_a_state():
    AGENTS["tiring"] = Tiring("tiring", {"beta": BETA})
    task = pf.tasks.cue_bandit(cue_cost=1, can_ask=1)
    moves = {"action_1": "stay", "observation_1": "nothing", "action_2": "safe", "observation_2": "6"}
    trials = pd.DataFrame({"participant": "a", "trial": [1, 2, 3, 4], **moves})
    trials.loc[1, list(moves)] = None

    def log_likelihood(beta):
        policy = pf.solve(task, beta=beta)
        return np.log(policy.probabilities()["stay"] * policy.probabilities([("stay", "nothing")])["safe"])

    found = pf.Model(task, "tiring").log_likelihood(trials, beta=2.0)
    assert found.sum() == pytest.approx(sum(map(log_likelihood, [2.0, 1.0, 0.5])))
