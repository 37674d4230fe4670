"""Write results whole or not at all, and keep users' text as text in spreadsheets."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from pdo_fit.errors import InputError

PathLike = str | os.PathLike[str]

# A cell that a spreadsheet would run. Signed numbers are harmless; a run of apostrophes is escaped too, so that
# `unguard` restores exactly what was written.
_RUNS = r"(?![+-]\d+(?:\.\d*)?(?:[eE][+-]?\d+)?$)'*[=+\-@\t\r]"


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block finishes."""
    target = Path(folder)
    made = not target.exists()
    try:
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".writing-", dir=target) as scratch:
            yield Path(scratch)
            written = list(Path(scratch).iterdir())
            if blocked := [path.name for path in written if (target / path.name).is_dir()]:
                raise InputError(f"Cannot write {target / blocked[0]}: it is a folder. Choose another place.")
            for path in written:
                path.replace(target / path.name)
    except OSError as error:
        raise InputError(f"Cannot write to {target}: {error.strerror or error}. Choose another folder.") from error
    finally:
        if made and target.is_dir() and not any(target.iterdir()):
            target.rmdir()


@contextmanager
def staged_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block finishes."""
    with staged_folder(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def to_csv(table: pd.DataFrame) -> str:
    """A table as CSV in full precision, with an apostrophe before any text that a spreadsheet would run."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = _guard(table[name].astype("string[python]"))
    safe.columns = pd.Index(_guard(pd.Series(table.columns, dtype="string[python]")))
    return safe.to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write `to_csv(table)` to `path`."""
    with staged_file(path) as scratch:
        scratch.write_text(to_csv(table), encoding="utf-8", newline="")


def unguard(text: pd.Series) -> pd.Series:
    """Undo the apostrophes that `to_csv` adds."""
    return text.astype("string[python]").str.replace(f"^'(?={_RUNS})", "", regex=True)


def _guard(text: pd.Series) -> pd.Series:
    return text.str.replace(f"^(?={_RUNS})", "'", regex=True)
