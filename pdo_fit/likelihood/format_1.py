"""What fits in format 1 recorded of their likelihood, which was always that of one agent's choices."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.likelihood.base import Likelihood
from pdo_fit.likelihood.choice import ChoiceLikelihood
from pdo_fit.likelihood.grouping import group_trials
from pdo_fit.planning.belief_graph import Graph


def of_first_trial(likelihood: Likelihood) -> tuple[list[float], float]:
    """For the task: the size of its graph, and sums over its arrays. For the agent: a sum over its policy."""
    assert isinstance(likelihood, ChoiceLikelihood)
    policy_fn, groups = likelihood.policy_fn, likelihood.groups
    bound = policy_fn.bound
    values = {name: float(bound.parameters[name].generic(np.random.default_rng(0), 1)[0]) for name in policy_fn.varying}
    conditions = {name: each[0] for name, each in groups.conditions.items()}
    play = bound.play(policy_fn.graph, {**dict(policy_fn.constants), **conditions, **values})
    parts = [(step.utility, step.outcome, np.exp(step.log_prior)) for step in play.mdp.steps]
    sums = [float(sum((part**2).sum() for part in kind)) for kind in zip(*parts, strict=True)]
    return [float(len(policy_fn.graph)), *sums], float(sum((np.exp(logs) ** 2).sum() for logs in play.log_policy))


def exact_graph(
    bound: BoundAgent, table: pd.DataFrame, design_row: np.ndarray, varying: Sequence[str], fixed: Mapping[str, float]
) -> Graph:
    """The belief graph under all of the table's conditions. Format 1 built its own from a sample of them."""
    return group_trials(bound, table, design_row, varying, fixed, as_fitted=False)[0].graph
