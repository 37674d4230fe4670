"""Power: how often the 95% interval of an effect will exclude zero, on the effect's own side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from pdo_fit.agents.mixture import latent_shares
from pdo_fit.data.choices import Choices
from pdo_fit.errors import Finding, InputError, check_count
from pdo_fit.model.conditioned import condition_on
from pdo_fit.model.population import normal_prior
from pdo_fit.model.priors import gaussian
from pdo_fit.posterior.fit import Sampler
from pdo_fit.posterior.summaries import describe, marked
from pdo_fit.studies.folder import Key
from pdo_fit.studies.parameter_recovery import CELL, refit
from pdo_fit.studies.runner import Runner
from pdo_fit.studies.scenario import Scenario
from pdo_fit.studies.sizes import Sizes, settings_of, sizes

MOST_PARTICIPANTS = 2_000
_PARTICIPANTS = [8, 12, 16, 24, 32, 40, 60, 80, 120, 160, 240]
_SAMPLE = 240  # the participants over whom the information is averaged
_FEWEST = 4


@dataclass(frozen=True, eq=False)
class Power:
    """The chance of finding an effect, at each size of study.

    Attributes:
        effect: As it was stated.
        table: For each number of `participants` and `trials`, the effect's `standard_error` and the `power`, from the
            Fisher information. Where studies were simulated: the share that found the effect (`simulated`), its exact
            95% interval (`lower`, `upper`), and the counts of `replicates`, `untrusted` and `failed`.
        needed: For each number of `trials`, the fewest `participants` that reach the `target`; empty past 2,000.
        formula: The parameter's formula.
        spreads: The standard deviations between participants that were assumed, on the link scale.
        findings: What the design leaves fixed or confounded, and how many fits failed their checks.
    """

    effect: str
    table: pd.DataFrame
    needed: pd.DataFrame
    formula: str
    spreads: dict[str, float]
    findings: list[Finding]


def power(
    scenario: Scenario,
    participants: Sizes,
    trials: list[int],
    target: float,
    replicates: int,
    sampler: Sampler,
    runner: Runner,
) -> Power:
    """Without `participants`, only the numbers that the Fisher information says are needed are simulated."""
    check_count("replicates", replicates, 0)
    if not 0 < target < 1:
        raise InputError(f"The target power must lie between 0 and 1, such as 0.8, but is {target}.")
    asked, samples = (
        sizes("participants", participants, _FEWEST),
        {each: scenario.sized(_SAMPLE, each) for each in trials},
    )
    groups = 2 if scenario.study.covariates is None else min(len(scenario.study.covariates), 8)
    every = np.arange(max(_FEWEST, 2 * groups), MOST_PARTICIPANTS + 1, groups).tolist()
    rows, needed = [], {}
    for each, sample in samples.items():
        curve = _curve(sample)
        needed[each] = next((n for n in every if curve(n)[1] >= target), None)
        shown = asked or sorted({*_PARTICIPANTS, needed[each] or MOST_PARTICIPANTS})
        rows += [(n, each, *curve(n)) for n in shown]
    table = pd.DataFrame(rows, columns=[*CELL, "standard_error", "power"])
    findings = list(dict.fromkeys(finding for sample in samples.values() for finding in sample.study.pilot.findings))
    if any(finding.topic == "not_identified" for finding in findings):
        table[["standard_error", "power"]], needed = np.nan, dict.fromkeys(needed)
    if latent_shares(scenario.study.spec.bound) and not replicates:
        message = (
            "This power takes each participant's component as known, so it is an upper limit. Where sessions are "
            "short or the components are close, simulate the real one with --replicates."
        )
        findings.append(Finding("warning", "known_membership", message))

    largest = samples[trials[-1]]
    effect = f"{scenario.parameter}:{scenario.term}={scenario.size:g}"
    cells = {
        (n, each): scenario.sized(n, each) for each in trials for n in asked or [needed[each] or 0] if n and replicates
    }
    if cells:
        settings = settings_of("power", largest.study, sampler, scenario.study.design)
        settings |= {"effect": effect, "spreads": largest.assumed}
        keys = [(*cell, i + 1) for i in range(replicates) for cell in cells]
        outcome = runner.run(partial(_replicate, cells, sampler), keys, settings)
        found = outcome.joined(*CELL, "replicate").groupby(CELL)["found"].sum()
        simulated = [_simulated(cell, found.get(cell, 0), outcome.tally(*cell)) for cell in cells]
        table = marked(table.merge(pd.DataFrame(simulated), how="left"), sampler.approximate)
        findings += outcome.findings("they count as not finding the effect")
    fewest = pd.DataFrame(
        {"trials": trials, "target": target, "participants": pd.array(list(needed.values()), "Int64")}
    )
    return Power(effect, table, fewest, scenario.study.spec.free[scenario.parameter].formula, largest.assumed, findings)


def _curve(sample: Scenario) -> Callable[[int], tuple[float, float]]:
    """From a number of participants to the effect's standard error and the power, in a normal mixed model."""
    simulated, truth = sample.simulate(np.random.default_rng(0))
    conditioned = condition_on(sample.study.pilot.spec, Choices(simulated.choices))
    regression, j = conditioned.regression, sample.place
    information = conditioned.information(truth)
    prior = normal_prior(regression, truth.sds)
    within = information.individual + np.eye(len(regression.individual)) / prior.individual_sd[:, None] ** 2
    absorbed = information.cross.swapaxes(1, 2) @ np.linalg.solve(within, information.cross)
    each = (information.group_level - absorbed.sum(axis=0)) / _SAMPLE
    centres, widths = gaussian(regression.coefficients)
    estimated = sum(each.parameter == sample.parameter for each in regression.coefficients)

    def at(n: int) -> tuple[float, float]:
        posterior = np.linalg.inv(n * each + np.diag(widths**-2))
        mean = posterior[j] @ (n * each @ truth.group_level + centres / widths**2) * np.sign(sample.size)
        scatter = np.sqrt(max(posterior[j] @ (n * each) @ posterior[j], 1e-300))
        # The standard deviations have to be estimated too, which Student's t allows for.
        error, freedom = np.sqrt(posterior[j, j]), max(n - estimated, 1)
        return error, float(stats.nct.sf(stats.t.ppf(0.975, freedom) * error / scatter, freedom, mean / scatter))

    return at


def _replicate(
    cells: Mapping[tuple[int, int], Scenario], sampler: Sampler, key: Key, rng: np.random.Generator
) -> pd.DataFrame:
    scenario = cells[key[0], key[1]]
    _, result = refit(scenario.study, scenario.simulate(rng)[0], sampler, rng)
    effect = describe(result.draws.group_level[..., [scenario.place]])
    excludes = effect["lower"] > 0 if scenario.size > 0 else effect["upper"] < 0
    return effect.assign(found=excludes & result.trustworthy, trusted=result.trustworthy)


def _simulated(cell: tuple[int, int], found: int, tally: dict[str, int]) -> dict[str, float]:
    lower, upper = stats.binomtest(int(found), tally["replicates"]).proportion_ci()
    shares = {"simulated": found / tally["replicates"], "lower": lower, "upper": upper}
    return {**dict(zip(CELL, cell, strict=True)), **shares, **tally}
