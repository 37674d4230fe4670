"""Run the replicates of any study of many fits: here, in local processes, or on a Dask cluster."""

import sys
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cloudpickle
import joblib
import numpy as np
import pandas as pd

from pdo_fit.errors import Finding, InputError, check_count, listed
from pdo_fit.files import PathLike
from pdo_fit.posterior.fit import progress_bar, settle_seed
from pdo_fit.studies.folder import Columns, Folder, Key

# One replicate. Its table has a column `trusted`.
Work = Callable[[Key, np.random.Generator], pd.DataFrame]
Arrivals = Generator[tuple[Key, Columns | str], None, None]  # text is the reason for a failure

# In seconds: how often to look for a cluster's workers, and how often to repeat that it has none.
_PATIENCE, _REMINDER = 5, 300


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
    """Where replicates run, and where they are kept."""

    seed: int | None = None
    jobs: int = 1
    scheduler: str | None = None
    folder: PathLike | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        check_count("jobs", self.jobs, 1)
        settle_seed(self.seed)
        if self.scheduler and self.jobs > 1:
            raise InputError("Give jobs for local processes, or a scheduler for a cluster, but not both.")

    def run(self, work: Work, keys: Sequence[Key], settings: Mapping[str, Any]) -> Replicates:
        """A replicate's random numbers follow from the seed and its key alone.

        `settings` is all else that shapes it.
        """
        seed, folder = settle_seed(self.seed), None if self.folder is None else Folder(self.folder)
        tables, failures = {}, {}
        if folder:
            seed = folder.open(settings, self.seed and seed, seed)
            tables = {key: table for key in keys if (table := folder.load(key)) is not None}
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
        return Replicates(
            {key: tables[key] for key in keys if key in tables}, {k: failures[k] for k in keys if k in failures}
        )

    def _arrivals(self, work: Work, keys: list[Key], seed: int) -> Arrivals:
        if self.scheduler and keys:
            yield from _on_cluster(self.scheduler, cloudpickle.dumps(work), keys, seed)
        elif self.jobs > 1 and keys:
            yield from _in_processes(min(self.jobs, len(keys)), cloudpickle.dumps(work), keys, seed)
        else:
            yield from (_attempt(work, key, seed) for key in keys)


def _attempt(work: Work, key: Key, seed: int) -> tuple[Key, Columns | str]:
    try:
        table = work(key, np.random.default_rng([seed, *key]))
    except Exception as error:
        return key, str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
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
        finished = distributed.as_completed(futures, loop=client.loop)
        while futures:
            _wait(finished.has_ready, client, address)
            future = next(finished)
            if future.status == "cancelled":
                raise InputError(f"The scheduler at {address} has gone. Start it, and run the study again to resume.")
            fault = future.exception()
            yield futures.pop(future), f"{type(fault).__name__}: {fault}" if fault else future.result()[1]


def _wait(ready: Callable[[], bool], client: Any, address: str) -> None:
    """Wait for a result, and say so if the cluster has no workers. They may be in a queue, so that is no error."""
    look_at = time.monotonic() + _PATIENCE
    while not ready():
        time.sleep(0.05)
        if time.monotonic() < look_at or client.status != "running":
            continue
        look_at = time.monotonic() + _PATIENCE
        with suppress(OSError):  # a scheduler that has gone cancels the futures
            if not client.nthreads():
                print(
                    f"Waiting: the Dask scheduler at {address} has no workers. Start one with `dask worker {address}`, "
                    "or check your job queue. Ctrl-C stops the study, and its folder keeps what has finished.",
                    file=sys.stderr,
                    flush=True,
                )
                look_at = time.monotonic() + _REMINDER
