"""`ConditionedModel`: a model joined to its data."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np

from pdo_fit.data.choices import Choices
from pdo_fit.errors import Finding
from pdo_fit.likelihood.choice import Likelihood, likelihood_of
from pdo_fit.likelihood.policies import log_policy
from pdo_fit.model.design_matrices import build_regression
from pdo_fit.model.regression import Draw, Regression
from pdo_fit.model.specification import Specification


@dataclass(frozen=True, eq=False)
class ConditionedModel:
    """A model with nothing left open, laid out on its data."""

    spec: Specification
    data: Choices
    regression: Regression
    likelihood: Likelihood
    findings: tuple[Finding, ...] = ()
    confounded: tuple[tuple[str, ...], ...] = ()  # what trades off, or was freed and is idle, before any was fixed

    def natural(self, draw: Draw) -> np.ndarray:
        """One draw's parameter values, `[parameter, profile]`."""
        rows = zip(self.regression.parameters, self.regression.link_values(draw), strict=True)
        return np.stack([self.spec.bound.parameters[name].link.inverse(values) for name, values in rows])

    def log_policies(self, draws: Draw) -> Iterator[np.ndarray]:
        """`[node, action, cell]` for each draw along a leading axis, one at a time."""
        cells = jax.device_put(self.likelihood.cells)
        for i in range(len(draws.shared)):
            yield np.asarray(log_policy(self.likelihood.policy_fn, self.natural(draws.at(i)), cells))


def condition_on(spec: Specification, data: Choices) -> ConditionedModel:
    """For a specification that `resolve` has already settled."""
    regression = build_regression(spec, data.table)
    return ConditionedModel(
        spec, data, regression, likelihood_of(spec.bound, data, regression.profile, regression.parameters, spec.fixed)
    )
