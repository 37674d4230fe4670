"""Model recovery: simulate from each model, fit them all, and count which one the comparison picks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdo_fit.choices.table import Choices
from pdo_fit.inference.defaults import resolve
from pdo_fit.inference.findings import Finding
from pdo_fit.inference.fitting import Sampler, check_count, fit, progress_bar
from pdo_fit.inference.held_out_trials import score_trials
from pdo_fit.inference.simulation import Simulation
from pdo_fit.inference.specification import Specification
from pdo_fit.inference.summaries import marked
from pdo_fit.studies.standings import standings

NO_WINNER = ("tie", "undecided")


@dataclass(frozen=True, eq=False)
class ModelRecovery:
    """Which models a design tells apart, by PSIS-LOO over trials.

    Attributes:
        confusion: For each `true` model (rows), the share of studies in which each model was best, ahead of all the
            others; then the shares that ended in a `tie` or `undecided`. Rows sum to 1.
        table: For each `true` model and `replicate`, the rows of `Comparison.table` by trial, and whether each fit was
            `trusted`.
        findings: What the design leaves confounded, and how many studies had a fit that failed its checks.
    """

    confusion: pd.DataFrame
    table: pd.DataFrame
    findings: list[Finding]


def recover_models(
    settled: Mapping[str, Specification],
    simulators: Mapping[str, Callable[[np.random.Generator], Simulation]],
    replicates: int,
    sampler: Sampler,
    seed: int,
    progress: bool,
    findings: list[Finding],
) -> ModelRecovery:
    """Each study has a seed of its own, so it does not depend on how many replicates there are."""
    check_count("replicates", replicates, 1)
    studies = [(i, place, true) for i in range(1, replicates + 1) for place, true in enumerate(simulators)]
    parts = {}
    with progress_bar(progress) as bar:
        for i, place, true in bar.track(studies, description="Simulating and fitting"):
            rng = np.random.default_rng([seed, i, place])
            parts[true, i] = replicate(settled, simulators[true](rng), sampler, int(rng.integers(2**31)))
    table = pd.concat(parts, names=["true", "replicate"]).reset_index([0, 1]).reset_index(drop=True)

    confusion = pd.DataFrame(0.0, pd.Index(list(simulators), name="true"), [*settled, *NO_WINNER])
    for (true, _), part in parts.items():
        top = part.iloc[0]
        confusion.loc[true, {"best": top["model"], "tied": "tie"}.get(top["standing"], "undecided")] += 1
    if failed := sum(not part["trusted"].all() for part in parts.values()):
        message = (
            f"In {failed} of {len(parts)} studies a fit was approximate, did not converge or was not identified; they "
            "count as undecided. Use NUTS with more draws, or free fewer parameters."
        )
        findings = [*findings, Finding("untrusted", "replicates", message)]
    return ModelRecovery(
        confusion / replicates, marked(table, None if sampler.method == "nuts" else sampler.method), findings
    )


def replicate(settled: Mapping[str, Specification], study: Simulation, sampler: Sampler, seed: int) -> pd.DataFrame:
    scores, trusted = {}, {}
    for name, spec in settled.items():
        setup = resolve(spec, Choices(study.choices))
        result = fit(setup, sampler, seed)
        scores[name] = score_trials(setup, result.draws)
        trusted[name] = not result.approximate and all(each.level != "untrusted" for each in result.findings)
    table = standings(scores, all(trusted.values()))
    return table.assign(trusted=table["model"].map(trusted))
