"""A study folder: the settings in `study.json`, and a JSON file for each finished replicate."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pdo_fit.errors import InputError, listed
from pdo_fit.files import PathLike, staged_file

FORMAT_VERSION = 1
Key = tuple[int, ...]
Columns = dict[str, list[Any]]


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def open(self, settings: Mapping[str, Any], seed: int | None, fresh_seed: int) -> int:
        """Begin or resume a study, and return its seed. Without a `seed`, a resumed study keeps its own."""
        about = self.path / "study.json"
        if not any(self.path.glob("replicates/*.json")):
            seed = fresh_seed if seed is None else seed
            _write({"format_version": FORMAT_VERSION, "seed": seed, **settings}, about)
            return seed
        stored = _read(about, "Choose another folder.")
        if stored.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{self.path} was made by a newer pdo-fit. Upgrade pdo-fit to resume it.")
        wanted = json.loads(json.dumps({"seed": stored.get("seed") if seed is None else seed, **settings}))
        if changed := [name for name, value in wanted.items() if stored.get(name) != value]:
            raise InputError(
                f"{self.path} holds a study with other settings: it differs in its {listed(changed)}. Give the same "
                f"settings to resume it (they are in {about}), or choose another folder."
            )
        return int(stored["seed"])

    def load(self, key: Key) -> pd.DataFrame | None:
        path = self._place(key)
        return pd.DataFrame(_read(path, "Delete it, and it will be made again.")) if path.is_file() else None

    def store(self, key: Key, columns: Columns) -> None:
        _write(columns, self._place(key))

    def _place(self, key: Key) -> Path:
        return self.path / "replicates" / f"{'-'.join(map(str, key))}.json"


def _write(content: Mapping[str, Any], path: Path) -> None:
    with staged_file(path) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def _read(path: Path, remedy: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). {remedy}") from error
