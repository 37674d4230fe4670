"""The fingerprints of format 1, which cover one trial, and what else can be checked of a model in that format."""

import numpy as np

from pdo_fit.agents.registry import BUILT_IN
from pdo_fit.errors import Finding
from pdo_fit.likelihood.choice import group_cells
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.posterior import derived
from pdo_fit.posterior.budget import affordable
from pdo_fit.posterior.fingerprints import POLICY
from pdo_fit.posterior.result import Result

SAMPLED_GRAPH = "sampled_graph"


def of_first_trial(conditioned: ConditionedModel) -> tuple[list[float], float]:
    """For the task: the size of its graph, and sums over its arrays. For the agent: a sum over its policy."""
    policy_fn, cells = conditioned.likelihood.policy_fn, conditioned.likelihood.cells
    bound = policy_fn.bound
    values = {name: float(bound.parameters[name].generic(np.random.default_rng(0), 1)[0]) for name in policy_fn.varying}
    conditions = {name: each[0] for name, each in cells.conditions.items()}
    play = bound.play(policy_fn.graph, {**dict(policy_fn.constants), **conditions, **values})
    parts = [(step.utility, step.outcome, np.exp(step.log_prior)) for step in play.mdp.steps]
    sums = [float(sum((part**2).sum() for part in kind)) for kind in zip(*parts, strict=True)]
    return [float(len(policy_fn.graph)), *sums], float(sum((np.exp(logs) ** 2).sum() for logs in play.log_policy))


def first_difference(result: Result, conditioned: ConditionedModel) -> str | None:
    task, agent = of_first_trial(conditioned)
    if not np.allclose(task, result.about["task"]["fingerprint"], rtol=1e-8, atol=0):
        return "arrays or rules"
    if not np.isclose(agent, result.about["model"]["fingerprint"], rtol=1e-8, atol=0):
        return POLICY
    # One trial shows little of a user's code, but the stored effort and expected utility follow from every trial.
    draws = result.draws
    used = min(derived.DRAWS, draws.shared.shape[0] * draws.shared.shape[1])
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
    exact, _, _ = group_cells(
        spec.bound, conditioned.data.table, regression.profile, regression.parameters, spec.fixed, as_fitted=False
    )
    if not np.array_equal(exact.graph.child, conditioned.likelihood.policy_fn.graph.child):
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
