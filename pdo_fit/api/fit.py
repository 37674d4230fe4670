"""`Fit`: a posterior, and what can be read from it."""

from typing import Any

import numpy as np

from pdo_fit.api.inputs import Table, as_design
from pdo_fit.arviz_compat import inference_data
from pdo_fit.errors import check_count
from pdo_fit.files import PathLike
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.hierarchy import prior_draws
from pdo_fit.pomdp.task import Task
from pdo_fit.posterior import arviz_groups, storage
from pdo_fit.posterior.fit import settle_seed
from pdo_fit.posterior.fit_tables import FitTables
from pdo_fit.posterior.result import ARVIZ_GROUPS, Result
from pdo_fit.simulation import study


class Fit(FitTables):
    """What `Model.fit` and `load` return. Tables are DataFrames, in which `lower` and `upper` bound the central 95%.

    Example:
        >>> drug = pd.DataFrame({"drug": ["placebo", "active"]})
        >>> design = drug.merge(pd.DataFrame({"cue_cost": [0, 2], "repeats": 15}), how="cross")
        >>> beta = pf.Free("1 + drug + (1|participant)", mean="Normal(0, 0.5)")
        >>> model = pf.Model(pf.tasks.cue_bandit(), parameters={"beta": beta})
        >>> model.simulate(design, 5, seed=1).choices.to_csv("choices.csv", index=False)
        >>> fit = model.fit("choices.csv", draws=200, method="map", seed=1, progress=False)
        >>> fit
        <Fit of pdo in cue_bandit: 300 trials, approximate (map)>
        >>> fit.save("fit.nc")
    """

    @property
    def idata(self) -> Any:
        """ArviZ's own object: `InferenceData` under ArviZ 0.x, and a `DataTree` from 1.0."""
        groups = {name: group for name, group in self._result.groups.items() if name in ARVIZ_GROUPS}
        return inference_data({**groups, "observed_data": _observed(self._result)}, storage.attributes(self._result))

    def add_log_likelihood(self, draws: int | None = None) -> None:
        """Add each trial's log-likelihood to `idata`, at 8 bytes for each trial and draw.

        Args:
            draws: How many of each chain to use. By default, all.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> fit.add_log_likelihood(draws=10)
            >>> fit.idata["log_likelihood"].sizes["draw"]
            10
        """
        length = self._result.draws.group_level.shape[1]
        check_count("draws", length if draws is None else draws, 1)
        self._result.groups["log_likelihood"] = arviz_groups.log_likelihood(
            self._conditioned, self._result.draws, draws or length
        )

    def add_predictive(self, draws: int = 50) -> None:
        """Add prior and posterior replicates of every choice to `idata`.

        Args:
            draws: How many replicates for each chain.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> fit.add_predictive(draws=10)
            >>> fit.idata["posterior_predictive"].sizes["draw"]
            10
        """
        check_count("draws", draws, 1)
        rng = np.random.default_rng(self._result.about["seed"])
        sources = {"posterior": self._result.draws, "prior": prior_draws(self._conditioned.regression, rng, 1, draws)}
        for name, source in sources.items():
            self._result.groups[f"{name}_predictive"] = arviz_groups.predictive(self._conditioned, source, draws, rng)

    def simulate(self, design: Table | None = None, *, seed: int | None = None) -> study.Simulation:
        """The same participants again, at one random draw of the posterior, on their own trials or on a new design.

        Args:
            design: A table of conditions. Without one, the trials that were fitted, from the starts that people saw.
            seed: The same seed gives the same study.

        Returns:
            The simulated `choices`, and the `truth` behind them.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> len(fit.simulate(seed=1).choices)
            300
        """
        design = None if design is None else as_design(design, self._conditioned.spec.bound.task)
        return study.from_posterior(
            self._conditioned, self._result.draws, design, np.random.default_rng(settle_seed(seed))
        )

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page.

        Args:
            path: The file to write. It is written whole or not at all.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> fit.report("report.html")
        """
        from pdo_fit.report.fit_page import write_report  # matplotlib is slow to import

        write_report(self, path)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `load` and ArviZ open. It holds the report's tables, which then need no task.

        The draws are written before any table is worked out, so an interruption does not lose them.

        Args:
            path: The file to write. It is written whole or not at all.

        Example:
            >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
            >>> fit.save("copy.nc")
        """
        if self._review.missing():
            write_as_it_stands(self._result, path)
        self._review.complete()
        write_as_it_stands(self._result, path)

    @property
    def _conditioned(self) -> ConditionedModel:
        return self._review.conditioned


def write_as_it_stands(result: Result, path: PathLike) -> None:
    """Write `fit.nc` with the tables that there are so far."""
    storage.save(result, path, _observed(result))


def _observed(result: Result) -> Any:
    task = result.about["task"]
    return arviz_groups.observed(result.tables["trials"], task["actions"], task["horizon"])


def load(path: PathLike, task: Task | None = None) -> Fit:
    """Open a saved fit. No code is run. Only simulating from a fit of your own task, or adding to it, needs `task`.

    Args:
        path: A file that `Fit.save` or `pdo-fit fit` wrote.
        task: The task that was fitted, if it is your own.

    Returns:
        The fit, with its draws and tables.

    Example:
        >>> fit = pf.load("fit.nc")  # saved in the example of `Fit`
        >>> fit.data
        <Choices: 300 trials of 5 participants>
    """
    return Fit(storage.load(path), task=task)
