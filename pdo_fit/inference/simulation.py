"""Simulate a study: lay out each participant's trials, choose their true values, and play."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pdo_fit.choices.cells import column_name
from pdo_fit.choices.table import Choices
from pdo_fit.errors import InputError, listed
from pdo_fit.inference.defaults import link_centres, open_parameters, resolve
from pdo_fit.inference.fitting import check_count
from pdo_fit.inference.hierarchy import prior_draws
from pdo_fit.inference.laying_out import lay_out
from pdo_fit.inference.layout import Draw, Layout
from pdo_fit.inference.setup import Setup
from pdo_fit.inference.simulator import play
from pdo_fit.inference.specification import Specification
from pdo_fit.inference.truth import Assigned, assign, parameter_columns
from pdo_fit.tasks.task import Task

DEFAULT_PARTICIPANTS = 40
MAX_TRIALS = 20_000_000


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated study.

    Attributes:
        choices: One row a trial, as a choices file has them.
        truth: Each participant's true values on the natural scale, with a row for each set of covariates that moves
            them.
    """

    choices: pd.DataFrame
    truth: pd.DataFrame


def schedule(
    task: Task, design: pd.DataFrame, participants: int | None, people: pd.DataFrame | None, rng: np.random.Generator
) -> pd.DataFrame:
    """Each participant's trials, without moves. `people` names the participants, and may add covariates."""
    roster = _roster(
        participants, [table for table in (people, design) if table is not None and "participant" in table]
    )
    rows = design.drop(columns="repeats", errors="ignore")
    repeats = design["repeats"] if "repeats" in design else pd.Series(1, design.index)
    if (total := float(repeats.sum()) * (1 if "participant" in design else len(roster))) > MAX_TRIALS:
        raise InputError(f"That is {total:,.0f} trials, and a simulation may have {MAX_TRIALS:,}.")
    rows = rows.loc[rows.index.repeat(repeats)]
    trials = roster.merge(rows, on="participant") if "participant" in design else roster.merge(rows, how="cross")
    if people is not None:
        trials = trials.merge(people[["participant", *people.columns.difference(trials.columns, sort=False)]])
    order = trials["trial"] if "trial" in trials else rng.random(len(trials))
    blocks = [pd.factorize(trials[name])[0] for name in ("session", "participant") if name in trials]
    trials = trials.iloc[np.lexsort([order, *blocks])].reset_index(drop=True)
    if "trial" not in trials:
        trials["trial"] = trials.groupby("participant").cumcount() + 1
    # A file has to state what a reader would not assume, and stands alone better if it states the settings too.
    stated = {
        name: task._complete({})[name]
        for name, each in task.conditions.items()
        if each.required or name in task.settings
    }
    trials = trials.assign(**{name: value for name, value in stated.items() if name not in trials})
    leading = [name for name in ("participant", "session", "trial") if name in trials]
    return trials[[*leading, *trials.columns.difference(leading, sort=False)]]


def _roster(participants: int | None, tables: list[pd.DataFrame]) -> pd.DataFrame:
    if participants is not None:
        check_count("participants", participants, 1)
    if not tables:
        if (count := participants or DEFAULT_PARTICIPANTS) > MAX_TRIALS:
            raise InputError(f"That is {count:,} participants, and a simulation may have {MAX_TRIALS:,} trials.")
        return pd.DataFrame({"participant": [f"p{i + 1:0{max(len(str(count)), 2)}}" for i in range(count)]})
    names = tables[0]["participant"].unique()
    if odd := set(names) ^ set(tables[-1]["participant"]):
        raise InputError(
            f"The design and the participants' table differ in {listed(sorted(odd))}. List everyone in both."
        )
    if participants not in (None, len(names)):
        raise InputError(
            f"You asked for {participants} participants, but the table names {len(names)}. Leave the number out."
        )
    return pd.DataFrame({"participant": names})


def people_of(spec: Specification, truth: pd.DataFrame | None, covariates: pd.DataFrame | None) -> pd.DataFrame | None:
    """One row a participant: `covariates`, and the columns of `truth` that are not parameters and do not change."""
    if truth is None:
        return covariates
    rest = truth.drop(columns=list(parameter_columns(spec.player, truth).values()))
    steady = [name for name in rest if name == "participant" or rest.groupby("participant")[name].nunique().max() <= 1]
    people = rest[steady].drop_duplicates("participant")
    if covariates is None:
        return people
    return people.merge(
        covariates[["participant", *covariates.columns.difference(people.columns, sort=False)]], how="left"
    )


def settle(spec: Specification, trials: pd.DataFrame) -> Setup:
    """Resolve a model's defaults for a design, on a pilot study played at the centres of the priors."""
    player, centres = spec.player, link_centres(spec, trials)
    names = [name for name in (*player.agent.free, *spec.free) if name not in spec.fixed]
    natural = np.reshape([player.parameters[name].link.inverse(centres[name]) for name in names], (-1, 1))
    values = Assigned(names, natural, np.zeros(len(trials), int))
    return resolve(spec, Choices(play(player, trials, values, spec.fixed, np.random.default_rng(0))))


@dataclass(frozen=True, eq=False)
class Study:
    """A study to simulate. Without `truth`, values come from the prior."""

    spec: Specification
    design: pd.DataFrame
    participants: int | None = None
    truth: pd.DataFrame | None = None
    covariates: pd.DataFrame | None = None

    def trials(self, rng: np.random.Generator) -> pd.DataFrame:
        people = people_of(self.spec, self.truth, self.covariates)
        return schedule(self.spec.player.task, self.design, self.participants, people, rng)

    @cached_property
    def pilot(self) -> Setup:
        """The model as it would be fitted to the study."""
        return settle(self.spec, self.trials(np.random.default_rng(0)))

    def simulate(self, rng: np.random.Generator) -> Simulation:
        spec, trials = self.spec, self.trials(rng)
        if self.truth is None and any(name not in spec.fixed for name in open_parameters(spec)):
            layout = lay_out(self.pilot.spec, trials)
            return from_draw(self.pilot.spec, layout, prior_draws(layout, rng), trials, rng)
        # What the model fixes overrides the table, as flags override files.
        table = trials[["participant"]].drop_duplicates(ignore_index=True) if self.truth is None else self.truth
        table = table.assign(**{column_name(name): value for name, value in spec.fixed.items()})
        return Simulation(play(spec.player, trials, assign(spec.player, trials, table), spec.fixed, rng), table)


def from_draw(
    spec: Specification, layout: Layout, draw: Draw, trials: pd.DataFrame, rng: np.random.Generator
) -> Simulation:
    profiles, profile = layout.profiles_of(trials)
    links = [spec.player.parameters[name].link for name in layout.parameters]
    natural = np.stack([link.inverse(row) for link, row in zip(links, layout.link_values(draw, profiles), strict=True)])
    used = [
        "participant",
        *(variable.column for variable in layout.codings),
        *(c for cs in layout.groupings.values() for c in cs),
    ]
    truth = trials[list(dict.fromkeys(used))].iloc[np.unique(profile, return_index=True)[1]].reset_index(drop=True)
    truth = truth.assign(**dict(zip(layout.parameters, natural, strict=True)), **spec.fixed)
    return Simulation(
        play(spec.player, trials, Assigned(list(layout.parameters), natural, profile), spec.fixed, rng), truth
    )


def from_posterior(setup: Setup, draws: Draw, design: pd.DataFrame | None, rng: np.random.Generator) -> Simulation:
    """The fitted participants at one of `[chain, draw]`.

    On a new design they keep what was constant for each of them.
    """
    trials = setup.data.table
    if design is not None:
        by_person = trials.filter(regex=r"^(?!(action|observation|forced)_\d+$|trial$|session$)").groupby(
            "participant", sort=False
        )
        people = by_person.first().loc[:, by_person.nunique(dropna=False).max() == 1].reset_index()
        trials = schedule(setup.spec.player.task, design, None, people, rng)
    draw = draws.at(*rng.integers(draws.shared.shape[:2]))
    return from_draw(setup.spec, setup.layout, draw, trials, rng)
