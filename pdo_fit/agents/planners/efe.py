"""Expected free energy: an agent that scores its next `lookahead` moves, without foreseeing that it will react."""

import numpy as np

from pdo_fit.agents.base import BETA, CURIOSITY, Planner
from pdo_fit.planning.backward_induction import Plan, induce
from pdo_fit.planning.belief_mdp import BeliefMDP, Step
from pdo_fit.planning.limits import is_infinite, only_the_best, utility_scale
from pdo_fit.planning.numerics import is_zero, log_normalise
from pdo_fit.planning.open_loop import SequenceScores, score_sequences
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.parameters import Array


def _solve(mdp: BeliefMDP, values: Values) -> Plan:
    beta, curiosity, lookahead = values["beta"], values["curiosity"], int(values["lookahead"])
    curious = not is_zero(curiosity)

    def gain(of: Step | SequenceScores) -> Array:
        limit = is_infinite(beta)
        payoff = only_the_best(of.utility, of.log_prior, utility_scale(mdp)) if limit else beta * of.utility
        return payoff + curiosity * of.information if curious else payoff

    def first_move(start: int) -> Array:
        scores = score_sequences(mdp.steps[start : start + lookahead], curious)
        logits = scores.log_prior + gain(scores)
        n_nodes, n_actions, _ = mdp.steps[start].level.child.shape
        _, marginal = log_normalise(logits.reshape(n_nodes * n_actions, -1, logits.shape[-1]))
        return log_normalise(marginal.reshape(n_nodes, n_actions, -1))[0]

    if lookahead == 1:
        return induce(mdp, gain, backup=lambda decision: np.zeros((len(decision.step.level), 1)))
    return Plan([first_move(start) for start in range(len(mdp.steps))], np.zeros(1))


AGENT = Planner(
    "efe", {"beta": BETA, "curiosity": CURIOSITY}, _solve, free_if_identified=("curiosity",), options={"lookahead": 1}
)
