"""Warn of formulas and covariates that can give a confident wrong effect."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from pdo_fit.agents.mixture import latent_shares
from pdo_fit.errors import Finding, listed
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.formulas import Formula, Term, Variable
from pdo_fit.model.predictors import key, without_categories
from pdo_fit.model.regression import PARTICIPANT, Regression

_COUNTERS = ("trial", "block", "session")
_MOST_CODES = 5
_BETWEEN_SHARE = 0.25  # of a predictor's variance, past which its effect rests on comparing participants
_MISSING_CODE = re.compile(r"-?(9+|9{2,}[78]|7{2,}|8{2,})|-1")


def formula_findings(conditioned: ConditionedModel) -> list[Finding]:
    regression, findings = conditioned.regression, list(_of_covariates(conditioned))
    if len(regression.participants) == 1:
        message = "With one participant there is no population, so no spread is estimated."
        return [Finding("note", "one_participant", message), *findings]
    for name, formula in conditioned.spec.formulas.items():
        if name in latent_shares(conditioned.spec.bound):
            continue  # its evidence is counted by participant already
        varying = [
            term for each in formula.varying if _is_by_participant(regression, each.grouping) for term in each.terms
        ]
        findings += _no_random_intercept(regression, name, formula, varying)
        findings += _no_random_slope(regression, name, formula, varying)
        findings += _repeated_effect(regression, name)
    return findings


def _is_by_participant(regression: Regression, grouping: tuple[str, ...]) -> bool:
    """Whether each level is one participant, as for `site:participant`."""
    if grouping == (PARTICIPANT,):
        return True
    pairs = regression.design_rows[["who", "|" + ":".join(grouping)]].drop_duplicates()
    return bool((pairs.nunique() == len(pairs)).all())


def _no_random_intercept(regression: Regression, name: str, formula: Formula, varying: list[Term]) -> Iterator[Finding]:
    # A random effect for every level of a factor serves as an intercept.
    if formula.separate or any(all(regression.codings[each].levels for each in term) for term in varying):
        return
    if between := [each for each in _predictors(formula) if _between_share(regression, each) > _BETWEEN_SHARE]:
        message = (
            f"{name} depends on {listed(between)}, which differs between participants, but its formula has no "
            "(1|participant). Every trial then counts as independent evidence, so the interval is too narrow, and "
            "chance differences between participants pass for an effect. Add (1|participant) to the formula."
        )
        yield Finding("warning", "no_random_intercept", message)


def _predictors(formula: Formula) -> list[Variable]:
    return list(dict.fromkeys(each for term in formula.terms for each in term))


def _between_share(regression: Regression, variable: Variable) -> float:
    """How much of its variance over trials lies between participants. A factor has that of its most uneven level."""
    trials = regression.design_rows[["who", key(variable)]].iloc[regression.design_row]
    values = trials[key(variable)]
    columns = pd.get_dummies(values, dtype=float) if regression.codings[variable].levels else values.to_frame()
    return float((columns.groupby(trials["who"].to_numpy()).transform("mean").var() / columns.var()).max())


def _no_random_slope(regression: Regression, name: str, formula: Formula, varying: list[Term]) -> Iterator[Finding]:
    slopes = [set(term) for term in varying]
    within = dict.fromkeys(tuple(each for each in term if regression.codings[each].within) for term in formula.terms)
    if bare := [":".join(map(str, term)) for term in within if term and set(term) not in slopes]:
        message = (
            f"{name} depends on {listed(bare)}, which changes within participants, but has no random slope for "
            "it. If the effect differs between participants, its interval is too narrow. Use (1 + "
            f"{' + '.join(bare)}|participant) in the formula."
        )
        yield Finding("warning", "no_random_slope", message)


def _repeated_effect(regression: Regression, name: str) -> Iterator[Finding]:
    first: dict[tuple[str, frozenset], str] = {}
    repeated = dict.fromkeys(
        f"{each.term}|{each.grouping}"
        for each in (*regression.individual, *regression.group_level)
        if each.parameter == name and first.setdefault((each.grouping, frozenset(each.column)), each.term) != each.term
    )
    if repeated:
        message = (
            f"The formula of {name} has one effect in two brackets ({listed(repeated)}), so each of its spreads is "
            "only a part of the whole. Keep it in one: (1 + x|participant) + (0 + z|participant)."
        )
        yield Finding("warning", "repeated_effect", message)


def _of_covariates(conditioned: ConditionedModel) -> Iterator[Finding]:
    """The task's conditions and the counters are numbers by design."""
    table, exempt = conditioned.data.table, (*_COUNTERS, *conditioned.spec.bound.task.conditions)
    scores = [
        each
        for each, coding in conditioned.regression.codings.items()
        if not coding.levels and each.column not in exempt
    ]
    for name in dict.fromkeys(each.column for each in scores):
        column = without_categories(table[name]).to_numpy(float)
        values = np.unique(column)
        if len(stray := _stray(values)):
            rest, who = np.setdiff1d(values, stray), table["participant"][np.isin(column, stray)].unique()
            message = (
                f"{name} is {_numbers(stray)} for {listed(who)}, but otherwise lies from {rest[0]:.10g} to "
                f"{rest[-1]:.10g}. One such value can decide the whole slope. If it is a slip, or a code for a missing "
                "value, mend it or leave those trials out with [keep]."
            )
            yield Finding("warning", "stray_value", message)
        elif Variable(name) in scores and _are_codes(values):
            message = (
                f"{name} holds only {_numbers(values)}, and is fitted as one slope, with equal steps between them. If "
                f"they are codes for groups or treatments, write factor({name}). If they are amounts, scale({name}) "
                "says so."
            )
            yield Finding("warning", "codes_as_slope", message)


def _are_codes(values: np.ndarray) -> bool:
    return 3 <= len(values) <= _MOST_CODES and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _stray(values: np.ndarray) -> np.ndarray:
    """Those of the sorted, distinct values that look like codes for missing data, or lie far from all the others."""
    coded = np.array([bool(_MISSING_CODE.fullmatch(f"{each:.10g}")) for each in values])
    rest = values[~coded]
    if not len(rest):
        return rest
    stray = coded & (values <= -9) & (rest[0] >= 0)
    if len(rest) > 1:
        stray |= coded & (np.abs(values) > np.abs(rest).max() * np.where(np.abs(values) > 9, 2, 3))
    if len(rest) > 4:
        stray |= (values == -1) & (rest[0] > np.ptp(rest) / 4)
    # With fewer values, a lone extreme is common enough by chance.
    if len(values) > 8:
        stray[0] |= values[1] - values[0] > 5 * np.ptp(values[1:])
        stray[-1] |= values[-1] - values[-2] > 5 * np.ptp(values[:-1]) and not _is_a_long_tail(values)
    return values[stray]


def _is_a_long_tail(values: np.ndarray) -> bool:
    """Whether the largest value is unremarkable on a log scale, as the largest of some incomes is."""
    if values[0] < 0:
        return False
    logs = np.log(values[values > 0])
    return bool(logs[-1] - logs[-2] < 1.5 * np.ptp(logs[:-1]))


def _numbers(values: np.ndarray) -> str:
    return listed(f"{each:.10g}" for each in values)
