"""Run the replicates of any study of many fits: here, in local processes, or on a Dask cluster."""

import sys
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle
import joblib
import numpy as np
import pandas as pd

from pdo_fit.errors import Finding, InputError, check_count, listed
from pdo_fit.files import PathLike
from pdo_fit.fitting.sampler import settle_seed
from pdo_fit.jit import make_room_for_code
from pdo_fit.progress import progress_bar
from pdo_fit.storage import contents
from pdo_fit.storage.claims import claim
from pdo_fit.storage.study_folder import Columns, Folder, Key

# One replicate. Its table has a column `trusted`.
Work = Callable[[Key, np.random.Generator], pd.DataFrame]
Arrivals = Generator[tuple[Key, Columns | str], None, None]  # text is the reason for a failure

_PATIENCE = 5  # the seconds after which a cluster with no workers is reported


def keys_of(cells: Collection[Key], replicates: int) -> list[Key]:
    """Each cell with each replicate's number. All cells take turns, so that an unfinished study has some of each."""
    keys = []
    for replicate in range(1, replicates + 1):
        for cell in cells:
            keys.append((*cell, replicate))
    return keys


class Replicates(NamedTuple):
    """Every key is in one of the two, in the order asked for."""

    tables: dict[Key, pd.DataFrame]
    failures: dict[Key, str]

    def joined(self, *names: str) -> pd.DataFrame:
        """All the tables, with the parts of their keys as columns."""
        return pd.concat(self.tables, names=[*names, None]).reset_index(list(names)).reset_index(drop=True)

    def tally(self, *cell: int) -> dict[str, int]:
        """Of the replicates whose keys begin with `cell`: how many there are, and how many went wrong."""
        tables = [table for key, table in self.tables.items() if key[: len(cell)] == cell]
        failed = sum(key[: len(cell)] == cell for key in self.failures)
        untrusted = sum(not table["trusted"].all() for table in tables)
        return {"replicates": len(tables) + failed, "untrusted": untrusted, "failed": failed}

    def findings(self, treatment: str) -> list[Finding]:
        """`treatment` says what became of the replicates that are not to be trusted."""
        total, untrusted, failed = self.tally().values()
        found = []
        if untrusted:
            message = (
                f"In {untrusted} of {total} replicates a fit did not converge or was not identified; {treatment}. Use "
                "NUTS with --min-ess 400, or free fewer parameters."
            )
            found.append(Finding("untrusted", "replicates", message))
        if failed:
            reasons = listed(dict.fromkeys(self.failures.values()), 3)
            message = (
                f"{failed} of {total} replicates failed, and have no scores. Run the study again to retry them. "
                f"{reasons}"
            )
            found.append(Finding("untrusted", "failed", message))
        return found


@dataclass(frozen=True)
class Runner:
    """Where replicates run, and where they are kept. `overwrite` and `inputs` are as for `claim`."""

    seed: int | None = None
    jobs: int = 1
    scheduler: str | None = None
    folder: PathLike | None = None
    progress: bool = True
    overwrite: bool = False
    inputs: Sequence[object] = ()

    def __post_init__(self) -> None:
        check_count("jobs", self.jobs, 1)
        settle_seed(self.seed)
        if self.scheduler and self.jobs > 1:
            raise InputError("Give jobs for local processes, or a scheduler for a cluster, but not both.")

    def run(self, work: Work, keys: Sequence[Key], settings: Mapping[str, Any]) -> Replicates:
        """A replicate's random numbers follow from the seed and its key alone.

        `settings` is all else that shapes it.
        """
        if self.folder is None:
            return self._run(work, keys, settings, None)
        folder = Folder(self.folder)
        if all(map(folder.has, keys)):  # a finished study is only read, so it may lie in an archive
            return self._run(work, keys, settings, folder)
        with claim(self.folder, contents.STUDY, self.overwrite, self.inputs):
            return self._run(work, keys, settings, folder)

    def _run(self, work: Work, keys: Sequence[Key], settings: Mapping[str, Any], folder: Folder | None) -> Replicates:
        seed = settle_seed(self.seed)
        tables, failures = {}, {}
        if folder:
            seed = folder.open(settings, self.seed and seed, seed)
            for key in keys:
                stored = folder.load(key)
                if stored is not None:
                    tables[key] = stored
        waiting = [key for key in keys if key not in tables]
        with progress_bar(self.progress) as bar, closing(self._arrivals(work, waiting, seed)) as arrivals:
            line = bar.add_task(f"Simulating and fitting {len(keys):,} studies", total=len(keys), completed=len(tables))
            for key, result in arrivals:
                if isinstance(result, str):
                    failures[key] = result
                else:
                    tables[key] = pd.DataFrame(result)
                    if folder:
                        folder.store(key, result)
                bar.advance(line)
        if not tables:
            raise InputError(f"Every replicate failed. {failures[keys[0]]}")
        # Replicates arrive in any order.
        return Replicates(
            tables={key: tables[key] for key in keys if key in tables},
            failures={key: failures[key] for key in keys if key in failures},
        )

    def _arrivals(self, work: Work, keys: list[Key], seed: int) -> Arrivals:
        if self.scheduler and keys:
            yield from _on_cluster(self.scheduler, cloudpickle.dumps(work), keys, seed)
        elif self.jobs > 1 and keys:
            yield from _in_processes(min(self.jobs, len(keys)), cloudpickle.dumps(work), keys, seed)
        else:
            for key in keys:
                yield _attempt(work, key, seed)


def _attempt(work: Work, key: Key, seed: int) -> tuple[Key, Columns | str]:
    make_room_for_code()  # replicates may differ in shape, as missed responses make them, and then each compiles anew
    try:
        table = work(key, np.random.default_rng([seed, *key]))
    except InputError as error:
        return key, str(error)
    except Exception as error:
        return key, f"{type(error).__name__}: {error}"
    return key, {str(name): column.tolist() for name, column in table.items()}


# Compiled code is found by the identity of the task, so a worker keeps one copy of the work for all its replicates.
_unpacked = lru_cache(maxsize=1)(cloudpickle.loads)


def _remotely(key: Key, packed: bytes, seed: int) -> tuple[Key, Columns | str]:
    return _attempt(_unpacked(packed), key, seed)


def _in_processes(jobs: int, packed: bytes, keys: list[Key], seed: int) -> Arrivals:
    pool = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
    try:
        yield from pool(joblib.delayed(_remotely)(key, packed, seed) for key in keys)
    except BrokenProcessPool as error:
        raise InputError(
            "A worker process died, perhaps for lack of memory. Run the study again with fewer jobs; a study folder "
            "keeps the replicates that had finished."
        ) from error


def _on_cluster(address: str, packed: bytes, keys: list[Key], seed: int) -> Arrivals:
    """Not through joblib, which would run the whole study in this process if the cluster began with one worker."""
    try:
        import distributed
    except ImportError as error:
        raise InputError('A scheduler needs Dask. Install it with: pip install "dask[distributed]"') from error
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}. Check that it is running.") from error
    with client:
        futures = {client.submit(_remotely, key, packed, seed, pure=False): key for key in keys}
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:  # they may be in a job queue, so that is no error
            print(
                f"Waiting: the Dask scheduler at {address} has no workers. Start one with `dask worker {address}`, "
                "or check your job queue. Ctrl-C stops the study, and its folder keeps what has finished.",
                file=sys.stderr,
                flush=True,
            )
        for future in distributed.as_completed(futures, loop=client.loop):
            if future.status == "cancelled":
                raise InputError(f"The scheduler at {address} has gone. Start it, and run the study again to resume.")
            key, fault = futures.pop(future), future.exception()
            if fault:  # such as a replicate that has killed several workers
                yield key, f"{type(fault).__name__}: {fault}"
            else:
                yield future.result()
