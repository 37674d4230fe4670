"""Write results whole or not at all, and keep users' text as text in spreadsheets."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
from filelock import FileLock

from pdo_fit.errors import InputError

PathLike = str | os.PathLike[str]

# A cell that a spreadsheet would run. Signed numbers are harmless; a run of apostrophes is escaped too, so that
# `unguard` restores exactly what was written.
_RUNS = r"(?![+-]\d+(?:\.\d*)?(?:[eE][+-]?\d+)?$)'*[=+\-@\t\r]"
_SCRATCH = ".writing-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only if the block finishes."""
    target = Path(folder)
    made = not target.exists()
    try:
        target.mkdir(parents=True, exist_ok=True)
        _remove_stale(target)
        with _scratch_folder(target) as scratch:
            yield scratch
            written = list(scratch.iterdir())
            if blocked := [path.name for path in written if (target / path.name).is_dir()]:
                raise InputError(f"Cannot write {target / blocked[0]}: it is a folder. Choose another place.")
            for path in written:
                path.replace(target / path.name)
    except OSError as error:
        remedy = "Make room, or choose another folder." if error.errno in _NO_ROOM else "Choose another folder."
        raise InputError(f"Cannot write to {target}: {error.strerror or error}. {remedy}") from error
    finally:
        if made and target.is_dir() and not any(target.iterdir()):
            target.rmdir()


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    scratch = parent / f"{_SCRATCH}{uuid.uuid4().hex[:12]}"
    with _owning(scratch):
        scratch.mkdir()
        yield scratch


@contextmanager
def _owning(scratch: Path) -> Iterator[None]:
    """Lock a scratch folder, and remove it at the end. The system frees the lock of a process that is killed."""
    lock = scratch.with_name(f"{scratch.name}.lock")
    held = FileLock(lock)
    held.acquire(timeout=0)
    try:
        yield
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        held.release()
        lock.unlink(missing_ok=True)


def _remove_stale(parent: Path) -> None:
    """Remove what killed writers left. A live writer took its lock before it made its folder, and still has it."""
    for scratch in parent.glob(f"{_SCRATCH}*"):
        if scratch.is_dir():
            with suppress(OSError), _owning(scratch):
                pass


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
