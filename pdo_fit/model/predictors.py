"""Turn covariates into numbers: the levels of factors, and the centres of scores."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.errors import InputError, listed, require_known
from pdo_fit.model.formulas import Column, Variable

_CONTROLS = {"control", "controls", "placebo", "vehicle", "saline", "sham", "baseline", "healthy", "pre", "off", "none"}
_MOST_LEVELS = 50
_OUTCOME = re.compile(r"(action|observation|forced)_\d+")


@dataclass(frozen=True)
class Coding:
    """A factor has `levels`, the reference first. A score is `(value - centre) / unit`."""

    variable: Variable
    within: bool  # whether it changes within any participant
    levels: tuple[str, ...] = ()
    centre: float = 0.0
    unit: float = 1.0
    size: float = 1.0  # a typical difference in the coded values, which scales the default priors

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """A factor's level numbers, or a score's centred values."""
        values = covariate(table, self.variable.column)
        if not self.levels:
            return (_score(self.variable, values) - self.centre) / self.unit
        codes, names = _labels(values)
        require_known(names, self.levels, f"level of {self.variable.column}")
        return pd.Index(self.levels).get_indexer(names)[codes].astype(float)


def covariate(table: pd.DataFrame, name: str) -> pd.Series:
    """A column that a formula may use: present, complete and not an outcome."""
    usable = [column for column in table if not _OUTCOME.fullmatch(column)]
    if _OUTCOME.fullmatch(name):
        raise InputError(f"A formula uses {name}, which is part of the trial that it is to explain. Remove it.")
    require_known([name], usable, "column", "A formula")
    if (missing := table[name].isna()).any():
        who = listed(table["participant"][missing].unique())
        raise InputError(
            f"A formula uses {name}, which is empty on {missing.sum():,} trials of {who}. Fill it in, or leave them "
            "out with [keep]."
        )
    return table[name]


def code(variable: Variable, table: pd.DataFrame, levels: Mapping[str, Sequence[Any]]) -> Coding:
    """Decide from the data how a variable is coded. `levels` orders a factor's levels, and makes a number a factor.

    A pandas category is a factor too. An ordered one gives the order of the levels that `levels` leaves out.
    """
    name = variable.column
    values = covariate(table, name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        in_order = values.cat.remove_unused_categories().cat.categories if values.cat.ordered else []
        levels = {name: [*levels.get(name, ()), *in_order]}
    pairs = pd.DataFrame({"who": table["participant"], "value": values}).drop_duplicates()
    within = bool(pairs["who"].duplicated().any())
    if pairs["value"].nunique() < 2:
        raise InputError(
            f"A formula uses {name}, but it is {values.iloc[0]} on every trial. Remove it from the formula."
        )
    numeric = pd.api.types.is_numeric_dtype(values)
    if variable.function in ("scale", "log") or (numeric and not variable.function and name not in levels):
        scores = _score(variable, pairs["value"])
        two_valued = len(np.unique(scores)) == 2 and variable.function != "scale"
        centre, size = (scores.min(), np.ptp(scores)) if two_valued else (scores.mean(), scores.std(ddof=1))
        unit = size if variable.function == "scale" else 1.0
        return Coding(variable, within, centre=float(centre), unit=float(unit), size=float(size / unit))

    found = _labels(pairs["value"])[1]
    numerals = pd.to_numeric(pd.Series(found), errors="coerce").notna()
    if not variable.function and name not in levels and name != "session" and 2 < numerals.sum() < len(found):
        text = listed(f"'{label}'" for label, number in zip(found, numerals, strict=True) if not number)
        raise InputError(
            f"A formula uses {name}, which holds numbers but also {text}. Mend those, or write factor({name})."
        )
    if len(found) > _MOST_LEVELS:
        raise InputError(
            f"{name} has {len(found)} levels, and a predictor may have {_MOST_LEVELS}. Use (1|{name}) instead."
        )
    first = [_label(level) for level in levels.get(name, ())]
    require_known(first, found, "level", f"The levels of {name}")
    rest = sorted(found, key=lambda label: (label.casefold() not in _CONTROLS, _natural(label)))
    return Coding(variable, within, tuple(dict.fromkeys([*first, *rest])))


def grouping_labels(table: pd.DataFrame, grouping: tuple[str, ...]) -> np.ndarray:
    """Each row's level of a grouping such as `litter` or `site:litter`."""
    parts = [np.array(names, object)[codes] for codes, names in (_labels(covariate(table, name)) for name in grouping)]
    return parts[0] if len(parts) == 1 else np.array([":".join(row) for row in zip(*parts, strict=True)], object)


def column_label(column: Column, codings: Mapping[Variable, Coding]) -> str:
    """Such as `Intercept`, `age` or `drug[active]:group[patient]`."""
    parts = (str(each) if level is None else f"{each}[{codings[each].levels[level]}]" for each, level in column)
    return ":".join(parts) or "Intercept"


def column_values(column: Column, coded: pd.DataFrame) -> np.ndarray:
    """A column of the design matrix, from the coded variables."""
    product = np.ones(len(coded))
    for variable, level in column:
        values = coded[key(variable)].to_numpy()
        product *= values if level is None else values == level
    return product


def key(variable: Variable) -> str:
    """The variable's column in a table of coded values."""
    return f"{variable.function}({variable.column})"


def without_categories(values: pd.Series) -> pd.Series:
    return values.astype(values.cat.categories.dtype) if isinstance(values.dtype, pd.CategoricalDtype) else values


def _score(variable: Variable, values: pd.Series) -> np.ndarray:
    values = without_categories(values)
    if not pd.api.types.is_numeric_dtype(values):
        raise InputError(f"A formula uses {variable} as a number, but it holds text such as '{values.iloc[0]}'.")
    if variable.function == "log" and (values <= 0).any():
        raise InputError(f"A formula uses {variable}, but {variable.column} goes down to {values.min():g}.")
    return np.log(values.to_numpy(float)) if variable.function == "log" else values.to_numpy(float)


def _labels(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = pd.factorize(values)
    return codes, [_label(value) for value in distinct]


def _label(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _natural(label: str) -> list[tuple[float, str]]:
    return [
        (float(n), "") if n else (np.inf, text) for n, text in re.findall(r"(^-?\d+\.?\d*|\d+)|(\D)", label.casefold())
    ]
