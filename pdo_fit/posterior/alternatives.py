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
from pdo_fit.likelihood.choice import Likelihood, likelihood_of
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.defaults import link_centres
from pdo_fit.model.fisher import by_profile, by_unknown, log_likelihood_at
from pdo_fit.model.priors import Prior
from pdo_fit.model.regression import Draw, Regression, Unknown, predict
from pdo_fit.posterior.budget import counted
from pdo_fit.posterior.contrasts import contrast_weights
from pdo_fit.sampling.fisher_scoring import gaussian, newton_step, posterior_mean

CONTRAST = ["parameter", "predictor", "level", "reference", "given"]
COLUMNS = ["freed", "gain", "favoured", *CONTRAST, "shift", "shift_in_sd"]
# Of the likelihood-ratio test of each parameter. It can be lenient, since a warning also needs a contrast to move.
_LEVEL = 0.05
_WIDER = 4  # how many times the default width the priors of a freed parameter have
_MOST_STEPS, _MOST_HALVINGS = 20, 6
_LONGEST_STEP = 2.0  # on a link scale
_SETTLED = 0.02  # in nats
_BOUNDARY = 700.0  # on a link scale, as good as infinite


class _Mode(NamedTuple):
    """The top of a log posterior."""

    shared: np.ndarray
    personal: np.ndarray  # [participant, personal]
    height: float  # the log-likelihood, plus the log prior of the fitted model's own unknowns


def alternatives(
    conditioned: ConditionedModel, draws: Draw, contrasts: pd.DataFrame, progress: bool = False
) -> pd.DataFrame:
    """A row for each fixed parameter and contrast, the highest gain first. Without contrasts, one for each parameter.

    A parameter that would make the task too large to solve has an empty `gain`.
    """
    fixed = [name for name in conditioned.spec.bound.parameters if name not in conditioned.regression.parameters]
    if not fixed:
        return pd.DataFrame(columns=COLUMNS)
    weights = contrast_weights(conditioned)
    sd = (np.concatenate(draws.shared) @ weights.T).std(axis=0)
    centres = link_centres(conditioned.spec, conditioned.data.table)
    mean = posterior_mean(draws)
    fitted = _climb(conditioned.likelihood, conditioned.regression, mean, mean.shared, mean.personal.T, {})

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
                    shift = weights[rows] @ (freed.shared[: len(fitted.shared)] - fitted.shared)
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
            return likelihood_of(
                spec.bound, conditioned.data, regression.profile, [*regression.parameters, *names], spec.fixed
            )
        except InputError:  # too many nodes or policies
            return None

    constant = [name for name in fixed if _held_at(conditioned, name) is not None]
    together = with_varying(constant) if constant else None
    for name in fixed:
        yield name, together if together and name in constant else with_varying([name])


def _coefficients(conditioned: ConditionedModel, name: str, centre: float, like: str) -> list[Unknown]:
    """An intercept for `name` and the predictors of the parameter `like`, under wide priors."""
    regression, spread = conditioned.regression, _WIDER * conditioned.spec.bound.parameters[name].spread
    added = [Unknown(name, (), "Intercept", Prior("Normal", (centre, spread)))]
    for each in regression.coefficients:
        if each.parameter == like and each.column:
            size = np.prod([regression.codings[variable].size for variable, _ in each.column])
            added.append(Unknown(name, each.column, each.term, Prior("Normal", (0.0, float(spread / size)))))
    return added


def _freed(
    conditioned: ConditionedModel, likelihood: Likelihood, added: list[Unknown], mean: Draw, fitted: _Mode
) -> _Mode:
    name, intercept_prior = added[0].parameter, added[0].prior
    assert intercept_prior
    regression = conditioned.regression
    wider = replace(regression, parameters=(*regression.parameters, name), shared=(*regression.shared, *added))
    held = {
        other: _held_at(conditioned, other) for other in likelihood.policy_fn.varying if other not in wider.parameters
    }
    start = _held_at(conditioned, name)
    if start is None or abs(start) == _BOUNDARY:
        start = intercept_prior.args[0]
    shared = np.concatenate([fitted.shared, [start], np.zeros(len(added) - 1)])
    return _climb(likelihood, wider, mean, shared, fitted.personal, held)


def _climb(
    likelihood: Likelihood,
    regression: Regression,
    mean: Draw,
    shared: np.ndarray,
    personal: np.ndarray,
    held: dict[str, float | None],
) -> _Mode:
    """Fisher scoring from `shared` and `personal`. `held` are the likelihood's parameters that the layout lacks."""
    varying = likelihood.policy_fn.varying
    free = [varying.index(name) for name in regression.parameters]
    constant = np.outer([held.get(name, 0.0) for name in varying], np.ones(len(regression.profiles)))
    shared_mean, shared_sd, personal_mean, personal_sd = _normal_priors(regression, mean.spreads)

    def link_values(shared: np.ndarray, personal: np.ndarray) -> np.ndarray:
        values = constant.copy()
        values[free] = predict(regression.owners, regression.design, shared, personal.T)
        return values

    def log_posterior(shared: np.ndarray, personal: np.ndarray) -> float:
        squares = (((shared - shared_mean) / shared_sd) ** 2).sum()
        squares += (((personal - personal_mean) / personal_sd) ** 2).sum()
        return log_likelihood_at(likelihood, link_values(shared, personal)) - squares / 2

    height = log_posterior(shared, personal)
    for _ in range(_MOST_STEPS):
        information = by_unknown(regression, *by_profile(likelihood, link_values(shared, personal), free))
        shared_step, personal_step, *_ = newton_step(
            information, shared - shared_mean, personal - personal_mean, shared_sd, personal_sd
        )
        before = height
        length = np.abs(predict(regression.owners, regression.design, shared_step, personal_step.T)).max()
        for size in _LONGEST_STEP / max(length, _LONGEST_STEP) * 0.5 ** np.arange(_MOST_HALVINGS):
            tried = shared + size * shared_step, personal + size * personal_step
            if (reached := log_posterior(*tried)) > height:
                (shared, personal), height = tried, reached
                break
        if height - before < _SETTLED:
            break
    of_added = ((shared - shared_mean) / shared_sd)[len(mean.shared) :]
    return _Mode(shared, personal, height + (of_added**2).sum() / 2)


def _normal_priors(
    regression: Regression, spreads: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The means and standard deviations of the shared unknowns, and then of the `[participant, personal]` ones."""
    has_prior = np.array([each.prior is not None for each in regression.shared], bool)
    shared_mean, shared_sd = np.zeros((2, len(has_prior)))
    shared_mean[has_prior], shared_sd[has_prior] = gaussian([each.prior for each in regression.shared if each.prior])
    shared_sd[~has_prior] = spreads[regression.shared_spread]

    n_random = len(regression.personal_spread)
    personal_mean, personal_sd = np.zeros((2, len(regression.participants), len(regression.personal)))
    personal_sd[:, :n_random] = spreads[regression.personal_spread].T
    own = gaussian([each.prior for each in regression.personal if each.prior])
    personal_mean[:, n_random:], personal_sd[:, n_random:] = own
    return shared_mean, shared_sd, personal_mean, personal_sd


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
        message = f"What freeing {listed(unchecked)} would do was not checked: the task would be too large to solve."
        findings.append(Finding("note", "alternative_unchecked", message))
    return findings


def what_to_free(table: pd.DataFrame) -> str:
    """A sentence that ranks the fixed parameters by what freeing each would gain."""
    favoured = table[table["favoured"].astype(bool)].drop_duplicates("freed").head(3)
    if favoured.empty:
        return "Freeing one more parameter would not help."
    gains = [f"{row.freed} ({row.gain:,.0f} nats)" for row in favoured.itertuples()]
    return f"The most would be gained by freeing {', then '.join(gains)}."
