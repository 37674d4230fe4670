"""Read a mixed-model formula.

`formulae` evaluates calls, so it never sees a user's text: each variable is swapped for an alias first, and anything
but variables, a few functions and the formula operators is refused.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import formulae
import numpy as np
import pandas as pd

from pdo_fit.choices.cells import column_name
from pdo_fit.errors import InputError, require_known

FUNCTIONS = {"factor": "factor", "C": "factor", "scale": "scale", "center": "", "centre": "", "log": "log"}
_VARIABLE = re.compile(r"([^\W\d]\w*)\s*\(\s*([^\W\d]\w*)\s*\)|([^\W\d]\w*)")
_MOST_CHARACTERS, _MOST_CROSSINGS = 500, 6


class Variable(NamedTuple):
    """A column of the data, perhaps under a function."""

    column: str
    function: str = ""

    def __str__(self) -> str:
        return f"{self.function}({self.column})" if self.function in ("scale", "log") else self.column


Term = tuple[Variable, ...]  # a product of variables; () is the intercept
Column = tuple[tuple[Variable, int | None], ...]  # a product of numeric variables (None) and levels of factors


class Varying(NamedTuple):
    """The terms that vary over the levels of one grouping, such as `(1 + drug|participant)`."""

    grouping: tuple[str, ...]
    terms: tuple[Term, ...]
    correlated: bool


@dataclass(frozen=True)
class Formula:
    """`separate` means `0 + participant`: the intercept among `terms` is then each participant's own."""

    terms: tuple[Term, ...]
    varying: tuple[Varying, ...]
    separate: bool

    @property
    def variables(self) -> list[Variable]:
        terms = [*self.terms, *(term for group in self.varying for term in group.terms)]
        return list(dict.fromkeys(variable for term in terms for variable in term))


@lru_cache(maxsize=256)
def parse_formula(text: str, where: str) -> Formula:
    example = 'such as "1 + group + drug + (1 + drug|participant)"'
    if len(text) > _MOST_CHARACTERS or len(re.findall(r"[*/]|\)\s*:", text)) > _MOST_CROSSINGS:
        raise InputError(
            f"{where} is too large: use at most {_MOST_CHARACTERS} characters and {_MOST_CROSSINGS} crossings."
        )
    aliases: dict[Variable, str] = {}

    def alias(match: re.Match[str]) -> str:
        require_known(filter(None, [match[1]]), FUNCTIONS, "function", where)
        variable = Variable(column_name(match[2] or match[3]), FUNCTIONS.get(match[1], ""))
        return aliases.setdefault(variable, f"v{len(aliases)}")

    safe = _VARIABLE.sub(alias, re.sub(r"^\s*\w*\s*~", "", text))
    if not re.fullmatch(r"(?:\bv\d+\b(?!\s*\()|\b[01]\b|\*(?!\*)|[\s+\-:/|()])+", safe):
        raise InputError(f"{where}: cannot read {text!r}. Use column names with + * : / | and brackets, {example}.")
    independent = set(re.findall(r"\|\|\s*([v\d:\s]*\d)", safe))
    try:
        parsed = formulae.model_description(safe.replace("||", "|"))
    except Exception:  # formulae has no common base for its errors
        raise InputError(
            f"{where}: cannot read {text!r}. Check its brackets and operators against a formula {example}."
        ) from None

    variables = {name: variable for variable, name in aliases.items()}

    def term(parsed_term: Any) -> Term:
        return tuple(variables[name] for name in re.findall(r"v\d+", parsed_term.name))

    groups: dict[str, list[Term]] = {}
    for each in parsed.group_terms:
        groups.setdefault(each.factor.name, []).append(term(each.expr))
    varying = tuple(
        Varying(
            tuple(variables[name].column for name in factor.split(":")),
            tuple(terms),
            factor not in {re.sub(r"\s", "", name) for name in independent},
        )
        for factor, terms in groups.items()
    )
    return _with_separate(tuple(term(each) for each in parsed.common_terms), varying, where)


def _with_separate(terms: tuple[Term, ...], varying: tuple[Varying, ...], where: str) -> Formula:
    own = (Variable("participant"),)
    separate = own in terms and () not in terms
    formula = Formula(tuple(() if separate and term == own else term for term in terms), varying, separate)
    if any(variable.column == "participant" for variable in formula.variables) or (
        separate and any(group.grouping == ("participant",) for group in varying)
    ):
        raise InputError(
            f'{where}: write "0 + participant" to fit each alone, or "1 + (1|participant)" for a population.'
        )
    if not formula.terms:
        raise InputError(f'{where} has no intercept and no predictor. Start it with "1 + ".')
    return formula


def columns_of(terms: tuple[Term, ...], n_levels: Mapping[Variable, int]) -> list[Column]:
    """The design matrix's columns under treatment coding. Variables that are not in `n_levels` are numeric."""
    variables = list(dict.fromkeys(variable for term in terms for variable in term))
    if not variables:
        return [()]
    rows = np.arange(max([2, *(n_levels.get(variable, 0) for variable in variables)]))
    frame = pd.DataFrame(
        {
            f"v{i}": pd.Categorical(rows % n_levels[each], ordered=True) if each in n_levels else rows * 1.0
            for i, each in enumerate(variables)
        }
    )
    products = [":".join(f"v{variables.index(variable)}" for variable in term) for term in terms if term]
    names = formulae.design_matrices(" + ".join(["1" if () in terms else "0", *products]), frame).common.as_dataframe()
    return [
        tuple(
            (variables[int(i)], int(level) if level else None) for i, level in re.findall(r"v(\d+)(?:\[(\d+)\])?", name)
        )
        for name in names.columns
    ]
