"""`Fit`: a posterior, and what can be read from it."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.api.inputs import Table, as_design
from pdo_fit.arviz_compat import inference_data
from pdo_fit.data.choices import Choices
from pdo_fit.errors import Finding, check_count
from pdo_fit.files import PathLike
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.hierarchy import prior_draws
from pdo_fit.pomdp.task import Task
from pdo_fit.posterior import arviz_groups, storage
from pdo_fit.posterior.fit import settle_seed
from pdo_fit.posterior.result import ARVIZ_GROUPS, Result
from pdo_fit.posterior.review import Review
from pdo_fit.simulation import study


class Fit:
    """What `Model.fit` and `load` return. Tables are DataFrames, in which `lower` and `upper` bound the central 95%."""

    def __init__(
        self, result: Result, *, conditioned: ConditionedModel | None = None, task: Task | None = None
    ) -> None:
        self._result, self._review = result, Review(result, conditioned, task)

    def __repr__(self) -> str:
        about = self._result.about
        marks = [f"{len(self.data):,} trials"]
        marks += [f"approximate ({self._result.approximate})"] * bool(self._result.approximate)
        marks += ["not to be trusted"] * (not self.trustworthy)
        return f"<Fit of {about['model']['agent']} in {about['task']['name']}: {', '.join(marks)}>"

    def population(self) -> pd.DataFrame:
        """Coefficients, spreads and correlations on the link scale, and the typical participant on the natural one."""
        return self._table("population")

    def participants(self) -> pd.DataFrame:
        """Each participant's parameters, on the natural scale."""
        return self._table("participants")

    def contrasts(self) -> pd.DataFrame:
        """Each predictor's effect as a ratio or a difference, in numbers and in words, with what could mimic it."""
        return self._review.contrasts()

    def alternatives(self) -> pd.DataFrame:
        """What freeing each fixed parameter would do: a row for each parameter that is `freed`, and each contrast.

        `gain` is in nats, and `favoured` says whether it is more than chance would give. `shift` is how far the
        contrast would move on its link scale, and `shift_in_sd` the same in posterior standard deviations.
        """
        return self._table("alternatives")

    def derived(self) -> pd.DataFrame:
        """Each participant's `effort` (nats) and `expected_utility` for one trial, averaged over their conditions."""
        return self._table("derived")

    def decompose(self, draws: int | None = None) -> pd.DataFrame:
        """The terms of each participant's objective for one trial, in nats, in a table shaped like `derived`.

        `divergence = pragmatic_value + intention_behaviour_gap - epistemic_value = energy - entropy`, and `objective`
        is `energy` plus the effort. An agent with no β, or a very large task, has only `entropy` and `epistemic_value`.
        So has a very large study, unless `draws` says how many posterior draws to spend on it.
        """
        if draws is not None:
            check_count("draws", draws, 2)
            self._review.decompose_with(draws)
        return self._table("decompose")

    def regressors(self) -> pd.DataFrame:
        """Each trial's beliefs, prediction error, information gain and effort: a row for each trial and `quantity`."""
        return self._table("regressors")

    def checks(self) -> pd.DataFrame:
        """Observed choice rates beside prior and posterior predictive bands. `participant` is empty for the group."""
        return self._table("checks")

    def misfit(self) -> pd.DataFrame:
        """The posterior predictive p-value of each view in `checks`. Values near 0 mean that the model fails it."""
        return self._table("misfit")

    @property
    def findings(self) -> list[Finding]:
        """All that the fit says about itself, the gravest first. Reading this runs the predictive checks."""
        findings = self._result.findings + self._review.findings()
        return sorted(findings, key=lambda finding: ["untrusted", "warning", "note"].index(finding.level))

    @property
    def trustworthy(self) -> bool:
        """False if the sampler did not converge, or a free parameter is not identified."""
        return self._result.trustworthy

    @property
    def data(self) -> Choices:
        """The choices that were fitted."""
        return Choices(self._result.tables["trials"], self._result.tables["left_out"])

    @property
    def about(self) -> dict[str, Any]:
        """How the fit was made: task, model, priors, factor levels, centring, sampler, seed and versions."""
        return copy.deepcopy(self._result.about)

    @property
    def idata(self) -> Any:
        """ArviZ's own object: `InferenceData` under ArviZ 0.x, and a `DataTree` from 1.0."""
        groups = {name: group for name, group in self._result.groups.items() if name in ARVIZ_GROUPS}
        return inference_data({**groups, "observed_data": self._observed}, storage.attributes(self._result))

    def add_log_likelihood(self, draws: int | None = None) -> None:
        """Add each trial's log-likelihood to `idata`, for all draws or for `draws` of each chain: 8 bytes each."""
        length = self._result.draws.shared.shape[1]
        check_count("draws", length if draws is None else draws, 1)
        self._result.groups["log_likelihood"] = arviz_groups.log_likelihood(
            self._conditioned, self._result.draws, draws or length
        )

    def add_predictive(self, draws: int = 50) -> None:
        """Add prior and posterior replicates of every choice to `idata`, for `draws` of each chain."""
        check_count("draws", draws, 1)
        rng = np.random.default_rng(self._result.about["seed"])
        sources = {"posterior": self._result.draws, "prior": prior_draws(self._conditioned.regression, rng, 1, draws)}
        for name, source in sources.items():
            self._result.groups[f"{name}_predictive"] = arviz_groups.predictive(self._conditioned, source, draws, rng)

    def simulate(self, design: Table | None = None, *, seed: int | None = None) -> study.Simulation:
        """The same participants again, at one random draw of the posterior, on their own trials or on a new design."""
        design = None if design is None else as_design(design, self._conditioned.spec.bound.task)
        return study.from_posterior(
            self._conditioned, self._result.draws, design, np.random.default_rng(settle_seed(seed))
        )

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        from pdo_fit.report.fit_page import write_report  # matplotlib is slow to import

        write_report(self, path)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `load` and ArviZ open. It holds every table, so that they need no task later.

        The draws are written before any table is worked out, so an interruption does not lose them.
        """
        if self._review.missing():
            self._write(path)
        self._review.complete()
        self._write(path)

    def _write(self, path: PathLike) -> None:
        storage.save(self._result, path, self._observed)

    @property
    def _conditioned(self) -> ConditionedModel:
        return self._review.conditioned

    @cached_property
    def _observed(self) -> Any:
        task = self._result.about["task"]
        return arviz_groups.observed(self._result.tables["trials"], task["actions"], task["horizon"])

    def _table(self, name: str) -> pd.DataFrame:
        return self._review.table(name).copy()


def load(path: PathLike, task: Task | None = None) -> Fit:
    """Open a saved fit. No code is run. Only simulating from a fit of your own task, or adding to it, needs `task`."""
    return Fit(storage.load(path), task=task)
