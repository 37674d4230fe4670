"""What else could explain the data: free each fixed parameter in turn, and see how far the contrasts move.

Structural equation modellers call the two results the modification index and the expected parameter change. They come
from a few Fisher-scoring steps on the log posterior, with the standard deviations held at their fitted values. The gain
is evaluated after the steps, because the one-step formula is wrong by orders of magnitude near a boundary such as a
lapse of 0.

The freed parameter gets the predictors of the contrast in question, and priors wide enough to leave it to the data. One
that is fixed on a boundary starts a little inside it. Its link then keeps it on that side for every value of every
predictor, and the wide priors let a group that does not need it return to the boundary.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from pdo_fit.errors import Finding, InputError, listed
from pdo_fit.likelihood.base import Likelihood
from pdo_fit.likelihood.mixture import likelihood_for
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.defaults import link_centres
from pdo_fit.model.fisher import by_effect
from pdo_fit.model.population import normal_prior
from pdo_fit.model.priors import Prior
from pdo_fit.model.regression import Draw, Effect, Regression, predict
from pdo_fit.posterior.budget import counted
from pdo_fit.posterior.contrasts import contrast_weights
from pdo_fit.sampling.fisher_scoring import newton_step

CONTRAST = ["parameter", "predictor", "level", "reference", "given"]
COLUMNS = ["freed", "gain", "favoured", *CONTRAST, "shift", "shift_in_sd"]
# Of the likelihood-ratio test of each parameter. It can be lenient, since a warning also needs a contrast to move.
_LEVEL = 0.05
_WIDER = 4  # how many times the default width the priors of a freed parameter have
_MOST_STEPS, _MOST_HALVINGS = 20, 6
_LONGEST_STEP = 2.0  # on a link scale
# A parameter is tried if freeing it leaves an evaluation this few probabilities, or multiplies them by at most this.
_CHEAP, _MOST_GROWTH = 2_000_000, 4
_SETTLED = 0.02  # in nats
_BOUNDARY = 700.0  # on a link scale, as good as infinite


class _Mode(NamedTuple):
    """The top of a log posterior."""

    group_level: np.ndarray
    individual: np.ndarray  # [participant, individual]
    height: float  # the log-likelihood, plus the log prior of the fitted model's own effects


def alternatives(
    conditioned: ConditionedModel, draws: Draw, contrasts: pd.DataFrame, progress: bool = False
) -> pd.DataFrame:
    """A row for each fixed parameter and contrast, the highest gain first. Without contrasts, one for each parameter.

    A parameter that would make the task too large to solve has an empty `gain`.
    """
    # Where a mixture's components hold a parameter at different defaults, freeing it would not start from this fit.
    left_out = {*conditioned.regression.parameters, *conditioned.spec.bound.uneven.difference(conditioned.spec.fixed)}
    fixed = [name for name in conditioned.spec.bound.parameters if name not in left_out]
    if not fixed:
        return pd.DataFrame(columns=COLUMNS)
    weights = contrast_weights(conditioned)
    sd = (np.concatenate(draws.group_level) @ weights.T).std(axis=0)
    centres = link_centres(conditioned.spec, conditioned.data.table)
    mean = draws.mean()
    fitted = _climb(conditioned.likelihood, conditioned.regression, mean, mean.group_level, mean.individual.T, {})

    tables, likelihoods = [], _likelihoods(conditioned, fixed)
    for _ in counted(len(fixed), "Freeing each fixed parameter", progress):
        name, likelihood = next(likelihoods)
        for parameter in contrasts["parameter"].unique() if len(contrasts) else [""]:
            rows = np.flatnonzero(contrasts["parameter"] == parameter)
            table = contrasts.iloc[rows][CONTRAST] if len(rows) else pd.DataFrame(dict.fromkeys(CONTRAST, ""), [0])
            table = table.assign(freed=name, gain=np.nan, favoured=False, shift=np.nan, shift_in_sd=np.nan)
            if likelihood is not None:
                added = _coefficients(conditioned, name, centres[name], parameter)
                freed = _freed(conditioned, likelihood, added, mean, fitted)
                gain = max(freed.height - fitted.height, 0.0)
                table = table.assign(gain=gain, favoured=stats.chi2.sf(2 * gain, len(added)) < _LEVEL)
                if len(rows):
                    shift = weights[rows] @ (freed.group_level[: len(fitted.group_level)] - fitted.group_level)
                    table = table.assign(shift=shift, shift_in_sd=shift / sd[rows])
            tables.append(table)
    return pd.concat(tables)[COLUMNS].sort_values("gain", ascending=False, kind="stable", ignore_index=True)


def _held_at(conditioned: ConditionedModel, name: str) -> float | None:
    """A fixed parameter's value on its link scale. None if it follows a quantity that varies."""
    bound, table = conditioned.spec.bound, conditioned.data.table
    value = conditioned.spec.fixed.get(name, bound.parameters[name].default)
    if isinstance(value, str):
        if value in conditioned.regression.parameters:
            return None
        if value in bound.task.conditions and value in table:
            if table[value].nunique() > 1:
                return None
            value = table[value].iloc[0]
        else:
            value = bound.complete(conditioned.spec.fixed)[name]
    with np.errstate(divide="ignore"):
        return float(np.clip(bound.parameters[name].link.forward(float(value)), -_BOUNDARY, _BOUNDARY))


def _likelihoods(conditioned: ConditionedModel, fixed: Sequence[str]) -> Iterator[tuple[str, Likelihood | None]]:
    """For each fixed parameter, a likelihood in which it may vary. They share one where they can, to compile once."""

    def with_varying(names: Sequence[str]) -> Likelihood | None:
        spec, regression = conditioned.spec, conditioned.regression
        try:
            wider = likelihood_for(
                spec.bound, conditioned.data, regression.design_row, [*regression.parameters, *names], spec.fixed
            )
        except InputError:  # too many nodes or policies
            return None
        return wider if wider.cost <= max(_CHEAP, _MOST_GROWTH * conditioned.likelihood.cost) else None

    constant = [name for name in fixed if _held_at(conditioned, name) is not None]
    together = with_varying(constant) if constant else None
    if together is None and "stickiness" in constant:  # it gives nearly every trial a policy of its own
        constant.remove("stickiness")
        together = with_varying(constant) if constant else None
    for name in fixed:
        yield name, together if together and name in constant else with_varying([name])


def _coefficients(conditioned: ConditionedModel, name: str, centre: float, like: str) -> list[Effect]:
    """An intercept for `name` and the predictors of the parameter `like`, under wide priors."""
    regression, sd = conditioned.regression, _WIDER * conditioned.spec.bound.parameters[name].spread
    added = [Effect(name, (), "Intercept", Prior("Normal", (centre, sd)))]
    for each in regression.coefficients:
        if each.parameter == like and each.column:
            size = np.prod([regression.codings[variable].size for variable, _ in each.column])
            added.append(Effect(name, each.column, each.term, Prior("Normal", (0.0, float(sd / size)))))
    return added


def _freed(
    conditioned: ConditionedModel, likelihood: Likelihood, added: list[Effect], mean: Draw, fitted: _Mode
) -> _Mode:
    name, intercept_prior = added[0].parameter, added[0].prior
    assert intercept_prior
    regression = conditioned.regression
    wider = replace(
        regression, parameters=(*regression.parameters, name), group_level=(*regression.group_level, *added)
    )
    held = {other: _held_at(conditioned, other) for other in likelihood.parameters if other not in wider.parameters}
    start = _held_at(conditioned, name)
    if start is None or abs(start) == _BOUNDARY:
        start = intercept_prior.args[0]
    group_level = np.concatenate([fitted.group_level, [start], np.zeros(len(added) - 1)])
    return _climb(likelihood, wider, mean, group_level, fitted.individual, held)


def _climb(
    likelihood: Likelihood,
    regression: Regression,
    mean: Draw,
    group_level: np.ndarray,
    individual: np.ndarray,
    held: dict[str, float | None],
) -> _Mode:
    """Fisher scoring from the given effects. `held` are the likelihood's parameters that the regression lacks."""
    varying = likelihood.parameters
    free = [varying.index(name) for name in regression.parameters]
    constant = np.outer([held.get(name, 0.0) for name in varying], np.ones(len(regression.design_rows)))
    prior = normal_prior(regression, mean.sds)

    def link_values(group_level: np.ndarray, individual: np.ndarray) -> np.ndarray:
        values = constant.copy()
        values[free] = predict(regression.owners, regression.design, group_level, individual.T)
        return values

    def log_posterior(group_level: np.ndarray, individual: np.ndarray) -> float:
        squares = (((group_level - prior.group_level_mean) / prior.group_level_sd) ** 2).sum()
        squares += (((individual - prior.individual_mean) / prior.individual_sd) ** 2).sum()
        return likelihood.by_decision(link_values(group_level, individual)).sum() - squares / 2

    height = log_posterior(group_level, individual)
    for _ in range(_MOST_STEPS):
        information = by_effect(regression, *likelihood.fisher(link_values(group_level, individual), free))
        group_level_step, individual_step, *_ = newton_step(information, prior, group_level, individual)
        before = height
        length = np.abs(predict(regression.owners, regression.design, group_level_step, individual_step.T)).max()
        for size in _LONGEST_STEP / max(length, _LONGEST_STEP) * 0.5 ** np.arange(_MOST_HALVINGS):
            tried = group_level + size * group_level_step, individual + size * individual_step
            if (reached := log_posterior(*tried)) > height:
                (group_level, individual), height = tried, reached
                break
        if height - before < _SETTLED:
            break
    of_added = ((group_level - prior.group_level_mean) / prior.group_level_sd)[len(mean.group_level) :]
    return _Mode(group_level, individual, height + (of_added**2).sum() / 2)


def rivals(table: pd.DataFrame) -> pd.DataFrame:
    """The rows in which the data favour freeing the parameter, and the contrast would move by over a posterior sd."""
    return table[table["favoured"].astype(bool) & (table["shift_in_sd"].astype(float).abs() > 1)]


def with_rivals(contrasts: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """The contrasts, with each one's rivals named in its `mimics` and its `text`."""
    named = contrasts.copy()
    for contrast, rows in rivals(table).groupby(CONTRAST, sort=False):
        for row in named.index[(named[CONTRAST] == list(contrast)).all(axis=1)]:
            mimics = [*rows["freed"], *filter(None, named.at[row, "mimics"].split(", "))]
            named.at[row, "mimics"] = ", ".join(dict.fromkeys(mimics))
            named.at[row, "text"] += (
                f" The data favour freeing {listed(rows['freed'])}, which the model holds fixed, and that would move "
                "this effect by over a posterior sd."
            )
    return named


def rival_findings(table: pd.DataFrame, formulas: dict[str, str]) -> list[Finding]:
    """One warning for each free parameter whose contrasts have a rival. `formulas` are those of the free parameters."""
    findings = []
    for parameter, rows in rivals(table).groupby("parameter", sort=False):
        best = rows["freed"].iloc[0]
        own = rows[rows["freed"] == best]
        furthest = own.loc[own["shift_in_sd"].abs().idxmax()]
        message = (
            f"The effect of {listed(own['predictor'].unique())} on {parameter} may belong to {best}, which the model "
            f"holds fixed. Freeing {best} would gain {furthest['gain']:,.0f} nats, and move the effect "
            f"{'up' if furthest['shift'] > 0 else 'down'} by {abs(furthest['shift_in_sd']):.1f} posterior sd."
        )
        if others := [name for name in rows["freed"].unique() if name != best]:
            message += f" Freeing {listed(others)} would move it too, for a smaller gain."
        message += (
            f' Fit again with {best} = {{ formula = "{formulas[str(parameter)]}" }} under [parameters], and report '
            "that fit. Widen its `effects` prior if the fit says that it holds an effect back."
        )
        findings.append(Finding("warning", "alternative", message))
    if unchecked := list(table.loc[table["gain"].isna(), "freed"].unique()):
        message = f"What freeing {listed(unchecked)} would do was not checked: the task would take too long to solve."
        findings.append(Finding("note", "alternative_unchecked", message))
    return findings


def what_to_free(table: pd.DataFrame) -> str:
    """A sentence that ranks the fixed parameters by what freeing each would gain."""
    favoured = table[table["favoured"].astype(bool)].drop_duplicates("freed").head(3)
    if favoured.empty:
        return "Freeing one more parameter would not help."
    gains = [f"{row.freed} ({row.gain:,.0f} nats)" for row in favoured.itertuples()]
    return f"The most would be gained by freeing {', then '.join(gains)}."
