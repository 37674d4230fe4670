"""`FitTables`: what can be read from a fit. Plots and pages take this, and `Fit` adds ways to store and extend it."""

import copy
from typing import Any

import pandas as pd

from pdo_fit.data.choices import Choices
from pdo_fit.errors import Finding, InputError, check_count
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.pomdp.task import Task
from pdo_fit.posterior.result import Result
from pdo_fit.posterior.review import Review


class FitTables:
    """A fit's tables and findings. A table that was saved with the fit needs no task."""

    def __init__(
        self, result: Result, *, conditioned: ConditionedModel | None = None, task: Task | None = None
    ) -> None:
        self._result, self._review = result, Review(result, conditioned, task)

    def __repr__(self) -> str:
        about, marks = self._result.about, [f"{len(self.data):,} trials"]
        if self._result.approximate:
            marks.append(f"approximate ({self._result.approximate})")
        if not self.trustworthy:
            marks.append("not to be trusted")
        return f"<Fit of {about['model']['agent']} in {about['task']['name']}: {', '.join(marks)}>"

    def population(self) -> pd.DataFrame:
        """Coefficients, standard deviations and correlations on the link scale, and the typical participant.

        Returns:
            A row for each `parameter`, `kind`, `grouping` and `term`. The kind `median` is the typical participant, on
            the natural scale.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> typical = fit.population().query("kind == 'median'")
        """
        return self._table("population")

    def participants(self) -> pd.DataFrame:
        """Each participant's parameters, on the natural scale.

        Returns:
            A row for each `participant`, `parameter` and `cell`, which is the level of any within-participant
            predictors. In a mixture over participants, `in_use` is the probability that the person's component uses the
            parameter, and below a half the estimate is left empty. `lower_bound_only` marks a positive parameter that
            the person's own choices bound only from below, as they do the β of someone who never errs. The mean and the
            upper end are then the population's.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> betas = fit.participants().query("parameter == 'beta'")
            >>> len(betas)  # five people, on the drug and on placebo
            10
        """
        return self._table("participants")

    def membership(self) -> pd.DataFrame:
        """For a mixture, the probability that each participant follows each component.

        In a mixture over moves, it is the share of the participant's moves that the component is expected to make.

        Returns:
            A row for each `participant` and `agent`, which is a component's name, with its `probability`.

        Example:
            >>> agents = {"planner": {"agent": "pdo"}, "careless": {"agent": "habit"}}
            >>> model = pf.Model(pf.tasks.cue_bandit(), mixture={"over": "participant", "agents": agents})
            >>> fit = model.fit("choices.csv", method="map", seed=1, progress=False)  # from the example of `Fit`
            >>> fit.membership()["agent"].unique().tolist()
            ['planner', 'careless']
        """
        if "membership" not in self._result.tables:
            raise InputError("Only a mixture has membership. Fit one with Model(..., mixture=...), or with [mixture].")
        return self._table("membership")

    def contrasts(self) -> pd.DataFrame:
        """Each predictor's effect as a ratio or a difference, in numbers and in words, with what could mimic it.

        Returns:
            A row for each `parameter`, `predictor` and `level`, with the `estimate`, its interval and a `text`.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> fit.contrasts()[["parameter", "predictor", "kind"]].to_numpy().tolist()
            [['beta', 'drug', 'ratio']]
        """
        return self._review.contrasts()

    def alternatives(self) -> pd.DataFrame:
        """What freeing each fixed parameter would do: a row for each parameter that is `freed`, and each contrast.

        `gain` is in nats, and `favoured` says whether it is more than chance would give. `shift` is how far the
        contrast would move on its link scale, and `shift_in_sd` the same in posterior standard deviations.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> favoured = fit.alternatives().query("favoured")
        """
        return self._table("alternatives")

    def derived(self) -> pd.DataFrame:
        """Each participant's `effort` (nats) and `expected_utility` for one trial, averaged over their trials.

        Where a trial shows something first, both are from the start that the participant saw.

        Returns:
            A row for each `participant`, `quantity` and `cell`.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> sorted(set(fit.derived()["quantity"]))
            ['effort', 'expected_utility']
        """
        return self._table("derived")

    def decompose(self, draws: int | None = None) -> pd.DataFrame:
        """The terms of each participant's objective for one trial, in nats, in a table shaped like `derived`.

        `divergence = pragmatic_value + intention_behaviour_gap - epistemic_value = energy - entropy`, and `objective`
        is `energy` plus the effort. An agent with no β, or a very large task, has only `entropy` and `epistemic_value`.
        So has a very large study, unless `draws` says how many posterior draws to spend on it.

        Args:
            draws: Work the terms out again, from this many posterior draws.

        Returns:
            A row for each `participant`, `quantity` and `cell`.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> information = fit.decompose().query("quantity == 'epistemic_value'")
        """
        if draws is not None:
            check_count("draws", draws, 2)
            self._review.decompose_with(draws)
        return self._table("decompose")

    def regressors(self) -> pd.DataFrame:
        """Each trial's beliefs, prediction error, information gain and effort: a row for each trial and `quantity`.

        Example:
            >>> model = pf.Model(pf.tasks.cue_bandit(), "q_learning")
            >>> fit = model.fit("choices.csv", method="map", seed=1, progress=False)  # from the example of `Fit`
            >>> regressors = fit.regressors()
        """
        return self._table("regressors")

    def decisions(self) -> pd.DataFrame:
        """How hard each recorded move was, to set beside reaction times or neural data.

        Returns:
            A row for each `participant`, `session` (if any), `trial` and `step`, which counts from 1, with the `action`
            and whether it was `forced`. Then the posterior means of the action's `probability`; of the policy's `kl`
            from the habit and its `entropy` at that node; of the `gap` between the best two action values `q`, which
            include β; and of the `effort_to_come`, this move's included. All but the first are in nats, and each has
            its standard deviation, as in `kl_sd`.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> first_moves = fit.decisions().query("step == 1")
            >>> len(first_moves)
            300
        """
        return self._table("decisions")

    def checks(self) -> pd.DataFrame:
        """Observed choice rates beside prior and posterior predictive bands. `participant` is empty for the group.

        Returns:
            A row for each `source` (prior or posterior), `participant`, `view`, `node`, `level` and `action`.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> group = fit.checks().query("participant == '' and source == 'posterior'")
        """
        return self._table("checks")

    def misfit(self) -> pd.DataFrame:
        """The posterior predictive p-value of each view in `checks`. Values near 0 mean that the model fails it.

        Returns:
            A row for each `participant` and `view`, with its `p`.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> failures = fit.misfit().query("p < 0.01")
        """
        return self._table("misfit")

    @property
    def findings(self) -> list[Finding]:
        """All that the fit says about itself, the gravest first. Reading this runs the predictive checks."""
        findings = self._result.findings + self._review.findings()
        return sorted(findings, key=lambda finding: ["untrusted", "warning", "note"].index(finding.level))

    @property
    def trustworthy(self) -> bool:
        """False if the sampler did not converge, or a free parameter or a mixture's component is not identified."""
        return self._result.trustworthy

    @property
    def data(self) -> Choices:
        """The choices that were fitted."""
        return Choices(self._result.tables["trials"], self._result.tables["left_out"])

    @property
    def about(self) -> dict[str, Any]:
        """How the fit was made: task, model, priors, factor levels, centring, sampler, seed and versions."""
        return copy.deepcopy(self._result.about)

    def _table(self, name: str) -> pd.DataFrame:
        return self._review.table(name).copy()


def review_of(fit: FitTables) -> Review:
    """A fit's `result` and model, for the rest of the package. As a function, this stays out of the public surface."""
    return fit._review
