"""An agent that plays whatever a function of the history says."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from pdo_fit.agents.base import BETA, Agent
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.planning.backward_induction import Plan, effort, expected_utility
from pdo_fit.planning.belief_mdp import BeliefMDP
from pdo_fit.planning.limits import is_infinite
from pdo_fit.planning.numerics import NEVER
from pdo_fit.pomdp.arrays import Values
from pdo_fit.pomdp.compiled import History
from pdo_fit.pomdp.task import Task

HistoryPolicy = Callable[[History], Mapping[str, float]]


def following(task: Task, rule: HistoryPolicy) -> Agent:
    """For a task whose histories do not merge. Its worth is equation 1, times β."""
    if not callable(rule):
        raise InputError(f"A policy must be a function from a history to a dict of probabilities, not {rule!r}.")
    return Agent("a given function", {"beta": BETA}, partial(_plan, task, rule))


def _plan(task: Task, rule: HistoryPolicy, mdp: BeliefMDP, values: Values) -> Plan:
    log_policy, reached = [], list(range(len(mdp.steps[0].level)))
    for step in mdp.steps:
        shape = step.level.child.shape[:2]
        offered = np.broadcast_to(step.available[..., 0], shape)
        logs = np.broadcast_to(step.log_prior[..., 0], shape).copy()
        reached = [node for node in reached if offered[node].any()]
        for node in reached:
            chances = _asked(task, rule, step.level.contexts[node].history, offered[node])
            logs[node] = np.log(chances, out=np.full(shape[1], NEVER), where=chances > 0)
        log_policy.append(logs[..., None])
        children = step.level.child[reached][offered[reached]]
        reached = children[children >= 0].tolist()
    beta, utility = values["beta"], expected_utility(mdp, log_policy)
    return Plan(log_policy, utility if is_infinite(beta) else beta * utility - effort(mdp, log_policy))


def _asked(task: Task, rule: HistoryPolicy, history: History, offered: np.ndarray) -> np.ndarray:
    answer, where = rule(history), f"The policy after {list(history)}"
    if not isinstance(answer, Mapping):
        raise InputError(f"{where} must be a dict from actions to probabilities, not {answer!r}.")
    require_known(answer, task.actions, "action", where)
    chances = np.array([answer.get(action, 0.0) for action in task.actions], float)
    if not ((chances >= 0).all() and abs(chances.sum() - 1) < 1e-6):
        raise InputError(f"{where} must be probabilities that add up to 1, but is {dict(answer)}.")
    if barred := [task.actions[a] for a in np.flatnonzero((chances > 0) & ~offered).tolist()]:
        raise InputError(f"{where} chooses {listed(barred)}, which is not on offer there. Give it no probability.")
    return chances / chances.sum()
