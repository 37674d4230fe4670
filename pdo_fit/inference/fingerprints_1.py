"""The fingerprints of format 1, which cover one trial, and what else can be checked of a model in that format."""

import numpy as np

from pdo_fit.agents.registry import BUILT_IN
from pdo_fit.errors import Finding
from pdo_fit.inference import derived
from pdo_fit.inference.budget import affordable
from pdo_fit.inference.fingerprints import POLICY
from pdo_fit.inference.likelihood import group_cells
from pdo_fit.inference.result import Result
from pdo_fit.inference.setup import Setup

SAMPLED_GRAPH = "sampled_graph"


def of_first_trial(setup: Setup) -> tuple[list[float], float]:
    """For the task: the size of its graph, and sums over its arrays. For the agent: a sum over its policy."""
    kernel, cells = setup.likelihood.kernel, setup.likelihood.cells
    player = kernel.player
    values = {name: float(player.parameters[name].generic(np.random.default_rng(0), 1)[0]) for name in kernel.varying}
    conditions = {name: each[0] for name, each in cells.conditions.items()}
    play = player.play(kernel.graph, {**dict(kernel.constants), **conditions, **values})
    parts = [(step.utility, step.outcome, np.exp(step.log_prior)) for step in play.problem.steps]
    sums = [float(sum((part**2).sum() for part in kind)) for kind in zip(*parts, strict=True)]
    return [float(len(kernel.graph)), *sums], float(sum((np.exp(logs) ** 2).sum() for logs in play.log_policy))


def first_difference(result: Result, setup: Setup) -> str | None:
    task, agent = of_first_trial(setup)
    if not np.allclose(task, result.about["task"]["fingerprint"], rtol=1e-8, atol=0):
        return "arrays or rules"
    if not np.isclose(agent, result.about["model"]["fingerprint"], rtol=1e-8, atol=0):
        return POLICY
    # One trial shows little of a user's code, but the stored effort and expected utility follow from every trial.
    draws = result.draws
    used = min(derived.DRAWS, draws.shared.shape[0] * draws.shared.shape[1])
    if _has_users_code(setup) and affordable(setup, used) >= used:
        means = derived.derived(setup, draws)["mean"], result.tables["derived"]["mean"]
        if len(means[0]) != len(means[1]) or not np.allclose(*means, rtol=1e-7, atol=1e-10, equal_nan=True):
            return POLICY
    return None


def _has_users_code(setup: Setup) -> bool:
    player = setup.spec.player
    return player.task._options is None or player.agent.name not in BUILT_IN


def doubts(setup: Setup) -> list[Finding]:
    """What to bear in mind when a model stored in format 1 is used again."""
    spec, layout, findings = setup.spec, setup.layout, []
    if not spec.format_1:
        return []
    exact, _, _ = group_cells(
        spec.player, setup.data.table, layout.profile, layout.parameters, spec.fixed, as_fitted=False
    )
    if not np.array_equal(exact.graph.child, setup.likelihood.kernel.graph.child):
        message = (
            "These results rest on a fault of pdo-fit 0.1.0. It built the belief graph from a sample of the "
            "conditions, which missed some of these, so some trials had the wrong likelihood. Fit again, or begin the "
            "study again in a new folder."
        )
        findings.append(Finding("untrusted", SAMPLED_GRAPH, message))
    if _has_users_code(setup):
        message = (
            "pdo-fit 0.1.0 recorded only part of what your task and agent compute, so an edit to their code since then "
            "may go unnoticed."
        )
        findings.append(Finding("note", "format_1", message))
    return findings
