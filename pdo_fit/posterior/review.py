"""What follows sampling: the derived tables, each made when it is first needed, and the findings drawn from them."""

from contextlib import suppress

import pandas as pd

from pdo_fit.errors import Finding
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.pomdp.task import Task
from pdo_fit.posterior import (
    alternatives,
    chance,
    contrasts,
    decisions,
    derived,
    predictive_checks,
    records,
    regressors,
)
from pdo_fit.posterior.result import Result
from pdo_fit.posterior.summaries import marked

_ALWAYS_STORED = ("contrasts", "checks", "derived", "decompose")


class Review:
    """Adds tables to a result. The model is rebuilt from a stored result only if a table is missing."""

    def __init__(self, result: Result, conditioned: ConditionedModel | None, task: Task | None) -> None:
        self.result, self.progress = result, False
        self._conditioned, self._task = conditioned, task
        # A stored fit that has its predictive checks has all the checks of the release that made it.
        self._checked = "misfit" in result.tables

    @property
    def conditioned(self) -> ConditionedModel:
        if self._conditioned is None:
            self._conditioned = records.restore(self.result, self._task)
        self._conditioned = records.up_to_date(self._conditioned, self.result)
        return self._conditioned

    def table(self, name: str) -> pd.DataFrame:
        if name not in self.result.tables:
            self._keep(self._make(name))
        return self.result.tables[name]

    def contrasts(self) -> pd.DataFrame:
        """The contrasts, with the fixed parameters that the data offer as other explanations."""
        table = self.table("contrasts")
        if len(table) and not self._checked:
            self.table("alternatives")
        if "alternatives" not in self.result.tables:
            return table.copy()
        return alternatives.with_rivals(table, self.table("alternatives"))

    def decompose_with(self, draws: int) -> None:
        self._keep({"decompose": derived.decompose(self.conditioned, self.result.draws, self.progress, draws)})

    def missing(self) -> list[str]:
        """The tables that every finished file has, and this result lacks."""
        return [name for name in _ALWAYS_STORED if name not in self.result.tables]

    def complete(self) -> None:
        """Make every table that the report needs."""
        self.findings()
        for name in self.missing():
            self.table(name)
        if self.result.about["model"]["learns"] and not self._checked:
            with suppress(regressors.TooManyRowsError):
                self.table("regressors")

    def findings(self) -> list[Finding]:
        self.table("misfit")
        return self._findings()

    def warnings(self) -> list[Finding]:
        """The warnings among `findings`. Where the group passes its predictive checks, these are cut short."""
        if not predictive_checks.group_passes(self.conditioned, self.result.draws, self.result.about["seed"]):
            self.table("misfit")
        return [each for each in self._findings() if each.level != "note"]

    def _findings(self) -> list[Finding]:
        tables = self.result.tables
        if not self._checked:
            self.table("chance")
            if len(self.table("contrasts")) or (
                "misfit" in tables and len(predictive_checks.group_failures(tables["misfit"]))
            ):
                self.table("alternatives")
        findings, what_to_free = [], ""
        if "alternatives" in tables:
            formulas = {name: free["formula"] for name, free in self.result.about["model"]["free"].items()}
            findings += alternatives.rival_findings(tables["alternatives"], formulas)
            what_to_free = alternatives.what_to_free(tables["alternatives"])
        if "chance" in tables:
            findings += chance.chance_findings(tables["chance"], self.result.about["model"])
        if "misfit" in tables:
            findings += predictive_checks.misfit_findings(tables["misfit"], what_to_free)
        return findings

    def _make(self, name: str) -> dict[str, pd.DataFrame]:
        conditioned, draws, progress = self.conditioned, self.result.draws, self.progress
        if name in ("checks", "misfit"):
            rates, misfit = predictive_checks.checks(conditioned, draws, self.result.about["seed"], progress)
            return {"checks": rates, "misfit": misfit}
        makers = {
            "contrasts": lambda: contrasts.contrasts(conditioned, draws),
            "alternatives": lambda: alternatives.alternatives(conditioned, draws, self.table("contrasts"), progress),
            "chance": lambda: chance.against_chance(conditioned, draws),
            "derived": lambda: derived.derived(conditioned, draws, progress),
            "decompose": lambda: derived.decompose(conditioned, draws, progress),
            "decisions": lambda: decisions.decisions(conditioned, draws, progress),
            "regressors": lambda: regressors.regressors(conditioned, draws, progress),
        }
        return {name: makers[name]()}

    def _keep(self, tables: dict[str, pd.DataFrame]) -> None:
        self.result.tables.update({name: marked(table, self.result.approximate) for name, table in tables.items()})
