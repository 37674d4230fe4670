"""The null model: an agent that plays its prior policy, whatever is at stake."""

import numpy as np

from pdo_fit.agents.agent import Agent
from pdo_fit.planning.induction import Plan
from pdo_fit.planning.numerics import namespace
from pdo_fit.planning.problem import Problem
from pdo_fit.tasks.arrays import Values


def _plan(problem: Problem, values: Values) -> Plan:
    log_policy = [
        namespace(step.log_prior).broadcast_to(step.log_prior, (len(step.level), *step.log_prior.shape[1:]))
        for step in problem.steps
    ]
    return Plan(log_policy, np.zeros(1))


HABIT = Agent("habit", {}, _plan, free=())
