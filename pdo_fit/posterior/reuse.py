"""Whether a stored fit is the one that a model, its data and a sampler's settings would give."""

import json
from dataclasses import asdict
from typing import Any

import pandas as pd

import pdo_fit
from pdo_fit.model.conditioned import ConditionedModel
from pdo_fit.posterior import fingerprints, records, storage
from pdo_fit.posterior.fit import Sampler
from pdo_fit.posterior.result import Result


def difference(stored: Result, conditioned: ConditionedModel, sampler: Sampler, seed: int | None) -> str | None:
    """In what the stored fit differs, in a few words. A `seed` of None accepts any."""
    about, data = stored.about, conditioned.data
    if about["versions"]["pdo-fit"] != pdo_fit.__version__ or "fingerprint" not in about:
        return "version of pdo-fit"
    if not (_same(stored.tables["trials"], data.table) and _same(stored.tables["left_out"], data.left_out)):
        return "data"
    declared = json.loads(json.dumps(records.declaration(conditioned)))
    if any(about.get(part) != value for part, value in declared.items()):
        return "model"
    if fingerprints.first_difference(about["fingerprint"], fingerprints.of_data(conditioned)):
        return "code"
    if any(about["sampler"].get(name) != value for name, value in _binding(sampler).items()):
        return "sampler's settings"
    if about["sampler"]["draws"] < sampler.draws:
        return "sampler's settings"
    return None if seed in (None, about["seed"]) else "seed"


def _same(stored: pd.DataFrame, table: pd.DataFrame) -> bool:
    return stored.equals(storage.as_table(storage.as_dataset(table)))


def _binding(sampler: Sampler) -> dict[str, Any]:
    """The settings that a fit records as they were asked for. For the others, it records what it came to use."""
    asked = asdict(sampler)
    if sampler.approximate:
        return {name: asked[name] for name in ("method", "draws")}
    if sampler.target_accept is None:
        del asked["target_accept"]
    if sampler.min_ess:
        del asked["draws"]
    return asked
