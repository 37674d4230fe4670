"""Softmax over optimal action values: an agent that chooses noisily now, but plans as if it will be perfect later."""

from pdo_fit.agents.base import BETA, Planner
from pdo_fit.planning.backward_induction import Plan, maximum
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.limits import look_ahead
from pdo_fit.pomdp.arrays import Values


def _solve(mdp: BeliefMDP, values: Values) -> Plan:
    return look_ahead(mdp, values["beta"], backup=maximum)


AGENT = Planner("expected_value", {"beta": BETA}, _solve)
