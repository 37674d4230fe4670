"""A model's effects on the natural scale, and the fixed parameters that could mimic them."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.errors import InputError, listed
from pdo_fit.inference.coding import column_values, key
from pdo_fit.inference.defaults import link_centres
from pdo_fit.inference.formulas import Variable
from pdo_fit.inference.identifiability import generic_information, typical_groups
from pdo_fit.inference.layout import Draw, Layout
from pdo_fit.inference.likelihood import likelihood_of
from pdo_fit.inference.setup import Setup
from pdo_fit.inference.summaries import cell_labels, describe
from pdo_fit.tasks.task import DYNAMICS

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
]
_ALL_PAIRS = 4  # with more levels than this, each is compared with the reference alone


class Comparison(NamedTuple):
    variable: Variable
    level: float
    reference: float
    given: dict[Variable, float]


def contrasts(setup: Setup, draws: Draw) -> pd.DataFrame:
    """For the typical participant. Other factors are averaged on the link scale, or held at the level in `given`."""
    layout = setup.layout
    wanted = _wanted(setup)
    mimics = find_mimics(setup) if wanted else {}
    rows = []
    for name, (variable, level, reference, given) in wanted:
        link, coding = setup.spec.player.parameters[name].link, layout.codings[variable]
        high, low = (_typical(setup, draws, name, {**given, variable: value}) for value in (level, reference))
        ratio = link.name == "log"
        values = np.exp(high - low) if ratio else link.inverse(high) - link.inverse(low)
        lower, upper = describe(values[..., None]).loc[0, ["lower", "upper"]]
        estimate, p_positive = float(np.median(values)), float((high > low).mean())
        names = [coding.levels[int(value)] for value in (level, reference)] if coding.levels else ["+1", ""]
        held = cell_labels(layout, pd.DataFrame([{key(each): value for each, value in given.items()}]), given)[0]

        size = f"{estimate:.3g} times" if ratio else f"{abs(estimate):.3g} {'above' if estimate > 0 else 'below'}"
        if coding.levels:
            text = f"With {variable} = {names[0]}, {name} is {size} its value with {variable} = {names[1]}"
        else:
            text = f"With {variable} higher by 1, {name} is {size} what it was"
        sure = max(p_positive, 1 - p_positive)
        text += f"{f', where {held}' if held else ''} (95% interval {lower:.3g} to {upper:.3g}; probability that it is "
        text += f"{'higher' if p_positive > 0.5 else 'lower'}: {'over 0.999' if sure > 0.999 else f'{sure:.3f}'})."
        if mimics[name]:
            text += (
                f" On this design, a difference in {listed(mimics[name])}, which the model holds fixed, could mimic "
                "this."
            )
        kind = "ratio" if ratio else "difference"
        rows.append(
            (name, str(variable), *names, held, kind, estimate, lower, upper, p_positive, ", ".join(mimics[name]), text)
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def contrast_weights(setup: Setup) -> np.ndarray:
    """`[row of the contrasts table, shared]`. Times a draw's `shared`, a row gives its contrast on the link scale."""
    layout, wanted = setup.layout, _wanted(setup)
    weights = np.zeros((len(wanted), len(layout.shared)))
    for row, (name, (variable, level, reference, given)) in zip(weights, wanted, strict=True):
        high, low = (_weights(layout, name, {**given, variable: value}) for value in (level, reference))
        row[:] = high - low
    return weights


def _wanted(setup: Setup) -> list[tuple[str, Comparison]]:
    formulas = setup.spec.formulas
    return [(name, each) for name in formulas for each in _comparisons(setup.layout, formulas[name].terms)]


def _comparisons(layout: Layout, terms: tuple[tuple[Variable, ...], ...]) -> Iterator[Comparison]:
    for variable in dict.fromkeys(each for term in terms for each in term):
        n_levels = len(layout.codings[variable].levels) or 2
        pairs = [
            (high, low) for low, high in itertools.combinations(range(n_levels), 2) if not low or n_levels <= _ALL_PAIRS
        ]
        crossed = dict.fromkeys(each for term in terms if variable in term for each in term if each != variable)
        held = [{other: value} for other in crossed for value in _settings(layout, other)]
        yield from (Comparison(variable, *pair, given) for given in [{}, *held] for pair in pairs)


def _settings(layout: Layout, variable: Variable) -> list[float]:
    """The coded values of a factor, or of a score that has only two."""
    values = np.unique(layout.profiles[key(variable)]).tolist()
    return values if layout.codings[variable].levels or len(values) == 2 else []


def _typical(setup: Setup, draws: Draw, name: str, held: dict[Variable, float]) -> np.ndarray:
    """The parameter's link value with `held` as given, other factors averaged and other scores at their centres."""
    layout = setup.layout
    total = draws.shared @ _weights(layout, name, held)
    for d, unknown in enumerate(layout.personal):
        if unknown.parameter == name and unknown.prior:
            total += np.median(draws.personal[..., d, :], axis=-1)
    return total


def _weights(layout: Layout, name: str, held: dict[Variable, float]) -> np.ndarray:
    """Each shared unknown's part in `_typical`."""
    weights = np.zeros(len(layout.shared))
    for j, unknown in enumerate(layout.coefficients):
        if unknown.parameter == name:
            weights[j] = 1.0
            for part in unknown.column:
                values = [held[part[0]]] if part[0] in held else _settings(layout, part[0]) or [0.0]
                weights[j] *= column_values((part,), pd.DataFrame({key(part[0]): values})).mean()
    return weights


def find_mimics(setup: Setup) -> dict[str, list[str]]:
    """For each free parameter, the fixed ones with which it would be confounded if they were free too.

    The fixed utility parameters and habits are freed together, as they can stand in for a parameter jointly; each
    other one is then tried beside them.
    """
    player, free, data = setup.spec.player, list(setup.layout.parameters), setup.data
    fixed = [name for name in player.parameters if name not in (*free, "stickiness")]
    who = setup.layout.profiles["who"].to_numpy()[setup.layout.profile]
    try:
        likelihood = likelihood_of(player, data, who, free + fixed, setup.spec.fixed)
    except InputError:  # freeing the beliefs makes the graph too large
        fixed = [name for name in fixed if name not in player.task._needs(*DYNAMICS)]
        likelihood = likelihood_of(player, data, who, free + fixed, setup.spec.fixed)
    names = free + fixed
    _, fisher = generic_information(likelihood, link_centres(setup.spec, data.table), who.max() + 1)
    together = [name for name in fixed if name in (*player.task._needs("utility"), *player.habits.values())]
    mimics: dict[str, set[str]] = {name: set() for name in free}
    for extra in [[], *([name] for name in fixed if name not in together)]:
        places = [names.index(name) for name in free + together + extra]
        for group in typical_groups(fisher[:, places][:, :, places]):
            members = {names[places[i]] for i in group}
            for name in members.intersection(free):
                mimics[name] |= members.intersection(fixed)
    return {name: [other for other in fixed if other in found] for name, found in mimics.items()}
