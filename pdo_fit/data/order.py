"""Put each participant's trials in the order played, and record a doubt where the data give no order, or two.

From the outside in, the order is that of sessions, of files, of blocks and of trials. Files have no say where
trials are numbered.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pdo_fit.data.chronology import Chronology, against_custom
from pdo_fit.data.tables.rows import Problems, Rows, names, quoted, toml
from pdo_fit.data.tables.text_column import TextColumn, groups, spelling
from pdo_fit.errors import listed

_COUNTER = re.compile(r"(\w*trial\w*thisn|trial(index|idx|count|counter|order|n)|itrial)")
_LOOP = re.compile(r"\w*thisn")  # PsychoPy counts each loop, under the name that the experimenter gave it
_BLOCKS = [re.compile(rf"{stem}s?(no|nr|num|number|index|idx|n|thisn)?") for stem in ("run", "block")]
_SORTED_BY_ACTION = 20  # the trials from which one stretch for each action is no coincidence


class Counter(NamedTuple):
    """A column that counts trials. It is NaN where it is blank."""

    header: str
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "Counter":
        return Counter(self.header, self.values[rows])


def find_counter(rows: Rows) -> Counter | None:
    """The column, besides `trial`, that tells the most rows apart among those that experiments count trials in."""
    found = []
    for name, (header, cells) in rows.columns.items():
        spelt = spelling(name)
        if name.startswith("@") or any(block.fullmatch(spelt) for block in _BLOCKS):
            continue
        if _COUNTER.fullmatch(spelt) or _LOOP.fullmatch(spelt) or (name == "onset" and rows.bids):
            found.append(Counter(header, cells.numbers()))
        elif spelt in ("timestamp", "datetime") and np.isnan(cells.numbers()).all():
            times = pd.to_datetime(pd.Series(cells.texts), format="ISO8601", errors="coerce", utc=True)
            found.append(Counter(header, (times - times.min()).dt.total_seconds().to_numpy()[cells.codes]))
    found = [counter for counter in found if pd.Series(counter.values).nunique() > 1]
    return max(found, key=lambda counter: len(pd.unique(counter.values)), default=None)


def block_columns(rows: Rows) -> list[str]:
    """The columns that may divide a session, the outer one first."""
    own = [name for name in rows.columns if not name.startswith("@")]
    found = [next((name for name in own if block.fullmatch(spelling(name))), None) for block in _BLOCKS]
    return [name for name in found if name]


def find_blocks(
    rows: Rows, keys: Sequence[np.ndarray], counted: np.ndarray, problems: Problems, wholly: bool = False
) -> dict[str, TextColumn]:
    """The fewest columns of blocks that best tell apart the `counted` rows that share all their `keys`.

    With `wholly`, blocks that leave some rows alike are not used, as they may recur within something unnamed.
    """

    def distinct(blocks: Sequence[str]) -> int:
        columns = [*keys, *(rows[name].codes for name in blocks)]
        return len(groups((column[counted] for column in columns), int(counted.sum()))[1])

    if not (candidates := block_columns(rows)):
        return {}
    # The runs of a BIDS data set are always in order, whatever their trials' numbers.
    always = ["run"] if rows.bids and "run" in rows and not rows["run"].blank().any() else []
    options = [always, *([name] for name in reversed(candidates) if not always), candidates]
    best = max(options, key=distinct)
    if wholly and distinct(best) < counted.sum():
        best = always
    return {name: names(rows, name, problems) for name in best}


class Ordering:
    """The order of some trials.

    Attributes:
        order: The rows, as they were played.
        sessions_from: What gave the order of sessions: "names", "file", or "files" if participants differ in it.
    """

    def __init__(
        self,
        rows: Rows,
        keys: Mapping[str, TextColumn],
        number: np.ndarray | None,
        counter: Counter | None,
        ranked: Mapping[str, np.ndarray],
        problems: Problems,
    ) -> None:
        """
        Args:
            rows: One row a trial.
            keys: The participant, then any session and blocks.
            number: The `trial` column.
            counter: Another column that counts trials.
            ranked: For those of `keys` whose order is known already, each row's place in it.
        """
        self._rows, self._people, self._problems = rows, keys["participant"], problems
        self._size, self._number, self._counter = len(rows), number, counter
        self._count = number if number is not None or counter is None else counter.values
        self._sources: dict[str, None] = {}  # what the order came from, for the note
        self._followed: set[tuple[str, ...]] = set()  # the orders of sessions that were taken from the file
        self._files = _short_names(rows.files)
        file_rank, self._files_sort = self._rank_files()
        self._as_filed = np.lexsort([file_rank, self._people.codes])
        self._position = _inverse(self._as_filed)
        leaf = groups([*(cells.codes for cells in keys.values()), rows.file], self._size)[0]
        self._jumbled = self._find_jumbled(leaf)

        outer = [name for name in keys if name == "session" or (name == "run" and rows.bids)]
        blocks = [name for name in keys if name not in ("participant", *outer)]
        parts = {**keys, "file": TextColumn(rows.file, np.array(self._files, object))}
        ranks, parent = [ranked.get("participant", self._people.codes)], self._people.codes
        for name in [*outer, *blocks] if number is not None else [*outer, "file", *blocks]:
            ranks.append(ranked[name] if name in ranked else self._rank(name, parent, parts[name]))
            parent = groups([parent, parts[name].codes], self._size)[0]
            if ranks[-1].any():
                self._sources["file name" if name == "file" else name] = None
        if number is not None:
            self._sources["trial"] = None
        self.order = np.lexsort([self._within(leaf) if number is None else number, *ranks[::-1]])
        self.sessions_from = self._source_of_sessions()
        self._check_counter(groups([cells.codes for cells in keys.values()], self._size)[0])
        if number is None and counter is None:
            days = [name for name in ("day", "visit") if name in rows]
            self._check_blocks(leaf, [name for name in [*days, *block_columns(rows)] if name not in keys])
        self._note_moves()

    def _rank_files(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the place of its file among the participant's, and whether their names gave it."""
        rows = self._rows
        if len(rows.files) == 1:
            return rows.file, np.ones(self._size, bool)
        part, first = groups([self._people.codes, rows.file], self._size)
        rank, known = rows.file[first].copy(), np.ones(len(first), bool)
        chronology = Chronology(self._files)
        for own in _families(self._people.codes[first]):
            files = [self._files[file] for file in rows.file[first[own]]]
            if len(orders := chronology.orders(files)) == 1:
                rank[own] = pd.Index(orders[0]).get_indexer(files)
            else:
                known[own] = False
        return rank[part], known[part]

    def _find_jumbled(self, leaf: np.ndarray) -> np.ndarray:
        """The rows at which the count goes back, other than to its start."""
        if self._count is None:
            return np.zeros(self._size, bool)
        count = pd.Series(self._count).groupby(leaf)
        before = count.shift().groupby(leaf).ffill().to_numpy()
        # A count that starts again has its lowest value more than once.
        lowest = self._count == count.transform("min").to_numpy()
        restarts = lowest & (np.bincount(leaf, lowest)[leaf] > 1)
        return (self._count < before) & ~restarts

    def _rank(self, name: str, parent: np.ndarray, cells: TextColumn) -> np.ndarray:
        """For each row, the place of its session, block or file among those of its `parent`."""
        part, first = groups([parent, cells.codes], self._size)
        if not (families := _families(parent[first])):
            return np.zeros(self._size, np.int8)
        spans = self._spans(part)
        rank, chronology = np.zeros(len(first), np.int32), Chronology(cells.texts)
        named: dict[tuple[str, ...], list[list[str]]] = {}
        for own in families:
            own = own[np.argsort(spans["start"][own])]
            filed = tuple(cells.texts[cells.codes[first[own]]])
            if filed not in named:
                named[filed] = chronology.orders(filed)
            span = {key: values[own] for key, values in spans.items()}
            order = self._choose(name, first[own], list(filed), named[filed], span)
            place = {text: index for index, text in enumerate(order)}
            rank[own] = [place[text] for text in filed]
        return rank[part]

    def _spans(self, part: np.ndarray) -> dict[str, np.ndarray]:
        """Where each part lies in the files, and the range of each count in it."""
        columns = {"position": self._position, "jumbled": self._jumbled, "file": self._rows.file}
        wanted = {
            "start": ("position", "min"),
            "end": ("position", "max"),
            "size": ("position", "size"),
            "jumbled": ("jumbled", "any"),
            "first_file": ("file", "min"),
            "last_file": ("file", "max"),
        }
        for key, values in (("number", self._number), ("counter", self._counter.values if self._counter else None)):
            if values is not None:
                columns[key] = values
                wanted |= {f"low_{key}": (key, "min"), f"high_{key}": (key, "max")}
        table = pd.DataFrame(columns, copy=False).groupby(part).agg(**wanted)
        return {key: table[key].to_numpy() for key in wanted}

    def _choose(
        self, name: str, rows: np.ndarray, filed: list[str], named: list[list[str]], span: Mapping[str, np.ndarray]
    ) -> list[str]:
        """The order of one participant's sessions, blocks or files.

        Args:
            rows: A row of each.
            filed: Their order in the files.
            named: The orders that their names allow.
        """
        several_files = span["first_file"].min() != span["last_file"].max()
        apart = (span["end"][:-1] < span["start"][1:]).all()
        tidy = apart and not span["jumbled"].any() and (self._files_sort[rows[0]] or not several_files)
        counted = _by_running_count(filed, span)
        if counted and ([counted] == named or len(named) != 1 or (tidy and counted == filed)):
            order = counted
        elif len(named) == 1:
            order = named[0]
            if counted:
                self._doubt(name, rows[0], order, "are in one order by their names, and in another by their trials")
            elif tidy and order != filed and name not in ("session", "file") and self._number is None:
                self._doubt(name, rows[0], order, "are in one order by their names, and in another in the file")
            return order
        else:
            order = filed
            if named:
                self._doubt(name, rows[0], named[0], "have dates that could be day first or month first")
            elif name == "file" or (several_files and apart and not tidy):
                self._doubt(name, rows[0], against_custom(filed) or filed, "have no order by their names or files")
            elif not tidy:
                why = "have no order by their names, and the rows are not in the order played"
                self._doubt(name, rows[0], against_custom(filed) or filed, why)
            elif usual := against_custom(filed):
                self._doubt(name, rows[0], usual, "stand in that order in the file, which is not their usual one")
        if name == "session" and [order] != named:
            self._followed.add(tuple(order))
        return order

    def _doubt(self, name: str, row: int, likely: Sequence[str], why: str) -> None:
        if self._problems.doubts_about(name):
            return
        person = quoted(self._people[row])
        if name == "file":
            self._problems.doubt(
                "order",
                f"The files {listed(likely, 4)} of participant {person} {why}, so the order of the trials is unknown. "
                "Number the files, or date them year first (2024-01-31), or give each a session column.",
                name,
            )
            return
        if name == "session":
            line = f"[levels]\n    session = [{', '.join(map(toml, likely))}]"
        else:
            line = f"[labels]\n    {name} = {{ {', '.join(f'{i} = {toml(t)}' for i, t in enumerate(likely, 1))} }}"
        own = self._rows.take(self._as_filed[self._people.codes[self._as_filed] == self._people.codes[row]])
        shown = pd.unique(own[name].texts[own[name].codes]) if name in own else likely
        self._problems.doubt(
            "sessions" if name == "session" else "order",
            f"{self._rows.files[self._rows.file[row]]}: the {name}s {listed(map(quoted, shown))} of participant "
            f"{person} {why}. Number them, or list every {name} in the order played, in the model file:\n    {line}",
            name,
        )

    def _within(self, leaf: np.ndarray) -> np.ndarray:
        """What orders the trials of one block in one file, where they have no numbers."""
        if self._counter is None:
            return self._position
        header, count = self._counter
        by_leaf = pd.Series(count).groupby(leaf)
        whole = (by_leaf.nunique() == by_leaf.size()).to_numpy()[leaf]
        steps = by_leaf.diff().to_numpy()
        rises = pd.Series(np.where(steps > 0, steps, np.nan)).groupby(leaf)
        # 2, 4, 6, 3, 5, 7 may be two sittings as well as one that was sorted.
        even = ((rises.nunique() == 1) & (rises.min() > 1) & (rises.count() > 0.75 * by_leaf.size())).to_numpy()[leaf]
        counts_trials = not _LOOP.fullmatch(spelling(header)) or "trial" in header.lower()
        ties = (steps == 0) & counts_trials & (by_leaf.nunique() > 1).to_numpy()[leaf]
        unclear = np.where(whole, even & (steps < 0), self._jumbled | ties)
        if unclear.any():
            row = int(unclear.argmax())
            self._problems.doubt(
                "order",
                f"{self._rows.where(row)}: the rows of participant {quoted(self._people[row])} are not in the order "
                f"of {header}, which does not give each trial a place of its own either. If it starts again each day "
                'or block, name that column in the model file:\n    [columns]\n    session = "your column"\n'
                f"    trial = {toml(header)}",
            )
        if (whole & (steps < 0)).any():
            self._sources[header] = None
        return np.where(whole, count, self._position)

    def _check_counter(self, block: np.ndarray) -> None:
        """A counter that gives every trial a place of its own must rise in the order that was found."""
        if self._counter is None:
            return
        header, count = self._counter.take(self.order)
        for unit, without_gaps in ((block, self._number is None), (self._people.codes, True)):
            by_unit = pd.Series(count).groupby(unit[self.order])
            sizes = by_unit.transform("size")
            whole = by_unit.transform("nunique") == sizes
            if without_gaps:
                whole &= by_unit.transform("max") - by_unit.transform("min") == sizes - 1
            if (back := (whole & (by_unit.diff() < 0)).to_numpy()).any():
                row = self.order[back.argmax()]
                self._problems.doubt(
                    "order",
                    f"{self._rows.where(row)}: the trials of participant {quoted(self._people[row])} are in one order "
                    f"by {listed(self._sources)}, and in another by {header}. If {header} is right, "
                    f"add to the model file:\n    [columns]\n    trial = {toml(header)}\n"
                    f"  If not, rename it there: unused = {toml(header)}.",
                )
                return

    def _check_blocks(self, leaf: np.ndarray, blocks: Sequence[str]) -> None:
        """With nothing else to go by, numbered days or blocks that go back show that the rows were sorted."""
        for name in blocks:
            if (back := (pd.Series(self._rows[name].numbers()).groupby(leaf).diff() < 0).to_numpy()).any():
                header = toml(self._rows.columns[name].header)
                self._problems.doubt(
                    "order",
                    f"{self._rows.cell(int(back.argmax()), name)}, after a later {name}, and no column numbers the "
                    "trials. Add a trial column with the order played. If the rows are in that order, say in the "
                    f"model file that this column is only a label:\n    [columns]\n    {name}_type = {header}",
                )
                return
            leaf = groups([leaf, self._rows[name].codes], self._size)[0]

    def _source_of_sessions(self) -> str:
        pairs = {(a, b) for order in self._followed for i, a in enumerate(order[:50]) for b in order[i + 1 : 50]}
        if not pairs:
            return "names"
        return "files" if any((b, a) in pairs for a, b in pairs) else "file"

    def _note_moves(self) -> None:
        people = self._people.codes[self.order]
        moved = (np.diff(self.order) < 0) & (people[1:] == people[:-1])
        if moved.any():
            who = listed(map(quoted, self._people.texts[np.unique(people[1:][moved])]), 4)
            self._problems.note(
                "rows_moved", f"The rows of {who} were moved into the order of {listed(self._sources)}."
            )


def check_not_sorted(people: TextColumn, actions: np.ndarray, problems: Problems) -> None:
    """Without numbers, trials in which nobody ever returns to an action have probably been sorted by it."""
    stretches = 1 + ((np.diff(people.codes) != 0) | (np.diff(actions) != 0)).sum()
    pairs = len(groups([people.codes, actions], len(actions))[1])
    count = len(np.unique(people.codes))
    if stretches == pairs >= 1.5 * count and len(actions) >= _SORTED_BY_ACTION * count:
        message = (
            "No participant ever returns to an earlier action, so the rows seem to be sorted by action, and no column "
            "numbers the trials. Add a trial column with the order played."
        )
        problems.doubt("order", message, refuses=False)


def _by_running_count(filed: list[str], span: Mapping[str, np.ndarray]) -> list[str] | None:
    """The order of sessions, blocks or files whose trials are counted on from one to the next."""
    for key in ("number", "counter"):
        if f"low_{key}" in span:
            order = np.argsort(span[f"low_{key}"])
            low, high = span[f"low_{key}"][order], span[f"high_{key}"][order]
            # A few odd trials from each can fall into separate ranges by chance, but would leave gaps between them.
            gaps = low[1:] - high[:-1]
            if (gaps > 0).all() and ((gaps == 1).all() or span["size"].min() >= 4):
                return [filed[place] for place in order]
    return None


def _short_names(files: list[str]) -> list[str]:
    """The files' names without the folder that they share, and without suffixes unless those tell them apart."""
    paths = [Path(file).parts for file in files]
    folders = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda same_depth: len(set(same_depth)) == 1, folders)))
    files = ["/".join(path[shared:]) for path in paths]
    stems = [re.sub(r"\.[a-zA-Z]+(\.gz)?$", "", file) for file in files]
    return stems if len(set(stems)) == len(files) else files


def _families(parents: np.ndarray) -> list[np.ndarray]:
    """For each parent that occurs more than once, its places."""
    order = np.argsort(parents, kind="stable")
    families = np.split(order, np.flatnonzero(np.diff(parents[order])) + 1)
    return [family for family in families if len(family) > 1]


def _inverse(order: np.ndarray) -> np.ndarray:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
