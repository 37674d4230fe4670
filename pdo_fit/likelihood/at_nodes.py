"""Quantities of a policy at the decision nodes that participants reached, for the tables that follow sampling."""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from pdo_fit.data.choices import NONE
from pdo_fit.jit import jit
from pdo_fit.likelihood.base import Decisions, Likelihood, ParameterValues, Solved
from pdo_fit.likelihood.choice import ChoiceLikelihood, _moves, _walk
from pdo_fit.likelihood.policies import PolicyFn, TrialGroups
from pdo_fit.pomdp.parameters import Array

# Each quantity is `[node, action, batch]`, where an axis of length 1 broadcasts.
ByNode = Callable[[Solved], Sequence[Array]]


def recorded_moves(likelihood: Likelihood) -> Decisions:
    """Every move, in the order played: the decisions, and also those that were forced or had no alternative."""
    assert isinstance(likelihood, ChoiceLikelihood)
    actions, _ = _moves(likelihood.policy_fn, likelihood._data)
    trial, step = np.nonzero(actions != NONE)
    return Decisions(trial, step, _walk(likelihood.policy_fn, likelihood._data)[trial, step], actions[trial, step])


class AtNodes:
    """Works out a function of the solved trials at some places, each a trial, a node and an action.

    Attributes:
        place: For each of those, its column in the results. Places that must agree share one.
    """

    def __init__(
        self, likelihood: Likelihood, function: ByNode, trial: np.ndarray, node: np.ndarray, action: np.ndarray
    ) -> None:
        assert isinstance(likelihood, ChoiceLikelihood)
        self._likelihood, self._function = likelihood, function
        places = np.stack([node, action, likelihood.alike[trial]])
        _, first, self.place = np.unique(
            np.ravel_multi_index(tuple(places), places.max(axis=1) + 1), return_index=True, return_inverse=True
        )
        self._distinct = places[:, first]

    def __call__(self, natural: ParameterValues) -> Float[np.ndarray, "quantity column"]:
        policy_fn, groups = self._likelihood.policy_fn, self._likelihood.groups
        return np.asarray(_gathered(policy_fn, self._function, natural, groups, self._distinct))


@partial(jit, static_argnums=(0, 1))
def _gathered(
    policy_fn: PolicyFn, function: ByNode, natural: Array, groups: TrialGroups, places: Int[Array, "3 column"]
) -> Array:
    found = map(jnp.asarray, function(policy_fn.solve(natural, groups)))
    return jnp.stack([each[tuple(places % np.array(each.shape)[:, None])] for each in found])
