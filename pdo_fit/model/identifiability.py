"""Find what the data cannot tell apart: the null space of the Fisher information.

NUTS converges happily along such a blind direction and returns the prior, so this is checked before sampling.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from pdo_fit.likelihood.choice import Likelihood
from pdo_fit.model.fisher import Information, by_profile
from pdo_fit.model.regression import Regression, Unknown

# On the scale where each unknown's own information is 1, rounding leaves blind directions near 1e-15.
_BLIND = 1e-10
# An unknown with this share of the largest information has none, but for rounding.
_NOTHING = 1e-22
_INVOLVED = 1e-8


def null_space(fisher: np.ndarray, own: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """For matrices `[..., n, n]`: the number of blind directions, and the projector onto them.

    `own` is each unknown's information before any others were profiled out of `fisher`.
    """
    own = np.einsum("...ii->...i", fisher) if own is None else own
    nothing = own <= _NOTHING * np.maximum(own.max(axis=-1, keepdims=True, initial=0), 1)
    scale = np.where(nothing, 0, 1 / np.sqrt(np.where(nothing, 1, own)))
    strengths, directions = np.linalg.eigh(fisher * scale[..., None] * scale[..., None, :])
    blind = strengths < _BLIND
    return blind.sum(axis=-1), (directions * blind[..., None, :]) @ directions.swapaxes(-1, -2)


def groups_of(projector: np.ndarray) -> list[list[int]]:
    """The sets of unknowns that blind directions tie together. A set of one has no effect on any choice."""
    involved = np.flatnonzero(np.diag(projector) > _INVOLVED)
    n_groups, group = connected_components(np.abs(projector[np.ix_(involved, involved)]) > _INVOLVED)
    return [involved[group == each].tolist() for each in range(n_groups)]


def typical_groups(fisher: np.ndarray) -> list[list[int]]:
    """The confounded sets of the median participant, so that a few with very short sessions decide nothing."""
    n_blind, projectors = null_space(fisher)
    return groups_of(projectors[np.argsort(n_blind, kind="stable")[(len(n_blind) - 1) // 2]])


def generic_information(
    likelihood: Likelihood, centres: Mapping[str, float], n_profiles: int
) -> tuple[np.ndarray, np.ndarray]:
    """`by_profile` at one unremarkable point near `centres`, where no symmetry hides a parameter's effect."""
    names = likelihood.policy_fn.varying
    rng = np.random.default_rng(0)
    point = np.array([centres[name] for name in names]) + rng.uniform(0.1, 0.4, len(names)) * rng.choice(
        [-1, 1], len(names)
    )
    return by_profile(likelihood, np.outer(point, np.ones(n_profiles)))


def confounded(regression: Regression, information: Information, among: Sequence[str]) -> list[list[Unknown]]:
    """The confounded sets of unknowns, if only the parameters `among` were free.

    Personal unknowns must be told apart within a participant, and coefficients by the study as a whole.
    """
    rows = [d for d, unknown in enumerate(regression.personal) if unknown.parameter in among]
    columns = [j for j, unknown in enumerate(regression.coefficients) if unknown.parameter in among]
    alone = [d for d in rows if regression.personal[d].prior]
    groups = []
    if rows:
        found = typical_groups(information.personal[:, rows][:, :, rows])
        groups += [[regression.personal[rows[i]] for i in group] for group in found]
    if columns:
        fisher, cross = information.shared[np.ix_(columns, columns)], information.cross[:, alone][:, :, columns]
        absorbed = cross.swapaxes(1, 2) @ np.linalg.pinv(information.personal[:, alone][:, :, alone], 1e-12) @ cross
        found = groups_of(null_space(fisher - absorbed.sum(axis=0), np.diag(fisher))[1])
        groups += [[regression.shared[columns[j]] for j in group] for group in found]
    labelled = [{label(unknown) for unknown in group} for group in groups]
    return [group for i, group in enumerate(groups) if not any(labelled[i] <= earlier for earlier in labelled[:i])]


def label(unknown: Unknown) -> str:
    return f"{unknown.parameter}: {unknown.term}" if unknown.column else unknown.parameter
