"""One study at several sizes, and the record of its settings."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.errors import InputError, check_count
from pdo_fit.files import to_csv
from pdo_fit.posterior import fingerprints
from pdo_fit.posterior.fit import Sampler
from pdo_fit.posterior.records import declaration
from pdo_fit.simulation.schedule import session_order
from pdo_fit.simulation.study import Study

Sizes = int | Sequence[int] | None


def sizes(name: str, given: Sizes, least: int = 1) -> list[int]:
    """One number or several, sorted. Empty if none was given."""
    values = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    for value in values:
        check_count(name, value, least)
    return sorted(set(map(int, values)))


def length(design: pd.DataFrame) -> int:
    """The most trials that a participant plays."""
    repeats = design["repeats"] if "repeats" in design else pd.Series(1, design.index)
    return int(repeats.groupby(design["participant"]).sum().max() if "participant" in design else repeats.sum())


def apportion(weights: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that add up to `total`, by largest remainders."""
    exact = np.asarray(weights) / np.sum(weights) * total
    counts = np.floor(exact).astype(int)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    return counts


def resized(design: pd.DataFrame, trials: int) -> pd.DataFrame:
    """The design with so many trials for each participant: its repeats in proportion, or the start of its schedule."""
    if trials == length(design):
        return design
    who = design["participant"] if "participant" in design else pd.Series(0, design.index)
    if "trial" not in design:
        repeats = design["repeats"] if "repeats" in design else pd.Series(1, design.index)
        return design.assign(repeats=repeats.groupby(who).transform(apportion, trials))
    if trials > length(design):
        raise InputError(f"The design is a schedule of {length(design):,} trials, so it cannot give {trials:,}.")
    ordered = design.iloc[np.lexsort([design["trial"], session_order(design)])]
    return ordered.groupby(who, sort=False).head(trials)


def grid(study: Study, participants: Sizes, trials: Sizes) -> dict[tuple[int, int], Study]:
    """The study at each (participants, trials)."""
    cells = {}
    counts: Sequence[int | None] = sizes("participants", participants)
    for people in counts or [study.participants]:
        for each in sizes("trials", trials) or [length(study.design)]:
            cell = replace(study, participants=people, design=resized(study.design, each))
            cells[len(cell.pilot.regression.participants), each] = cell
    return cells


def settings_of(kind: str, study: Study, sampler: Sampler, design: pd.DataFrame | None = None) -> dict[str, Any]:
    """What shapes a replicate besides its key and the seed, as JSON values.

    The fingerprint costs a compilation and only a folder needs it, so it is given as a function.
    """
    declared = declaration(study.pilot)
    tables = {
        "design": study.design if design is None else design,
        "true values": study.truth,
        "covariates": study.covariates,
    }
    digests = {name: hashlib.sha256(b"" if t is None else to_csv(t).encode()).hexdigest() for name, t in tables.items()}
    settings = {
        "kind": kind,
        "task": declared["task"],
        "model": declared["model"],
        "sampler": asdict(sampler),
        **digests,
    }
    if not study.spec.format_1:
        given = [table for table in tables.values() if table is not None]
        settings["fingerprint"] = partial(fingerprints.of_design, study.pilot.spec, given)
    return settings
