"""The fingerprints of format 1, which cover one trial, and what else can be checked of a model in that format."""

import numpy as np

from pdo_fit.agents.registry import BUILT_IN
from pdo_fit.errors import Finding
from pdo_fit.likelihood.format_1 import exact_graph, of_first_trial
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.posterior import derived
from pdo_fit.posterior.budget import affordable
from pdo_fit.posterior.fingerprints import POLICY
from pdo_fit.posterior.result import Result

SAMPLED_GRAPH = "sampled_graph"


def first_difference(result: Result, conditioned: ConditionedModel) -> str | None:
    task, agent = of_first_trial(conditioned.likelihood)
    if not np.allclose(task, result.about["task"]["fingerprint"], rtol=1e-8, atol=0):
        return "arrays or rules"
    if not np.isclose(agent, result.about["model"]["fingerprint"], rtol=1e-8, atol=0):
        return POLICY
    # One trial shows little of a user's code, but the stored effort and expected utility follow from every trial.
    draws = result.draws
    used = min(derived.DRAWS, draws.group_level.shape[0] * draws.group_level.shape[1])
    if _has_users_code(conditioned) and affordable(conditioned, used) >= used:
        means = derived.derived(conditioned, draws)["mean"], result.tables["derived"]["mean"]
        if len(means[0]) != len(means[1]) or not np.allclose(*means, rtol=1e-7, atol=1e-10, equal_nan=True):
            return POLICY
    return None


def _has_users_code(conditioned: ConditionedModel) -> bool:
    bound = conditioned.spec.bound
    return bound.task.compiled.options is None or bound.agent.name not in BUILT_IN


def doubts(conditioned: ConditionedModel) -> list[Finding]:
    """What to bear in mind when a model stored in format 1 is used again."""
    spec, regression, findings = conditioned.spec, conditioned.regression, []
    if not spec.format_1:
        return []
    exact = exact_graph(spec.bound, conditioned.data.table, regression.design_row, regression.parameters, spec.fixed)
    if not np.array_equal(exact.child, conditioned.likelihood.graph.child):
        message = (
            "These results rest on a fault of pdo-fit 0.1.0. It built the belief graph from a sample of the "
            "conditions, which missed some of these, so some trials had the wrong likelihood. Fit again, or begin the "
            "study again in a new folder."
        )
        findings.append(Finding("untrusted", SAMPLED_GRAPH, message))
    if _has_users_code(conditioned):
        message = (
            "pdo-fit 0.1.0 recorded only part of what your task and agent compute, so an edit to their code since then "
            "may go unnoticed."
        )
        findings.append(Finding("note", "format_1", message))
    return findings
