"""A study folder: the settings in `study.json`, and a JSON file for each finished replicate."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.errors import InputError, listed
from pdo_fit.files import PathLike, staged_file
from pdo_fit.model.priors import as_prior
from pdo_fit.posterior.fingerprints import POLICY, first_difference
from pdo_fit.posterior.fit import Sampler

FORMAT_VERSION = 2
_ROUNDING = 1e-8  # format 1 keeps nine digits
Key = tuple[int, ...]
Columns = dict[str, list[Any]]


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._about = self.path / "study.json"

    def begun(self) -> dict[str, Any] | None:
        """The stored settings, if any replicate has finished."""
        if not any(self.path.glob("replicates/*.json")):
            return None
        stored = _read(self._about, "Choose another folder.")
        if stored.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{self.path} was made by a newer pdo-fit. Upgrade pdo-fit to resume it.")
        return stored

    def open(self, settings: Mapping[str, Any], seed: int | None, fresh_seed: int) -> int:
        """Begin or resume a study, and return its seed. Without a `seed`, a resumed study keeps its own.

        A setting that is a function stands for its result.
        """
        wanted = json.loads(json.dumps(settings, default=lambda function: function()))
        if (stored := self.begun()) is None:
            seed = fresh_seed if seed is None else seed
            _write({"format_version": FORMAT_VERSION, "seed": seed, **wanted}, self._about)
            return seed
        if changed := _differences(stored, wanted if seed is None else {"seed": seed, **wanted}):
            message = (
                f"{self.path} holds a study with other settings: it differs in its {listed(changed)}. Give the same "
                f"settings and code to resume it (the settings are in {self._about}), or choose another folder."
            )
            if stored.get("format_version") == 1 and set(changed) <= {"task", "model", "models", "world"}:
                message += (
                    " If you have changed nothing, it rests on a fault of pdo-fit 0.1.0 that has been corrected. Its "
                    "tables, and the JSON files in replicates/, are left as they are."
                )
            raise InputError(message)
        return int(stored["seed"])

    def load(self, key: Key) -> pd.DataFrame | None:
        path = self._place(key)
        return pd.DataFrame(_read(path, "Delete it, and it will be made again.")) if path.is_file() else None

    def store(self, key: Key, columns: Columns) -> None:
        _write(columns, self._place(key))

    def _place(self, key: Key) -> Path:
        return self.path / "replicates" / f"{'-'.join(map(str, key))}.json"


def _differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    changed = [name for name, value in wanted.items() if not _same(name, stored.get(name), value)]
    if changed != ["fingerprint"] or "fingerprint" not in stored:
        return [name for name in changed if name != "fingerprint"] or changed
    part = first_difference(stored["fingerprint"], wanted["fingerprint"])
    return ["agent's or task's code" if part == POLICY else f"task's {part}"]


def _same(name: str, stored: Any, wanted: Any) -> bool:
    """Whether a stored setting means the same, allowing for rounding and for what is newer than the folder."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        if name == "fingerprint":
            return first_difference(stored, wanted) is None
        if name == "sampler":
            stored = asdict(Sampler()) | stored
        # A new parameter, condition or option is at its default, where it changes nothing that the fingerprint covers.
        may_grow = name in ("defaults", "options", "learning")
        keys = stored.keys() & wanted.keys() if may_grow else (stored.keys() | wanted.keys()) - {"format_1"}
        return all(_same(key, stored.get(key), wanted.get(key)) for key in keys)
    if isinstance(stored, list) and isinstance(wanted, list):
        return len(stored) == len(wanted) and all(_same(name, *pair) for pair in zip(stored, wanted, strict=True))
    if isinstance(stored, float) and isinstance(wanted, float):
        return math.isclose(stored, wanted, rel_tol=_ROUNDING)
    if name in ("mean", "effects", "sd") and isinstance(stored, str) and isinstance(wanted, str):
        then, now = (as_prior(text, "A stored prior").scipy.ppf([0.01, 0.25, 0.75, 0.99]) for text in (stored, wanted))
        return np.allclose(then, now, rtol=_ROUNDING, atol=0)
    return stored == wanted


def _write(content: Mapping[str, Any], path: Path) -> None:
    with staged_file(path) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def _read(path: Path, remedy: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). {remedy}") from error
