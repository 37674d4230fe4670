"""Accept data and designs in any of the forms that users hold them."""

from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd

from pdo_fit.choices.design import read_design, read_participant_table
from pdo_fit.choices.reader import read_choices
from pdo_fit.choices.table import Choices
from pdo_fit.files import PathLike
from pdo_fit.inference.specification import Specification
from pdo_fit.tasks.task import Task

Table: TypeAlias = PathLike | pd.DataFrame
DEFAULT_TRIALS = 200


def as_choices(data: Any, spec: Specification) -> Choices:
    """Choices that have been checked against this model's very task."""
    task = spec.player.task
    if not isinstance(data, Choices):
        return read_choices(data, task)
    return (
        data
        if data._task is task
        else replace(read_choices(data.table, task), left_out=data.left_out, _origin=data._origin)
    )


def as_design(design: Table | None, task: Task) -> pd.DataFrame:
    return pd.DataFrame({"repeats": [DEFAULT_TRIALS]}) if design is None else read_design(design, task)


def as_people(table: Table | None, repeats: bool = False) -> pd.DataFrame | None:
    return None if table is None else read_participant_table(table, repeats=repeats)
