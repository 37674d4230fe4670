"""Parameter recovery: simulate, fit, and compare the estimates with the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdo_fit.choices.table import Choices
from pdo_fit.errors import InputError
from pdo_fit.inference.defaults import resolve
from pdo_fit.inference.findings import Finding
from pdo_fit.inference.fitting import Sampler, check_count, fit, progress_bar
from pdo_fit.inference.simulation import Simulation
from pdo_fit.inference.specification import Specification
from pdo_fit.inference.summaries import describe, marked
from pdo_fit.inference.truth import assign

_MOST_PROFILES = 2_000  # of a study whose covariates change on every trial, this many are scored


@dataclass(frozen=True, eq=False)
class Recovery:
    """How well a design recovers its parameters. Values are on each parameter's link scale.

    Attributes:
        table: For each parameter, over all participants of all replicates: the `correlation` of true and estimated
            values, their mean difference (`bias`) and `rmse`, and the `coverage` of the 95% intervals. `untrusted`
            counts the replicates that were not to be trusted; they are scored with the rest.
        estimates: One row for each replicate, participant and parameter: `true`, `mean`, `sd`, `lower`, `upper`.
        findings: What the design leaves fixed or confounded, and how many fits failed their checks.
    """

    table: pd.DataFrame
    estimates: pd.DataFrame
    findings: list[Finding]


def recover(
    settled: Specification,
    simulate: Callable[[np.random.Generator], Simulation],
    replicates: int,
    sampler: Sampler,
    seed: int,
    progress: bool,
    findings: list[Finding],
) -> Recovery:
    """Each replicate has a seed of its own, so it does not depend on how many there are."""
    check_count("replicates", replicates, 1)
    with progress_bar(progress) as bar:
        rngs = bar.track(np.random.default_rng(seed).spawn(replicates), description="Simulating and fitting")
        parts = [replicate(settled, simulate(rng), sampler, int(rng.integers(2**31))) for rng in rngs]
    estimates = (
        pd.concat(parts, keys=range(1, replicates + 1), names=["replicate"]).reset_index(0).reset_index(drop=True)
    )
    untrusted = sum(not part["trusted"].all() for part in parts)
    if untrusted:
        message = (
            f"{untrusted} of {replicates} fits did not converge or were not identified. Take more draws, or free "
            "fewer parameters."
        )
        findings = [*findings, Finding("untrusted", "replicates", message)]
    sizes = {"participants": parts[0]["participant"].nunique(), "replicates": replicates, "untrusted": untrusted}
    quick = None if sampler.method == "nuts" else sampler.method
    return Recovery(marked(score(estimates).assign(**sizes), quick), marked(estimates, quick), findings)


def replicate(settled: Specification, study: Simulation, sampler: Sampler, seed: int) -> pd.DataFrame:
    setup = resolve(settled, Choices(study.choices))
    result, layout, player = fit(setup, sampler, seed), setup.layout, settled.player
    truth = assign(player, study.choices, study.truth)
    scored = np.unique(np.linspace(0, len(layout.profiles) - 1, _MOST_PROFILES).astype(int))
    profiles, trial = layout.profiles.iloc[scored], np.unique(layout.profile, return_index=True)[1][scored]
    tables = []
    for k, name in enumerate(layout.parameters):
        parameter = player.parameters[name]
        given = (
            truth.natural[truth.names.index(name), truth.profile[trial]]
            if name in truth.names
            else player.complete({})[name]
        )
        with np.errstate(divide="ignore"):
            true = parameter.link.forward(given)
        if not np.isfinite(true).all():
            raise InputError(
                f"The true {name} is on the edge of its support, where no estimate can be. Move it inside, or fix it."
            )
        rows = {
            "participant": study.choices["participant"].to_numpy()[trial],
            "parameter": name,
            "scale": parameter.link.name,
        }
        tables.append(
            pd.DataFrame({**rows, "true": true}).join(describe(layout.link_values(result.draws, profiles, k)))
        )
    return pd.concat(tables, ignore_index=True).assign(
        trusted=all(each.level != "untrusted" for each in result.findings)
    )


def score(estimates: pd.DataFrame) -> pd.DataFrame:
    def one(name: str, rows: pd.DataFrame) -> dict[str, object]:
        error = rows["mean"] - rows["true"]
        varies = min(rows["true"].nunique(), rows["mean"].nunique()) > 1
        return {
            "parameter": name,
            "correlation": rows["mean"].corr(rows["true"]) if varies else np.nan,
            "bias": error.mean(),
            "rmse": np.sqrt((error**2).mean()),
            "coverage": rows["true"].between(rows["lower"], rows["upper"]).mean(),
            "scale": rows["scale"].iloc[0],
        }

    return pd.DataFrame([one(str(name), rows) for name, rows in estimates.groupby("parameter", sort=False)])
