"""What formulas and priors meant in fits and studies stored in format 1. Their draws depend on it: do not mend it.

There, all brackets over one grouping were joined, and `formulae` expanded the terms and chose the columns. It
evaluates calls, so it sees aliases and never a user's text.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import formulae
import numpy as np
import pandas as pd

from pdo_fit.errors import InputError
from pdo_fit.model.formulas import Column, Formula, Term, Variable, Varying, formula_of, with_aliases
from pdo_fit.model.priors import Prior


@lru_cache(maxsize=256)
def parse_formula(text: str, where: str) -> Formula:
    safe, variables = with_aliases(text, where)
    independent = set(re.findall(r"\|\|\s*([v\d:\s]*\d)", safe))
    try:
        parsed = formulae.model_description(safe.replace("||", "|"))
    except Exception:  # formulae has no common base for its errors
        raise InputError(f"{where}: cannot read {text!r}.") from None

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
    return formula_of(tuple(term(each) for each in parsed.common_terms), varying, where)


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


def bounded(prior: Prior | None) -> Prior | None:
    """A TruncatedNormal's open end lay 1,000 standard deviations out."""
    if prior is None or not prior.open_ends:
        return prior
    loc, scale, low, high = prior.args
    low = loc - 1e3 * scale if "low" in prior.open_ends else low
    high = loc + 1e3 * scale if "high" in prior.open_ends else high
    return Prior(prior.family, (loc, scale, low, high))
