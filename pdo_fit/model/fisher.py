"""The score and Fisher information of the decisions that participants faced."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from scipy import sparse

from pdo_fit.jit import jit
from pdo_fit.likelihood.choice import Likelihood
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.model.regression import Regression
from pdo_fit.pomdp.parameters import Array


class Information(NamedTuple):
    """Over a layout's unknowns, on the link scale."""

    shared: np.ndarray  # [shared, shared]
    cross: np.ndarray  # [participant, personal, shared]
    personal: np.ndarray  # [participant, personal, personal]
    shared_score: np.ndarray  # [shared]
    personal_score: np.ndarray  # [participant, personal]


@partial(jit, static_argnums=0)
def _slope(policy_fn: PolicyFn, link_values: Array, direction: Array, cells: TrialGroups) -> tuple[Array, Array]:
    return jax.jvp(lambda values: policy_fn.log_policy(policy_fn.natural(values), cells), (link_values,), (direction,))


def summing(group: np.ndarray, n_groups: int) -> sparse.csr_array:
    """The matrix `[group, item]` that sums items by group."""
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), shape=(n_groups, len(group)))


def log_policy_at(likelihood: Likelihood, link_values: np.ndarray) -> np.ndarray:
    """`[node, action, cell]`. It comes from the code that every fit has compiled for its Fisher information."""
    return np.asarray(_slope(likelihood.policy_fn, link_values, np.zeros(link_values.shape), likelihood.cells)[0])


def log_likelihood_at(likelihood: Likelihood, link_values: np.ndarray) -> float:
    made = likelihood.decisions
    return float(log_policy_at(likelihood, link_values)[made.node, made.action, made.cell].sum())


def by_profile(
    likelihood: Likelihood, link_values: np.ndarray, among: Sequence[int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The score `[profile, parameter]` and the information `[profile, parameter, parameter]`, of all or `among` some.

    The information of a visit to a node is the covariance, under the policy, of the score of the action taken there.
    """
    directions = np.eye(len(link_values))
    if among is not None:
        directions = directions[list(among)]
    n_parameters, n_profiles = len(directions), link_values.shape[1]
    node, cell = np.nonzero(likelihood.counts.any(axis=1))
    slopes = []
    for unit in directions:
        logs, slope = _slope(likelihood.policy_fn, link_values, np.outer(unit, np.ones(n_profiles)), likelihood.cells)
        slopes.append(np.asarray(slope)[node, :, cell])
    counts, jacobian = likelihood.counts[node, :, cell], np.stack(slopes, axis=1)
    expected = counts.sum(axis=1, keepdims=True) * np.exp(np.asarray(logs)[node, :, cell])
    total = summing(likelihood.cells.profile[cell], n_profiles)
    fisher = (jacobian * expected[:, None]) @ jacobian.swapaxes(1, 2)
    score = total @ np.einsum("vka,va->vk", jacobian, counts)
    return score, (total @ fisher.reshape(len(node), -1)).reshape(n_profiles, n_parameters, n_parameters)


def by_unknown(regression: Regression, score: np.ndarray, fisher: np.ndarray) -> Information:
    """Carry what `by_profile` returns through the design matrices."""
    n_profiles, n_people = len(regression.profiles), len(regression.participants)
    total = summing(regression.profiles["who"].to_numpy(), n_people)
    shared = regression.design.shared.T
    personal = (
        np.ones((n_profiles, len(regression.personal)))
        if regression.design.personal is None
        else regression.design.personal.T
    )
    of_shared, of_personal = (owner.argmax(axis=0) for owner in regression.owners)

    def personal_rows(design: np.ndarray, of: np.ndarray) -> np.ndarray:
        rows = [total @ (personal[:, [d]] * fisher[:, k, of] * design) for d, k in enumerate(of_personal)]
        return np.reshape(rows, (len(of_personal), n_people, len(of))).swapaxes(0, 1)

    among_shared = np.zeros((len(of_shared), len(of_shared)))
    for k in set(of_shared):
        among_shared[of_shared == k] = shared[:, of_shared == k].T @ (fisher[:, k, of_shared] * shared)
    return Information(
        among_shared,
        personal_rows(shared, of_shared),
        personal_rows(personal, of_personal),
        (score[:, of_shared] * shared).sum(axis=0),
        total @ (score[:, of_personal] * personal),
    )
