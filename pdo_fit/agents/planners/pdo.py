"""The Path Divergence Objective: an agent that foresees its own habits and noise, and pays for effort."""

from pdo_fit.agents.base import BETA, Planner
from pdo_fit.planning.backward_induction import Plan, soft_maximum
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.limits import look_ahead
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Parameter


def _solve(mdp: BeliefMDP, values: Values) -> Plan:
    return look_ahead(
        mdp,
        values["beta"],
        backup=soft_maximum,
        curiosity=values["curiosity"],
        bonus=lambda step: step.information - step.transition_entropy,
    )


AGENT = Planner("pdo", {"beta": BETA, "curiosity": Parameter(0.0, spread=1.5)}, _solve)
