"""`Model`: a task, an agent, and what is fixed or free."""

import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.agents.player import player_for
from pdo_fit.agents.registry import find_agent
from pdo_fit.api.fit import Fit
from pdo_fit.api.inputs import Table, as_choices, as_design, as_people
from pdo_fit.choices.table import Choices
from pdo_fit.errors import FitWarning
from pdo_fit.inference import fitting, hierarchy, scoring, simulation
from pdo_fit.inference.defaults import resolve
from pdo_fit.inference.findings import Finding
from pdo_fit.inference.fitting import Sampler, settle_seed
from pdo_fit.inference.simulation import Simulation
from pdo_fit.inference.specification import Free, Specification
from pdo_fit.studies import recovery
from pdo_fit.tasks.quantities import Array
from pdo_fit.tasks.task import Task


class Model:
    """A model of how participants choose in a task.

    Args:
        task: What they faced.
        agent: The theory of how they chose.
        parameters: A number fixes a parameter, and `Free(...)` estimates it. Of those not named, β and the habits are
            free, and so are the task's utility parameters where the data identify them.
        correlate: Parameters whose participant effects may correlate, or True for all.
        levels: For a column, its levels with the reference first. This also makes a numeric column a factor.
    """

    def __init__(
        self,
        task: Task,
        agent: str = "pdo",
        parameters: Mapping[str, Free | float] | None = None,
        *,
        correlate: bool | Sequence[str] = False,
        levels: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self.task = task
        self._spec = Specification(player_for(task, find_agent(agent)), dict(parameters or {}), correlate, levels or {})

    def __repr__(self) -> str:
        return f"<Model: {self._spec.player.agent.name} in {self.task.name}>"

    def fit(
        self,
        data: Any,
        *,
        seed: int | None = None,
        chains: int = Sampler.chains,
        draws: int = Sampler.draws,
        warmup: int = Sampler.warmup,
        target_accept: float | None = None,
        method: str = "nuts",
        parameterisation: str = "whitened",
        progress: bool = True,
    ) -> Fit:
        """Sample the posterior. Anything that casts doubt on it is raised as a `FitWarning`.

        Args:
            data: `Choices`, or anything that `read_choices` reads.
            seed: The same seed gives the same draws. Without one, a fresh seed is drawn and recorded.
            chains: How many chains to run.
            draws: The draws kept from each.
            warmup: The transitions that each spends on tuning.
            target_accept: NUTS's target. By default 0.8, then 0.95 and 0.99 if there are divergences.
            method: "nuts", or for a quick and approximate look "map" or "svi".
            parameterisation: "whitened", or the slower "plain" non-centred form of the same posterior.
            progress: Show notes and a progress bar on standard error.
        """
        sampler, seed = Sampler(method, chains, draws, warmup, target_accept, parameterisation), settle_seed(seed)
        setup = resolve(self._spec, as_choices(data, self.task))
        _tell(setup.findings, progress)
        result = fitting.fit(setup, sampler, seed, progress)
        _tell(result.findings[len(setup.findings) :], progress)
        return Fit(result, setup=setup)

    def log_likelihood(self, data: Any, truth: Table | None = None, /, **values: Array) -> Array:
        """The log-likelihood of each trial, in the order of `data.table`. It is differentiable in `values`.

        Args:
            data: `Choices`, or anything that `read_choices` reads.
            truth: A table with `participant` and a column for each parameter.
            **values: For each parameter, a number, or an array with one for each of `data.participants`. The rest are
                as the model fixes them, or at their defaults.
        """
        return scoring.score(self._spec, as_choices(data, self.task), as_people(truth, repeats=True), values)[0]

    def numpyro_model(self, data: Any) -> Callable[[], Any]:
        """The model with its data, as a plain NumPyro model that takes no arguments."""
        setup = resolve(self._spec, as_choices(data, self.task))
        _tell(setup.findings, progress=False)
        return partial(hierarchy.numpyro_model, setup)

    def simulate(
        self,
        design: Table | None = None,
        participants: int | None = None,
        *,
        seed: int | None = None,
        truth: Table | None = None,
        covariates: Table | None = None,
    ) -> Simulation:
        """Simulate a study.

        Args:
            design: A table of conditions. Without one, 200 trials under the task's settings and defaults.
            participants: How many: 40, unless a table names them.
            seed: The same seed gives the same study.
            truth: A table of true values. Without one they are drawn from the prior, population first.
            covariates: A table with one row a participant.
        """
        simulate, _ = self._simulator(design, participants, truth, covariates)
        return simulate(np.random.default_rng(settle_seed(seed)))

    def recover(
        self,
        design: Table | None = None,
        participants: int | None = None,
        *,
        replicates: int = 1,
        seed: int | None = None,
        truth: Table | None = None,
        covariates: Table | None = None,
        progress: bool = True,
        **sampler: Any,
    ) -> recovery.Recovery:
        """Simulate `replicates` studies as `simulate` does, fit each with the settings of `fit`, and score the
        estimates.
        """
        settings, seed = Sampler(**sampler), settle_seed(seed)
        simulate, settle = self._simulator(design, participants, truth, covariates)
        pilot = settle()
        result = recovery.recover(pilot.spec, simulate, replicates, settings, seed, progress, list(pilot.findings))
        _tell(result.findings, progress)
        return result

    def _totals(self, data: Choices, truth: Table | None) -> pd.DataFrame:
        """Each participant's number of choices and log-likelihood."""
        loglik, choices = scoring.score(self._spec, data, as_people(truth, repeats=True), {})
        trials = data.table[["participant"]].assign(choices=choices, loglik=np.asarray(loglik))
        return trials.groupby("participant", sort=False, as_index=False).sum()

    def _simulator(
        self, design: Table | None, participants: int | None, truth: Table | None, covariates: Table | None
    ) -> Any:
        tables = as_people(truth, repeats=True), as_people(covariates)
        return simulation.simulator(self._spec, as_design(design, self.task), participants, *tables)


def _tell(findings: Sequence[Finding], progress: bool) -> None:
    for finding in findings:
        if finding.level != "note":
            warnings.warn(finding.message, FitWarning, stacklevel=3)
        elif progress:
            print(f"Note: {finding.message}", file=sys.stderr)
