"""Sophisticated expected free energy: an agent that seeks information, and foresees what it will do with it."""

from pdo_fit.agents.base import BETA, CURIOSITY, Planner
from pdo_fit.planning.backward_induction import Plan, mean
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.limits import look_ahead
from pdo_fit.pomdp.arrays import Values


def _solve(mdp: BeliefMDP, values: Values) -> Plan:
    return look_ahead(mdp, values["beta"], backup=mean, curiosity=values["curiosity"])


AGENT = Planner("sophisticated", {"beta": BETA, "curiosity": CURIOSITY}, _solve, free_if_identified=("curiosity",))
