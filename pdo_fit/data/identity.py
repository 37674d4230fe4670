"""Who is who: find trials that were read twice, people read as one, and one person read as several."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from pdo_fit.data.order import Counter
from pdo_fit.data.tables.rows import Problems, Rows, quoted, toml
from pdo_fit.data.tables.text_column import TextColumn, groups, is_empty
from pdo_fit.errors import listed

_EVIDENCE = 8  # the changes from one trial to the next from which two equal sequences are no coincidence
_COPY = re.compile(r"^copy of |\s*\(\d+\)$|[\s_-]+(copy|kopie|copie|copia)(\s*\(?\d+\)?)?$|[\s_-]+(backup|bak|old)$")
_PADDING = re.compile(r"(?<=\d)[.,]0+$|(?<!\d)0+(?=\d)|(?<=[^\W\d])[\s_-]+(?=\d)")
_SITTING = re.compile(
    r"[\s_-]*(?<![a-z])((run|ses|sess|session|day|block|part|visit|week)[\s_-]*\d+|pre|post)(?![a-z\d])"
    r"|[\s_-]+(19|20)\d\d[_-]?(\d\d|[a-z]{3})[_-]?\d\d.*"
)


def check_names(
    rows: Rows, who: Mapping[str, TextColumn], number: np.ndarray | None, counter: Counter | None, problems: Problems
) -> None:
    """Look at the participants' names, given each trial's session and blocks (`who`) and any count of trials."""
    people, count = who["participant"], counter.values if number is None and counter else number
    trial = None
    if count is not None or "session" in who:
        keys = [cells.codes for name, cells in who.items() if name != "participant"]
        trial = groups(keys if count is None else [*keys, count], len(rows))[0]
    for place, name in enumerate(people.texts):
        if is_empty(name) or name.casefold() in ("none", "?", "unknown", "missing"):
            _missing_name(rows, name, people.codes == place, count, trial, problems)
    alike = defaultdict(list)
    for place, name in enumerate(people.texts):
        alike[_PADDING.sub("", name.casefold())].append(place)
    for places in [places for places in alike.values() if len(places) > 1][:5]:
        _written_two_ways(people, places, trial, problems)


def _missing_name(
    rows: Rows, name: str, own: np.ndarray, count: np.ndarray | None, trial: np.ndarray | None, problems: Problems
) -> None:
    if not own.any():
        return
    message = (
        f"{rows.where(int(own.argmax()))}: participant is {quoted(name)}, which may mean that the id is missing, so "
        f"that its {own.sum():,} trials need not be one person's. Fill the ids in. If it is one person, rename them in "
        f"the model file:\n    [labels]\n    participant = {{ someone = {toml(name)} }}"
    )
    problems.warn("missing_id", message)
    # Trials that are each numbered once, from the first on, are one person's.
    numbers = np.array([np.nan]) if count is None else np.unique(count[own])
    once = trial is not None and len(np.unique(trial[own])) == own.sum()
    if not (once and numbers[0] <= 1 and (np.diff(numbers) <= 1).all()):
        problems.doubt("order", message)


def _written_two_ways(people: TextColumn, places: Sequence[int], trial: np.ndarray | None, problems: Problems) -> None:
    names = people.texts[places]
    message = (
        f"The participants {listed(map(quoted, names))} were read as different people, but may be one id written in "
        f"different ways. If so, join them in the model file:\n    [labels]\n    participant = "
        f"{{ {toml(names[0])} = [{', '.join(map(toml, names))}] }}\n  If not, give them ids that differ more."
    )
    problems.warn("similar_ids", message)
    # Two people would both have some session's first trial.
    if trial is not None:
        own = [np.unique(trial[people.codes == place]) for place in places]
        if len(np.unique(np.concatenate(own))) == sum(map(len, own)):
            problems.doubt("order", message)


def check_capitals(names: TextColumn, problems: Problems) -> None:
    """Ids that differ in their capitals are one person's. With no trial numbers, nothing shows if that is wrong."""
    for spellings in names.case_variants():
        problems.warn(
            "similar_ids",
            f"The participants {listed(map(quoted, spellings))} were read as one person, as capitals make no "
            "difference. If they are different people, give them ids that differ in more than that.",
        )


def check_file_names(stems: Sequence[str], problems: Problems) -> None:
    """Files with no participant column are a person each, though their names may say that they are sittings."""
    alike = defaultdict(list)
    for stem in stems:
        alike[_SITTING.sub("", stem.casefold())].append(stem)
    if several := next((each for each in alike.values() if len(each) > 1), None):
        problems.warn(
            "similar_ids",
            f"The files {listed(several, 4)} have no participant column, so each was read as a different person. If "
            "they are one person's sessions, add participant and session columns, or name them as BIDS does: "
            "sub-01_ses-1_run-1.csv.",
        )


def check_copies(
    table: Mapping[str, Any], people: TextColumn, file: np.ndarray, files: Sequence[str], problems: Problems
) -> None:
    """Find a file that repeats another, whole or up to some trial. `table` holds all that is known of each trial."""
    trial = groups(table.values(), len(file))[0]
    part, first = groups([people.codes, file], len(file))
    sequences = np.split(trial[np.argsort(part, kind="stable")], np.cumsum(np.bincount(part))[:-1])
    alone = np.bincount(file[first]) == 1
    alike = defaultdict(list)
    for row, sequence in zip(first, sequences, strict=True):
        alike[sequence[:_EVIDENCE].tobytes()].append((row, sequence))
        half, rest = sequence[: len(sequence) // 2], sequence[len(sequence) // 2 :]
        if np.array_equal(half, rest) and _is_distinctive(half):
            problems.warn(
                "repeated_trials",
                f"{files[file[row]]}: the last {len(half):,} trials of participant {quoted(people[row])} are the same "
                "as the first. If they were saved twice, remove one copy.",
            )
    for candidates in alike.values():
        # Many can open alike where everyone makes the same first choices, so the work is bounded.
        for (one, ours), (other, theirs) in combinations(candidates[:200], 2):
            shared = min(len(ours), len(theirs))
            if file[one] == file[other] or not np.array_equal(ours[:shared], theirs[:shared]):
                continue
            paths = files[file[one]], files[file[other]]
            stems = [Path(path).stem.casefold() for path in paths]
            copied = stems[0] != stems[1] and _COPY.sub("", stems[0]) == _COPY.sub("", stems[1])
            same_person, distinctive = people.codes[one] == people.codes[other], _is_distinctive(ours[:shared])
            message = f"{paths[0]} and {paths[1]} hold the same {shared:,} trials, of {quoted(people[one])}"
            if same_person and (copied or distinctive):
                problems.add(f"{message}. Remove the copy, or if both were played, add a session column.")
            elif copied and people[one].casefold() == stems[0]:
                problems.add(f"{message}. Remove the copy, or if they are two people, rename it.")
            elif same_person:
                problems.warn("repeated_trials", f"{message}. If one is a copy, remove it.")
            elif distinctive and alone[file[one]] and alone[file[other]]:
                problems.warn("repeated_trials", f"{message} and {quoted(people[other])}. If one is a copy, remove it.")


def _is_distinctive(sequence: np.ndarray) -> bool:
    """Whether the trials change often, and not in a short cycle."""
    cycles = any(np.array_equal(sequence[period:], sequence[:-period]) for period in range(1, _EVIDENCE))
    return int(np.count_nonzero(np.diff(sequence))) >= _EVIDENCE and not cycles
