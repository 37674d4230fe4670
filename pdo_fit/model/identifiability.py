"""Find what the data cannot tell apart: the null space of the Fisher information.

NUTS converges happily along such a null-space direction and returns the prior, so this is checked before sampling.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from pdo_fit.likelihood.base import Likelihood
from pdo_fit.model.fisher import Information
from pdo_fit.model.regression import Effect, Regression

# On the scale where each effect's own information is 1, rounding leaves null-space directions near 1e-15.
_NULL = 1e-10
# An effect with this share of the largest information has none, but for rounding.
_NOTHING = 1e-22
_INVOLVED = 1e-8
IDENTICAL = 1e-12  # a contrast between two components that is only rounding


def null_space(fisher: np.ndarray, own: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """For matrices `[..., n, n]`: the number of null-space directions, and the projector onto them.

    `own` is each effect's information before any others were profiled out of `fisher`.
    """
    own = np.einsum("...ii->...i", fisher) if own is None else own
    nothing = own <= _NOTHING * np.maximum(own.max(axis=-1, keepdims=True, initial=0), 1)
    scale = np.where(nothing, 0, 1 / np.sqrt(np.where(nothing, 1, own)))
    strengths, directions = np.linalg.eigh(fisher * scale[..., None] * scale[..., None, :])
    null = strengths < _NULL
    return null.sum(axis=-1), (directions * null[..., None, :]) @ directions.swapaxes(-1, -2)


def groups_of(projector: np.ndarray) -> list[list[int]]:
    """The sets of effects that null-space directions tie together. A set of one has no effect on any choice."""
    involved = np.flatnonzero(np.diag(projector) > _INVOLVED)
    n_groups, group = connected_components(np.abs(projector[np.ix_(involved, involved)]) > _INVOLVED)
    return [involved[group == each].tolist() for each in range(n_groups)]


def typical_groups(fisher: np.ndarray) -> list[list[int]]:
    """The confounded sets of the median participant, so that a few with very short sessions decide nothing."""
    nullity, projectors = null_space(fisher)
    return groups_of(projectors[np.argsort(nullity, kind="stable")[(len(nullity) - 1) // 2]])


def generic_information(
    likelihood: Likelihood, centres: Mapping[str, float], n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """`Likelihood.fisher` at test values near `centres`, where no symmetry hides a parameter's effect."""
    return likelihood.fisher(generic_values(likelihood.parameters, centres, n_rows))


def generic_values(names: Sequence[str], centres: Mapping[str, float], n_rows: int) -> np.ndarray:
    """Test values `[parameter, row]`, on the link scale."""
    rng = np.random.default_rng(0)
    point = np.array([centres[name] for name in names]) + rng.uniform(0.1, 0.4, len(names)) * rng.choice(
        [-1, 1], len(names)
    )
    return np.outer(point, np.ones(n_rows))


def contrast_between(one: np.ndarray, other: np.ndarray) -> float:
    """From two components' log-probabilities of the choices: the information on how they divide an even mixture."""
    return float(4 * (np.tanh((one - other) / 2) ** 2).sum())


def confounded(regression: Regression, information: Information, among: Sequence[str]) -> list[list[Effect]]:
    """The confounded sets of effects, if only the parameters `among` were free.

    Individual effects must be told apart within a participant, and coefficients by the study as a whole.
    """
    rows = [d for d, effect in enumerate(regression.individual) if effect.parameter in among]
    columns = [j for j, effect in enumerate(regression.coefficients) if effect.parameter in among]
    alone = [d for d in rows if regression.individual[d].prior]
    groups = []
    if rows:
        found = typical_groups(information.individual[:, rows][:, :, rows])
        groups += [[regression.individual[rows[i]] for i in group] for group in found]
    if columns:
        fisher, cross = information.group_level[np.ix_(columns, columns)], information.cross[:, alone][:, :, columns]
        absorbed = cross.swapaxes(1, 2) @ np.linalg.pinv(information.individual[:, alone][:, :, alone], 1e-12) @ cross
        found = groups_of(null_space(fisher - absorbed.sum(axis=0), np.diag(fisher))[1])
        groups += [[regression.group_level[columns[j]] for j in group] for group in found]
    labelled = [{label(effect) for effect in group} for group in groups]
    return [group for i, group in enumerate(groups) if not any(labelled[i] <= earlier for earlier in labelled[:i])]


def label(effect: Effect) -> str:
    return f"{effect.parameter}: {effect.term}" if effect.column else effect.parameter
