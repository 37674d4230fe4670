"""Resume a study folder of format 1 with the meaning that it began with."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pdo_fit.agents.bound import bind
from pdo_fit.errors import Finding, InputError
from pdo_fit.files import PathLike
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.model.defaults import link_centres
from pdo_fit.model.priors import as_prior
from pdo_fit.model.specification import Free
from pdo_fit.posterior import fingerprints_1
from pdo_fit.simulation.study import Study, settle
from pdo_fit.studies.folder import Folder


@dataclass(frozen=True, eq=False)
class _Begun(Study):
    """A study whose findings say how it differs from one that is begun today."""

    keeps_default_prior: bool = False

    @cached_property
    def pilot(self) -> ConditionedModel:
        pilot = settle(self.spec, self.trials(np.random.default_rng(0)))
        message = "This study was begun by pdo-fit 0.1.0. Its formulas and habits keep the meaning that they had then."
        findings = [Finding("note", "format_1", message), *fingerprints_1.doubts(pilot)]
        if self.keeps_default_prior:
            kept, centre = self.spec.free["beta"].mean, link_centres(pilot.spec, pilot.data.table)["beta"]
            if not np.isclose(kept.args[0], centre):
                message = (
                    f"This study keeps the prior that it began with for log beta, {kept}. The default is now centred "
                    f"on {centre:.4g}, to suit the size of the payoffs. For that, begin again in a new folder."
                )
                findings.append(Finding("warning", "format_1_prior", message))
        return replace(pilot, findings=(*pilot.findings, *findings))


def as_begun(study: Study, folder: PathLike | None, *place: str | int) -> Study:
    """The study as its folder understands it. Where that holds several models, `place` leads to this one's."""
    stored: Any = None if folder is None else Folder(folder).begun()
    if stored is None or stored.get("format_version") != 1:
        return study
    try:
        for step in place:
            stored = stored[step]
        stored_beta = stored["model"]["free"].get("beta")
    except (LookupError, TypeError):
        return study  # The folder holds another kind of study, and will be refused for that.

    spec, bound = study.spec, study.spec.bound
    parameters, beta, keeps_prior = dict(spec.parameters), spec.parameters.get("beta", Free()), False
    if stored_beta and "beta" in bound.parameters and isinstance(beta, Free) and beta.mean is None:
        prior = as_prior(stored_beta["mean"], "The stored prior of beta")
        if keeps_prior := prior.family == "Normal" and prior.args[1] == bound.parameters["beta"].spread:
            parameters["beta"] = replace(beta, mean=prior)
    spec = replace(spec, bound=bind(bound.task, bound.agent, True), parameters=parameters, format_1=True)
    return _Begun(spec, study.design, study.participants, study.truth, study.covariates, keeps_prior)


def require_sound(study: Study) -> None:
    """Add no replicate to those that rest on a fault."""
    if any(finding.topic == fingerprints_1.SAMPLED_GRAPH for finding in study.pilot.findings):
        raise InputError("A study that rests on a fault takes no more replicates. Begin it again in a new folder.")
