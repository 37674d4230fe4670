"""`Result`: everything that a fit found, free of the code that found it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pdo_fit.errors import Finding
from pdo_fit.model.regression import Draw

ARVIZ_GROUPS = ("posterior", "prior", "sample_stats", "log_likelihood", "posterior_predictive", "prior_predictive")
# Each field of a `Draw`, with its stored name and axes in the `latent` group.
LATENT = {
    "group_level": ("shared", ["unknown"]),
    "individual": ("personal", ["effect", "participant"]),
    "sds": ("spreads", ["spread"]),
    "correlations": ("correlations", ["pair"]),
}


@dataclass(frozen=True, eq=False)
class Result:
    """Its dictionaries grow as more is worked out on request.

    Attributes:
        groups: ArviZ's groups; `latent`, with the fields of a `Draw`; and `population` and `prior_population`, with the
            `values` of the population table's rows.
        tables: `population`, `participants`, `trials` and `left_out`; later those derived from the draws, such as
            `contrasts` and `checks`.
        about: How the fit was made, as JSON values. docs/reference.md lists the keys.
    """

    groups: dict[str, xr.Dataset]
    tables: dict[str, pd.DataFrame]
    about: dict[str, Any]

    @property
    def draws(self) -> Draw:
        """A kind of effect that is newer than a stored fit is one of which its model has none."""
        latent = self.groups["latent"]
        none = np.zeros((*latent["shared"].shape[:2], 0))
        stored = {field: latent[name].to_numpy() for field, (name, _) in LATENT.items() if name in latent}
        return Draw(*(stored.get(field, none) for field in Draw._fields))

    @property
    def findings(self) -> list[Finding]:
        """Those of fitting itself."""
        return [Finding(*each) for each in self.about["findings"]]

    @property
    def trustworthy(self) -> bool:
        return all(finding.level != "untrusted" for finding in self.findings)

    @property
    def approximate(self) -> str | None:
        """The method's name, if it is an approximation."""
        method = self.about["sampler"]["method"]
        return None if method == "nuts" else method
