"""The Path Divergence Objective: an agent that foresees its own habits and noise, and pays for effort."""

from pdo_fit.agents.agent import BETA, Agent
from pdo_fit.planning.induction import Plan
from pdo_fit.planning.limits import look_ahead
from pdo_fit.planning.problem import Problem
from pdo_fit.tasks.arrays import Values
from pdo_fit.tasks.quantities import Parameter


def _plan(problem: Problem, values: Values) -> Plan:
    return look_ahead(
        problem,
        values["beta"],
        backup=lambda decision: decision.soft_value,
        curiosity=values["curiosity"],
        bonus=lambda step: step.information - step.transition_entropy,
    )


PDO = Agent("pdo", {"beta": BETA, "curiosity": Parameter(0.0, spread=1.5)}, _plan)
