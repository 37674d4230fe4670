"""The Path Divergence Objective: an agent that foresees its own habits and noise, and pays for effort."""

from pdo_fit.agents.agent import BETA, Agent
from pdo_fit.planning.induction import Plan, induce
from pdo_fit.planning.numerics import is_zero
from pdo_fit.planning.problem import Problem, Step
from pdo_fit.tasks.arrays import Values
from pdo_fit.tasks.quantities import Array, Parameter


def _plan(problem: Problem, values: Values) -> Plan:
    beta, curiosity = values["beta"], values["curiosity"]

    def gain(step: Step) -> Array:
        if is_zero(curiosity):
            return beta * step.utility
        return beta * step.utility + curiosity * (step.information - step.transition_entropy)

    return induce(problem, gain, backup=lambda decision: decision.soft_value)


PDO = Agent("pdo", {"beta": BETA, "curiosity": Parameter(0.0, spread=1.5)}, _plan)
