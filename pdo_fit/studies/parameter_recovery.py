"""Parameter recovery: simulate, fit, and compare the estimates with the truth."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from pdo_fit.agents.mixture import latent_shares
from pdo_fit.data.choices import Choices
from pdo_fit.data.tables.text_column import column_name
from pdo_fit.errors import Finding, InputError, check_count
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.defaults import resolve
from pdo_fit.model.given_values import assign
from pdo_fit.posterior.fit import Sampler, fit
from pdo_fit.posterior.result import Result
from pdo_fit.posterior.summaries import describe, marked
from pdo_fit.simulation.study import MEMBER, Simulation, Study
from pdo_fit.studies.folder import Key
from pdo_fit.studies.format_1 import as_begun, require_sound
from pdo_fit.studies.runner import Runner
from pdo_fit.studies.sizes import Sizes, grid, settings_of

CELL = ["participants", "trials"]
_MOST_PROFILES = 2_000  # of a study whose covariates change on every trial, this many are scored


@dataclass(frozen=True, eq=False)
class Scored:
    """How well a design recovers its parameters. Values are on each parameter's link scale.

    Attributes:
        table: For each number of `participants` and `trials`, and each parameter, over all replicates: the
            `correlation` of true and estimated values, their mean difference (`bias`) and `rmse`, and the `coverage` of
            the 95% intervals. Of the `replicates`, the `untrusted` are scored with the rest, and the `failed` have no
            scores. `min_ess` is the smallest effective sample size in any of them.
        estimates: One row for each replicate, participant and parameter: `true`, `mean`, `sd`, `lower`, `upper`, and
            the share of the posterior that is `below` the truth. In a mixture over participants, a person has no row
            for a parameter that their true `agent` does not use, and `membership` is the fitted probability of that
            agent. The table then has its mean.
        findings: What the design leaves fixed or confounded, and how many fits failed their checks.
    """

    table: pd.DataFrame
    estimates: pd.DataFrame
    findings: list[Finding]

    @property
    def cross_correlations(self) -> pd.DataFrame:
        """Of each `true` parameter with each `recovered` one. A large value between two means that they leak."""
        rows = []
        for cell, part in self.estimates.groupby(CELL):
            place = ["parameter", "replicate", "participant"]
            wide = part.assign(row=part.groupby(place).cumcount()).set_index([*place, "row"]).sort_index()
            names = part["parameter"].unique()
            rows += [(*cell, a, b, _correlation(wide["true"][a], wide["mean"][b])) for a in names for b in names]
        return pd.DataFrame(rows, columns=[*CELL, "true", "recovered", "correlation"])


def recover(
    study: Study, participants: Sizes, trials: Sizes, replicates: int, sampler: Sampler, runner: Runner
) -> Scored:
    check_count("replicates", replicates, 1)
    study = as_begun(study, runner.folder)
    cells = grid(study, participants, trials)
    keys = [(*cell, i + 1) for i in range(replicates) for cell in cells]
    # The design is recorded as given, so that a resumed study may add sizes as well as replicates.
    settings = settings_of("recovery", list(cells.values())[-1], sampler, study.design)
    outcome = runner.run(partial(_replicate, cells, sampler), keys, settings)
    estimates = outcome.joined(*CELL, "replicate").sort_values([*CELL, "replicate"], kind="stable", ignore_index=True)
    rows = []
    for cell, each in cells.items():
        own = estimates[(estimates[CELL] == list(cell)).all(axis=1)]
        about = {**dict(zip(CELL, cell, strict=True)), **outcome.tally(*cell), "min_ess": own["min_ess"].min()}
        if "membership" in own:
            about["membership"] = own.drop_duplicates(["replicate", "participant"])["membership"].mean()
        rows += [_score(name, own[own["parameter"] == name]) | about for name in each.pilot.regression.parameters]
    findings = list(dict.fromkeys(finding for each in cells.values() for finding in each.pilot.findings))
    findings += outcome.findings("they are scored with the rest")
    return Scored(marked(pd.DataFrame(rows), sampler.approximate), marked(estimates, sampler.approximate), findings)


def refit(
    study: Study, simulated: Simulation, sampler: Sampler, rng: np.random.Generator
) -> tuple[ConditionedModel, Result]:
    """Fit a simulated study with the model as it was settled for the design."""
    require_sound(study)
    conditioned = resolve(study.pilot.spec, Choices(simulated.choices))
    return conditioned, fit(conditioned, sampler, int(rng.integers(2**31)))


def _replicate(
    cells: Mapping[tuple[int, int], Study], sampler: Sampler, key: Key, rng: np.random.Generator
) -> pd.DataFrame:
    study = cells[key[0], key[1]]
    simulated = study.simulate(rng)
    conditioned, result = refit(study, simulated, sampler, rng)
    regression, bound = conditioned.regression, conditioned.spec.bound
    truth = assign(bound, simulated.choices, simulated.truth)
    scored = np.unique(np.linspace(0, len(regression.design_rows) - 1, _MOST_PROFILES).astype(int))
    design_rows, trial = (
        regression.design_rows.iloc[scored],
        np.unique(regression.design_row, return_index=True)[1][scored],
    )
    known = bound.complete(dict(zip(truth.names, truth.natural[:, truth.design_row[trial]], strict=True)))
    tables = []
    for k, name in enumerate(regression.parameters):
        link = bound.parameters[name].link
        with np.errstate(divide="ignore"):
            true = link.forward(known[name])
        if not np.isfinite(true).all():
            raise InputError(
                f"The true {name} is on the edge of its support, where no estimate can be. Move it inside, or fix it."
            )
        rows = {
            "participant": simulated.choices["participant"].to_numpy()[trial],
            "parameter": name,
            "scale": link.name,
        }
        draws = regression.link_values(result.draws, design_rows, k)
        below = (draws < true).mean(axis=(0, 1))
        tables.append(pd.DataFrame({**rows, "true": true}).join(describe(draws)).assign(below=below))
    ess = min(result.tables[name]["ess_bulk"].min() for name in ("population", "participants"))
    estimates = pd.concat(tables, ignore_index=True)
    if latent_shares(bound):
        estimates = _by_component(estimates, study, simulated, conditioned, result)
    return estimates.assign(trusted=result.trustworthy, min_ess=ess)


def _by_component(
    estimates: pd.DataFrame, study: Study, simulated: Simulation, conditioned: ConditionedModel, result: Result
) -> pd.DataFrame:
    """With each participant's true component, and without the values that played no part in the simulation."""
    components, regression = conditioned.components, conditioned.regression
    assert components
    shares = np.isin(regression.parameters, components.bound.shares)
    used = components.in_use(regression.link_values(result.draws.mean())) | shares
    if study.truth is not None and MEMBER in study.truth:
        used &= ~shares | np.isin(list(map(column_name, regression.parameters)), study.truth.columns)
    members = simulated.truth[["participant", MEMBER]].drop_duplicates("participant")
    fitted = result.tables["membership"][["participant", MEMBER, "probability"]]
    estimates = estimates.merge(members.merge(fitted).rename(columns={"probability": "membership"}))
    component = pd.Index(components.bound.names).get_indexer(estimates[MEMBER])
    return estimates[used[component, pd.Index(regression.parameters).get_indexer(estimates["parameter"])]]


def _correlation(one: pd.Series, other: pd.Series) -> float:
    one, other = one.align(other, join="inner")
    return one.corr(other) if min(one.nunique(), other.nunique()) > 1 else np.nan


def _score(name: str, rows: pd.DataFrame) -> dict[str, object]:
    error = rows["mean"] - rows["true"]
    return {
        "parameter": name,
        "correlation": _correlation(rows["mean"], rows["true"]),
        "bias": error.mean(),
        "rmse": np.sqrt((error**2).mean()),
        "coverage": rows["true"].between(rows["lower"], rows["upper"]).mean(),
        "scale": next(iter(rows["scale"]), ""),
    }
