"""Name a model's draws: ArviZ's groups, and the population and participant tables."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pdo_fit.arviz_compat import ess_and_r_hat
from pdo_fit.errors import InputError
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.formulas import Variable
from pdo_fit.model.predictors import key
from pdo_fit.model.regression import Draw, Regression, mean_columns

SAMPLE = ("chain", "draw")


def describe(draws: np.ndarray) -> pd.DataFrame:
    """The mean, sd and central 95% interval of each quantity in `[..., quantity]`."""
    flat = draws.reshape(-1, draws.shape[-1])
    lower, upper = np.quantile(flat, [0.025, 0.975], axis=0)
    return pd.DataFrame({"mean": flat.mean(axis=0), "sd": flat.std(axis=0, ddof=1), "lower": lower, "upper": upper})


def table(rows: pd.DataFrame, draws: np.ndarray, approximate: str | None) -> pd.DataFrame:
    """`rows` with the summaries of `[chain, draw, row]`. An approximation has no chains to diagnose, and is marked."""
    ess, r_hat = (np.nan, np.nan) if approximate else ess_and_r_hat(draws)
    return marked(rows.join(describe(draws)).assign(ess_bulk=ess, r_hat=r_hat), approximate)


def marked(rows: pd.DataFrame, approximate: str | None) -> pd.DataFrame:
    return rows.assign(approximate=approximate) if approximate else rows


def population(conditioned: ConditionedModel, draw: Draw) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of the population table, and their draws `[..., row]`."""
    regression = conditioned.regression
    rows: list[tuple[str, str, str, str, str, np.ndarray]] = []
    for name in regression.parameters:
        link = conditioned.spec.bound.parameters[name].link
        own = {j: each for j, each in enumerate(regression.coefficients) if each.parameter == name}
        alone = [d for d, each in enumerate(regression.individual) if each.parameter == name and each.prior]
        means = [] if alone else mean_columns([each.column for each in own.values()])
        rows += [(name, "coefficient", "", each.term, link.name, draw.group_level[..., j]) for j, each in own.items()]
        rows += [
            (name, "sd", each.over, each.term, link.name, draw.sds[..., m])
            for m, each in enumerate(regression.sds)
            if each.parameter == name
        ]
        typical = [(each.term, draw.group_level[..., j]) for j, each in own.items() if each.column in means]
        typical += [("Intercept", np.median(draw.individual[..., d, :], axis=-1)) for d in alone]
        rows += [(name, "median", "", term, "natural", link.inverse(values)) for term, values in typical]
    for i, (grouping, first, second) in enumerate(regression.pairs):
        names = ", ".join(dict.fromkeys([first.parameter, second.parameter]))
        scales = ", ".join(
            dict.fromkeys(conditioned.spec.bound.parameters[each.parameter].link.name for each in (first, second))
        )
        rows.append((names, "correlation", grouping, f"{first.term}, {second.term}", scales, draw.correlations[..., i]))
    labels = pd.DataFrame([row[:-1] for row in rows], columns=["parameter", "kind", "grouping", "term", "scale"])
    return labels, np.stack([row[-1] for row in rows], axis=-1)


def cell_labels(regression: Regression, design_rows: pd.DataFrame, variables: Iterable[Variable]) -> list[str]:
    """Such as `drug=active, session=2`, for each design row."""

    def text(variable: Variable, value: float) -> str:
        coding = regression.codings[variable]
        if coding.levels:
            return f"{variable.column}={coding.levels[int(value)]}"
        score = value * coding.unit + coding.centre
        return f"{variable.column}={np.exp(score) if variable.function == 'log' else score:.6g}"

    parts = [[text(variable, value) for value in design_rows[key(variable)]] for variable in variables]
    return [", ".join(row) for row in zip(*parts, strict=True)] if parts else [""] * len(design_rows)


def discrete_within(regression: Regression, variables: Iterable[Variable]) -> list[Variable]:
    """Those that change within participants and take few values. Other scores are reported at their centre."""
    within = (variable for variable in variables if regression.codings[variable].within)
    return [
        each for each in within if regression.codings[each].levels or regression.design_rows[key(each)].nunique() <= 6
    ]


def cell_keys(conditioned: ConditionedModel, parameter: str) -> list[str]:
    """The columns of the design rows that tell a parameter's rows of the participant table apart."""
    return ["who", *map(key, discrete_within(conditioned.regression, conditioned.spec.formulas[parameter].variables))]


def participants(conditioned: ConditionedModel, draw: Draw) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of the participant table, and their draws `[..., row]` on the natural scale."""
    regression, reference = conditioned.regression, conditioned.regression.reference_rows()
    labels, values = [], []
    for k, (name, formula) in enumerate(conditioned.spec.formulas.items()):
        variables, keys = discrete_within(regression, formula.variables), cell_keys(conditioned, name)
        design_rows = regression.design_rows[keys].drop_duplicates().merge(reference.drop(columns=keys[1:]), on="who")
        who = design_rows["who"].to_numpy()
        named = {"participant": np.array(regression.participants, object)[who], "parameter": name}
        labels.append(pd.DataFrame({**named, "cell": cell_labels(regression, design_rows, variables), "who": who}))
        values.append(
            conditioned.spec.bound.parameters[name].link.inverse(regression.link_values(draw, design_rows, k))
        )
    rows = pd.concat(labels, ignore_index=True).sort_values("who", kind="stable")
    return rows.drop(columns="who").reset_index(drop=True), np.concatenate(values, axis=-1)[..., rows.index]


def named_draws(conditioned: ConditionedModel, draw: Draw) -> xr.Dataset:
    """ArviZ's `posterior` or `prior` group."""
    regression = conditioned.regression
    found: list[tuple[str, xr.DataArray]] = []

    def add(name: str, values: np.ndarray, dim: str, places: dict[str, int]) -> None:
        if places:
            found.append((name, xr.DataArray(values[..., list(places.values())], {dim: list(places)}, (*SAMPLE, dim))))

    reference = regression.reference_rows()
    for k, name in enumerate(regression.parameters):
        natural = conditioned.spec.bound.parameters[name].link.inverse(regression.link_values(draw, reference, k))
        found.append(
            (name, xr.DataArray(natural, {"participant": list(regression.participants)}, (*SAMPLE, "participant")))
        )
        group_level = {j: each for j, each in enumerate(regression.group_level) if each.parameter == name}
        sds = {m: each for m, each in enumerate(regression.sds) if each.parameter == name}
        scalars: list[tuple[str, Any]] = [
            ("mean", draw.group_level[..., j]) for j, each in group_level.items() if each.prior and not each.column
        ]
        scalars += [("sd", draw.sds[..., m]) for m, each in sds.items() if each.is_plain]
        found += [(f"{name}_{role}", xr.DataArray(values, dims=SAMPLE)) for role, values in scalars]
        slopes = {e.term: j for j, e in group_level.items() if e.prior and e.column}
        add(f"{name}_effect", draw.group_level, f"{name}_term", slopes)
        add(f"{name}_effect_sd", draw.sds, f"{name}_spread", {e.label: m for m, e in sds.items() if not e.is_plain})
        levels = {f"{e.term}|{e.grouping}[{e.level}]": j for j, e in group_level.items() if not e.prior}
        add(f"{name}_group_effect", draw.group_level, f"{name}_level", levels)
    pairs = {
        f"{a.parameter}: {a.term}, {b.parameter}: {b.term}|{over}": i for i, (over, a, b) in enumerate(regression.pairs)
    }
    add("correlation", draw.correlations, "pair", pairs)
    names = [name for name, _ in found]
    if clash := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The parameter {clash[0]} has the name of another's population value. Rename it in the task.")
    return xr.Dataset(dict(found), dict(zip(SAMPLE, map(np.arange, draw.group_level.shape), strict=False)))
