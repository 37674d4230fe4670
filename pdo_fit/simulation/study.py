"""Simulate a study: choose each participant's true values, and play their trials."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.agents.mixture import BoundMixture, latent_shares
from pdo_fit.data.choices import Choices
from pdo_fit.data.tables.text_column import column_name
from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.likelihood.base import pick
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.defaults import link_centres, open_parameters, resolve
from pdo_fit.model.design_matrices import build_regression
from pdo_fit.model.given_values import Assigned, assign, parameter_columns
from pdo_fit.model.hierarchy import prior_draws
from pdo_fit.model.regression import Draw, Regression
from pdo_fit.model.specification import Specification
from pdo_fit.simulation.rollout import play
from pdo_fit.simulation.schedule import schedule

MEMBER = "agent"  # the column of a table of true values that names each participant's component


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated study.

    Attributes:
        choices: One row a trial, as a choices file has them.
        truth: Each participant's true values on the natural scale, with a row for each set of covariates that moves
            them. In a mixture over participants, `agent` names the component that each one followed.

    Example:
        >>> truth = pd.DataFrame({"participant": ["ann", "bo"], "beta": [0.5, 2.0]})
        >>> study = pf.Model(pf.tasks.cue_bandit()).simulate(pd.DataFrame({"repeats": [10]}), truth=truth, seed=1)
        >>> len(study.choices), list(study.truth["beta"])
        (20, [0.5, 2.0])
    """

    choices: pd.DataFrame
    truth: pd.DataFrame


def people_of(spec: Specification, truth: pd.DataFrame | None, covariates: pd.DataFrame | None) -> pd.DataFrame | None:
    """One row a participant: `covariates`, and the columns of `truth` that are not parameters and do not change."""
    if truth is None:
        return covariates
    rest = truth.drop(columns=list(parameter_columns(spec.bound, truth).values()))
    if latent_shares(spec.bound):
        rest = rest.drop(columns=MEMBER, errors="ignore")
    steady = [name for name in rest if name == "participant" or rest.groupby("participant")[name].nunique().max() <= 1]
    people = rest[steady].drop_duplicates("participant")
    if covariates is None:
        return people
    return people.merge(
        covariates[["participant", *covariates.columns.difference(people.columns, sort=False)]], how="left"
    )


def settle(spec: Specification, trials: pd.DataFrame) -> ConditionedModel:
    """Resolve a model's defaults for a design, on a pilot study played at the centres of the priors."""
    bound, centres = spec.bound, link_centres(spec, trials)
    names = [name for name in (*bound.agent.free, *spec.free) if name not in spec.fixed]
    natural = np.reshape([bound.parameters[name].link.inverse(centres[name]) for name in names], (-1, 1))
    values = Assigned(names, natural, np.zeros(len(trials), int))
    return resolve(spec, Choices(play(bound, trials, values, spec.fixed, np.random.default_rng(0))))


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
        # A study that was stored in format 1 goes on as it began, with random starts.
        design = self.design.drop(columns="observation_0", errors="ignore") if self.spec.format_1 else self.design
        return schedule(self.spec.bound.task, design, self.participants, people, rng)

    @cached_property
    def pilot(self) -> ConditionedModel:
        """The model as it would be fitted to the study."""
        return settle(self.spec, self.trials(np.random.default_rng(0)))

    def simulate(self, rng: np.random.Generator) -> Simulation:
        spec, trials = self.spec, self.trials(rng)
        if self.truth is None and any(name not in spec.fixed for name in open_parameters(spec)):
            regression = build_regression(self.pilot.spec, trials)
            return from_draw(self.pilot.spec, regression, prior_draws(regression, rng), trials, rng)
        # What the model fixes overrides the table, as flags override files.
        table = trials[["participant"]].drop_duplicates(ignore_index=True) if self.truth is None else self.truth
        table = table.assign(**{column_name(name): value for name, value in spec.fixed.items()})
        return play_out(spec.bound, trials, assign(spec.bound, trials, table), spec.fixed, table, rng)


def play_out(
    bound: BoundAgent,
    trials: pd.DataFrame,
    values: Assigned,
    fixed: Mapping[str, float],
    truth: pd.DataFrame,
    rng: np.random.Generator,
) -> Simulation:
    """`truth` has a row for each column of `values`. A mixture over participants first gives each a component."""
    if isinstance(bound, BoundMixture) and latent_shares(bound):
        members = _members(bound, values, fixed, truth, rng)
        others = [k for k, name in enumerate(values.names) if name not in bound.shares]
        names = [*(values.names[k] for k in others), *bound.shares]
        values = Assigned(names, np.vstack([values.natural[others], bound.certain_of(members)]), values.design_row)
        truth = truth.assign(**{MEMBER: np.array(bound.names, object)[members]})
    return Simulation(play(bound, trials, values, fixed, rng), truth)


def _members(
    bound: BoundMixture, values: Assigned, fixed: Mapping[str, float], truth: pd.DataFrame, rng: np.random.Generator
) -> np.ndarray:
    """The component in each row of `truth`: the one that it names, or one drawn by the participant's shares."""
    who = pd.factorize(truth["participant"])[0]
    first = np.unique(who, return_index=True)[1]
    if MEMBER in truth:
        named = truth[MEMBER].fillna("").astype(str)
        require_known(named.unique(), bound.names, "component", f"The column {MEMBER} of the table of parameters")
        chances = np.eye(len(bound.names))[pd.Index(bound.names).get_indexer(named)]
    else:
        log_shares = bound.log_shares(bound.complete({**fixed, **dict(zip(values.names, values.natural, strict=True))}))
        chances = np.exp([np.broadcast_to(each, len(truth)) for each in log_shares]).T
    if len(torn := truth["participant"][(chances != chances[first[who]]).any(axis=1)].unique()):
        raise InputError(
            f"In a mixture over participants each person has one {MEMBER} and one value of each share, but the table "
            f"of parameters gives several to {listed(torn)}."
        )
    return pick(rng, chances[first])[who]


def from_draw(
    spec: Specification, regression: Regression, draw: Draw, trials: pd.DataFrame, rng: np.random.Generator
) -> Simulation:
    design_rows, design_row = regression.design_rows_of(trials)
    links = [spec.bound.parameters[name].link for name in regression.parameters]
    natural = np.stack(
        [link.inverse(row) for link, row in zip(links, regression.link_values(draw, design_rows), strict=True)]
    )
    used = [
        "participant",
        *(variable.column for variable in regression.codings),
        *(c for cs in regression.groupings.values() for c in cs),
    ]
    truth = trials[list(dict.fromkeys(used))].iloc[np.unique(design_row, return_index=True)[1]].reset_index(drop=True)
    truth = truth.assign(**dict(zip(regression.parameters, natural, strict=True)), **spec.fixed)
    values = Assigned(list(regression.parameters), natural, design_row)
    return play_out(spec.bound, trials, values, spec.fixed, truth, rng)


def from_posterior(
    conditioned: ConditionedModel, draws: Draw, design: pd.DataFrame | None, rng: np.random.Generator
) -> Simulation:
    """The fitted participants at one of `[chain, draw]`.

    On a new design they keep what was constant for each of them. On their own trials they keep the starts that they
    saw, unless the state carries over from one trial to the next, so that a start follows from earlier choices.
    """
    trials = conditioned.data.table
    if design is not None:
        by_person = trials.filter(regex=r"^(?!(action|observation|forced)_\d+$|trial$|session$)").groupby(
            "participant", sort=False
        )
        people = by_person.first().loc[:, by_person.nunique(dropna=False).max() == 1].reset_index()
        trials = schedule(conditioned.spec.bound.task, design, None, people, rng)
    elif conditioned.spec.bound.task.between is not None:
        trials = trials.drop(columns="observation_0", errors="ignore")
    draw = draws.at(*rng.integers(draws.group_level.shape[:2]))
    return from_draw(conditioned.spec, conditioned.regression, draw, trials, rng)
