"""`Setup`: a model joined to its data."""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np

from pdo_fit.choices.table import Choices
from pdo_fit.errors import Finding
from pdo_fit.inference.kernel import log_policy
from pdo_fit.inference.laying_out import lay_out
from pdo_fit.inference.layout import Draw, Layout
from pdo_fit.inference.likelihood import Likelihood, likelihood_of
from pdo_fit.inference.specification import Specification


@dataclass(frozen=True, eq=False)
class Setup:
    """A model with nothing left open, laid out on its data."""

    spec: Specification
    data: Choices
    layout: Layout
    likelihood: Likelihood
    findings: tuple[Finding, ...] = ()
    confounded: tuple[tuple[str, ...], ...] = ()  # what trades off, or was freed and is idle, before any was fixed

    def natural(self, draw: Draw) -> np.ndarray:
        """One draw's parameter values, `[parameter, profile]`."""
        rows = zip(self.layout.parameters, self.layout.link_values(draw), strict=True)
        return np.stack([self.spec.player.parameters[name].link.inverse(values) for name, values in rows])

    def log_policies(self, draws: Draw) -> Iterator[np.ndarray]:
        """`[node, action, cell]` for each draw along a leading axis, one at a time."""
        cells = jax.device_put(self.likelihood.cells)
        for i in range(len(draws.shared)):
            yield np.asarray(log_policy(self.likelihood.kernel, self.natural(draws.at(i)), cells))


def set_up(spec: Specification, data: Choices) -> Setup:
    """For a specification that `resolve` has already settled."""
    layout = lay_out(spec, data.table)
    return Setup(spec, data, layout, likelihood_of(spec.player, data, layout.profile, layout.parameters, spec.fixed))
