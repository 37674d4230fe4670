"""Softmax over optimal action values: an agent that chooses noisily now, but plans as if it will be perfect later."""

from pdo_fit.agents.agent import BETA, Agent
from pdo_fit.planning.induction import Plan
from pdo_fit.planning.limits import highest, look_ahead
from pdo_fit.planning.problem import Problem
from pdo_fit.tasks.arrays import Values


def _plan(problem: Problem, values: Values) -> Plan:
    return look_ahead(problem, values["beta"], backup=lambda decision: highest(decision.q, decision.step.log_prior))


EXPECTED_VALUE = Agent("expected_value", {"beta": BETA}, _plan)
