"""Accept data and designs in any of the forms that users hold them."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import pandas as pd

from pdo_fit.data.choices import Choices
from pdo_fit.data.design import read_design, read_participant_table
from pdo_fit.data.needs import suit
from pdo_fit.data.read import checked_against
from pdo_fit.files import PathLike
from pdo_fit.model.mixtures import needs_of
from pdo_fit.model.specification import Specification
from pdo_fit.pomdp.task import Task
from pdo_fit.simulation.study import Study

Table: TypeAlias = PathLike | pd.DataFrame
DEFAULT_TRIALS = 200


def as_choices(data: Any, spec: Specification, given: Iterable[tuple[str, Any]] = ()) -> Choices:
    """Choices that have been checked against this model's very task, and against what its answer depends on.

    `given` are the names and values of parameters that override the model's.
    """
    return suit(checked_against(data, spec.bound.task), needs_of(spec.bound, spec.parameters, spec.levels, given))


def as_design(design: Table | None, task: Task) -> pd.DataFrame:
    return pd.DataFrame({"repeats": [DEFAULT_TRIALS]}) if design is None else read_design(design, task)


def as_people(table: Table | None, repeats: bool = False) -> pd.DataFrame | None:
    return None if table is None else read_participant_table(table, repeats=repeats)


def as_study(
    spec: Specification, design: Table | None, participants: int | None, truth: Table | None, covariates: Table | None
) -> Study:
    tables = as_people(truth, repeats=True), as_people(covariates)
    return Study(spec, as_design(design, spec.bound.task), participants, *tables)
