"""A model's effects on the natural scale, and the fixed parameters that could mimic them."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.errors import InputError, listed
from pdo_fit.likelihood.mixture import likelihood_for
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.defaults import link_centres
from pdo_fit.model.formulas import Term, Variable
from pdo_fit.model.identifiability import generic_information, typical_groups
from pdo_fit.model.predictors import key
from pdo_fit.model.regression import Draw, Regression
from pdo_fit.pomdp.compiled import DYNAMICS
from pdo_fit.posterior.summaries import cell_labels, describe

COLUMNS = [
    "parameter",
    "predictor",
    "level",
    "reference",
    "given",
    "kind",
    "estimate",
    "lower",
    "upper",
    "p_positive",
    "mimics",
    "text",
    "step",
    "step_estimate",
    "step_lower",
    "step_upper",
]
_ALL_PAIRS = 4  # with more levels than this, each is compared with the reference alone


class Change(NamedTuple):
    """Of one variable, in coded values."""

    variable: Variable
    level: float
    reference: float


class Contrast(NamedTuple):
    """One change, or the interaction of several."""

    parameter: str
    changes: tuple[Change, ...]
    given: dict[Variable, float]

    def corners(self) -> Iterator[tuple[int, dict[Variable, float]]]:
        """The settings whose signed sum is the difference, or the difference of differences."""
        for ends in itertools.product(*(((1, each.level), (-1, each.reference)) for each in self.changes)):
            held = {change.variable: value for change, (_, value) in zip(self.changes, ends, strict=True)}
            yield math.prod(sign for sign, _ in ends), self.given | held


class Effect(NamedTuple):
    kind: str
    estimate: float
    lower: float
    upper: float
    p_positive: float


def contrasts(conditioned: ConditionedModel, draws: Draw) -> pd.DataFrame:
    """For the typical participant. Other factors are averaged on the link scale, or held at the level in `given`.

    A score's `estimate` is for a rise of 1. The `step_` columns and the sentence are for the rise in `step`.
    """
    regression, wanted = conditioned.regression, _comparisons(conditioned)
    mimics = find_mimics(conditioned) if wanted else {}
    rows = []
    for comparison in wanted:
        name, changes, given = comparison
        stepped = comparison._replace(changes=tuple(_in_a_readable_step(regression, each) for each in changes))
        effect = _effect(conditioned, draws, comparison)
        step_effect = effect if stepped == comparison else _effect(conditioned, draws, stepped)
        predictor = ":".join(str(each.variable) for each in changes)
        (level, reference), (step, _) = _names(regression, changes), _names(regression, stepped.changes)
        held = cell_labels(regression, pd.DataFrame([{key(each): value for each, value in given.items()}]), given)[0]
        text = _sentence(regression, stepped, held, step_effect)
        if mimics[name]:
            text += (
                f" On this design, a difference in {listed(mimics[name])}, which the model holds fixed, could mimic "
                "this."
            )
        in_steps = step, step_effect.estimate, step_effect.lower, step_effect.upper
        rows.append((name, predictor, level, reference, held, *effect, ", ".join(mimics[name]), text, *in_steps))
    return pd.DataFrame(rows, columns=COLUMNS)


def contrast_weights(conditioned: ConditionedModel) -> np.ndarray:
    """`[contrast, group_level]`. Times a draw's `group_level`, a row gives its contrast on the link scale."""
    rows = [_link_weights(conditioned.regression, each) for each in _comparisons(conditioned)]
    return np.reshape(rows, (len(rows), len(conditioned.regression.group_level)))


def _link_weights(regression: Regression, comparison: Contrast) -> np.ndarray:
    return np.sum(
        [sign * _weights(regression, comparison.parameter, held) for sign, held in comparison.corners()], axis=0
    )


def _comparisons(conditioned: ConditionedModel) -> list[Contrast]:
    """Every predictor's, then every interaction's, without those that the formula rules out."""
    regression, formulas = conditioned.regression, conditioned.spec.formulas
    every = [each for name in formulas for each in _of_predictors(regression, name, formulas[name].terms)]
    every += [each for name in formulas for each in _of_interactions(regression, name, formulas[name].terms)]
    return [each for each in every if _link_weights(regression, each).any()]


def _of_predictors(regression: Regression, name: str, terms: tuple[Term, ...]) -> Iterator[Contrast]:
    for variable in dict.fromkeys(each for term in terms for each in term):
        n_levels = len(regression.codings[variable].levels) or 2
        pairs = [
            (high, low) for low, high in itertools.combinations(range(n_levels), 2) if not low or n_levels <= _ALL_PAIRS
        ]
        crossed = dict.fromkeys(each for term in terms if variable in term for each in term if each != variable)
        held = [{other: value} for other in crossed for value in _settings(regression, other)]
        yield from (Contrast(name, (Change(variable, *pair),), given) for given in [{}, *held] for pair in pairs)


def _of_interactions(regression: Regression, name: str, terms: tuple[Term, ...]) -> Iterator[Contrast]:
    """Each level is compared with its reference alone."""
    for term in terms:
        if len(term) > 1:
            changes = [
                [Change(each, level, 0) for level in range(1, len(regression.codings[each].levels) or 2)]
                for each in term
            ]
            yield from (Contrast(name, each, {}) for each in itertools.product(*changes))


def _in_a_readable_step(regression: Regression, change: Change) -> Change:
    """A score goes from one of its two values to the other, or else rises by a round number near its sd."""
    coding = regression.codings[change.variable]
    if coding.levels or change.variable.function == "scale":
        return change
    if _settings(regression, change.variable):
        return change._replace(level=coding.size)
    power = 10.0 ** math.floor(math.log10(coding.size))
    step = min((power * each for each in (1, 2, 5, 10)), key=lambda each: abs(math.log(each / coding.size)))
    values = regression.design_rows[key(change.variable)].to_numpy() + coding.centre
    whole_numbers = coding.size > 0.1 and np.allclose(values, values.round(), rtol=0)
    return change._replace(level=max(step, 1.0) if whole_numbers else step)


def _effect(conditioned: ConditionedModel, draws: Draw, comparison: Contrast) -> Effect:
    link = conditioned.spec.bound.parameters[comparison.parameter].link
    corners = [(sign, _typical(conditioned, draws, comparison.parameter, held)) for sign, held in comparison.corners()]
    on_link_scale = np.sum([sign * values for sign, values in corners], axis=0)
    if link.name == "log":
        kind, values, higher = "ratio", np.exp(on_link_scale), on_link_scale > 0
    else:
        kind, values = "difference", np.sum([sign * link.inverse(values) for sign, values in corners], axis=0)
        # A difference of differences in a probability need not have the sign of that in its logit.
        higher = (values if len(comparison.changes) > 1 else on_link_scale) > 0
    lower, upper = describe(values[..., None]).loc[0, ["lower", "upper"]]
    return Effect(kind, float(np.median(values)), lower, upper, float(higher.mean()))


def _ends(regression: Regression, change: Change) -> tuple[str, str]:
    """The names of a factor's two levels, or a score's `+1` and `+0`."""
    if levels := regression.codings[change.variable].levels:
        return levels[int(change.level)], levels[int(change.reference)]
    return f"+{change.level:.10g}", "+0"


def _names(regression: Regression, changes: tuple[Change, ...]) -> tuple[str, str]:
    """The table's `level` and `reference`. A score alone has no reference."""
    levels, references = zip(*(_ends(regression, each) for each in changes), strict=True)
    if len(changes) == 1 and not regression.codings[changes[0].variable].levels:
        return levels[0], ""
    return ":".join(levels), ":".join(references)


def _sentence(regression: Regression, comparison: Contrast, held: str, effect: Effect) -> str:
    def situation(change: Change) -> tuple[str, str]:
        """What is changed, and the other side of the comparison if it has a name."""
        if not regression.codings[change.variable].levels:
            return f"{change.variable} higher by {change.level:,.10g}", ""
        level, reference = _ends(regression, change)
        return f"{change.variable} = {level}", f"{change.variable} = {reference}"

    def phrase(change: Change) -> str:
        changed, other = situation(change)
        return f"{changed} (against {_ends(regression, change)[1]})" if other else changed

    # Enough digits to tell the interval's ends apart.
    digits = next((n for n in range(3, 10) if f"{effect.lower:.{n}g}" != f"{effect.upper:.{n}g}"), 3)
    size, lower, upper = (f"{each:.{digits}g}" for each in (abs(effect.estimate), effect.lower, effect.upper))
    if effect.kind == "ratio":
        size += " times"
    else:
        size += " above" if effect.estimate > 0 else " below"

    *inner, outer = comparison.changes
    changed, other = situation(outer)
    subject = comparison.parameter
    if len(inner) == 1:
        subject = f"the {effect.kind} in {subject} for {phrase(inner[0])}"
    elif inner:
        subject = f"the interaction of {listed(map(phrase, inner))} on {subject}"
    text = f"With {changed}, {subject} is {size} " + (f"its value with {other}" if other else "what it was")
    if held:
        text += f", where {held}"
    sure = max(effect.p_positive, 1 - effect.p_positive)
    direction = "higher" if effect.p_positive > 0.5 else "lower"
    probability = "over 0.999" if sure > 0.999 else f"{sure:.3f}"
    return f"{text} (95% interval {lower} to {upper}; probability that it is {direction}: {probability})."


def _settings(regression: Regression, variable: Variable) -> list[float]:
    """The coded values of a factor, or of a score that has only two."""
    values = np.unique(regression.design_rows[key(variable)]).tolist()
    return values if regression.codings[variable].levels or len(values) == 2 else []


def _typical(conditioned: ConditionedModel, draws: Draw, name: str, held: dict[Variable, float]) -> np.ndarray:
    """The parameter's link value with `held` as given, other factors averaged and other scores at their centres."""
    regression = conditioned.regression
    total = draws.group_level @ _weights(regression, name, held)
    for d, effect in enumerate(regression.individual):
        if effect.parameter == name and effect.prior:
            total += np.median(draws.individual[..., d, :], axis=-1)
    return total


def _weights(regression: Regression, name: str, held: dict[Variable, float]) -> np.ndarray:
    """Each group-level effect's part in `_typical`."""
    weights = np.zeros(len(regression.group_level))
    own = {j: effect.column for j, effect in enumerate(regression.coefficients) if effect.parameter == name}
    variables = {variable for column in own.values() for variable, _ in column}
    settings = {each: [held[each]] if each in held else _settings(regression, each) or [0.0] for each in variables}

    def average(variable: Variable, level: int | None) -> float:
        values = settings[variable]
        return (sum(values) if level is None else values.count(level)) / len(values)

    for j, column in own.items():
        weights[j] = math.prod(average(*part) for part in column)
    return weights


def find_mimics(conditioned: ConditionedModel) -> dict[str, list[str]]:
    """For each free parameter, the fixed ones with which it would be confounded if they were free too.

    The fixed utility parameters and habits are freed together, as they can stand in for a parameter jointly; each
    other one is then tried beside them.
    """
    bound, free, data = conditioned.spec.bound, list(conditioned.regression.parameters), conditioned.data
    fixed = [name for name in bound.parameters if name not in (*free, "stickiness")]
    who = conditioned.regression.design_rows["who"].to_numpy()[conditioned.regression.design_row]
    try:
        likelihood = likelihood_for(bound, data, who, free + fixed, conditioned.spec.fixed)
    except InputError:  # freeing the beliefs makes the graph too large
        fixed = [name for name in fixed if name not in bound.task.compiled.needs(*DYNAMICS)]
        likelihood = likelihood_for(bound, data, who, free + fixed, conditioned.spec.fixed)
    names = free + fixed
    _, fisher = generic_information(likelihood, link_centres(conditioned.spec, data.table), who.max() + 1)
    together = [name for name in fixed if name in (*bound.task.compiled.needs("utility"), *bound.habits.values())]
    mimics: dict[str, set[str]] = {name: set() for name in free}
    for extra in [[], *([name] for name in fixed if name not in together)]:
        places = [names.index(name) for name in free + together + extra]
        for group in typical_groups(fisher[:, places][:, :, places]):
            members = {names[places[i]] for i in group}
            for name in members.intersection(free):
                mimics[name] |= members.intersection(fixed)
    return {name: [other for other in fixed if other in found] for name, found in mimics.items()}
