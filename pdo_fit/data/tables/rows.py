"""The rows of one or more sheets under our column names, and the problems found in them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdo_fit.data.choices import Doubt, Topic
from pdo_fit.data.tables.bids import entities
from pdo_fit.data.tables.grid import Sheet
from pdo_fit.data.tables.text_column import TextColumn, groups, is_ambiguous, is_empty, spelling
from pdo_fit.errors import Finding, InputError

_EXAMPLES = 5  # the rows shown for each kind of problem
_KINDS = 40
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


class SourceColumn(NamedTuple):
    header: str  # as the file spells it, or empty if the column comes from the file's name
    cells: TextColumn


@dataclass(frozen=True)
class Rows:
    """Columns by our names. Row `i` is line `lines[i]` of `files[file[i]]`, which may have `bids` names."""

    columns: dict[str, SourceColumn]
    files: list[str]
    file: np.ndarray
    lines: np.ndarray
    unit: str = "line"
    bids: bool = False

    @classmethod
    def of(cls, sheets: Sequence[tuple[Sheet, Mapping[str, SourceColumn]]]) -> "Rows":
        """Sheets one below another. A column that a sheet lacks is empty there."""
        sizes = [len(sheet.lines) for sheet, _ in sheets]
        headers = {name: column.header for _, named in sheets for name, column in named.items()}
        columns = {}
        for name, header in headers.items():
            parts = [
                named[name].cells if name in named else TextColumn.constant("", len(sheet.lines))
                for sheet, named in sheets
            ]
            columns[name] = SourceColumn(header, TextColumn.joined(parts))
        file = np.repeat(np.arange(len(sheets), dtype=np.int32), sizes)
        lines = np.concatenate([sheet.lines for sheet, _ in sheets])
        bids = all(entities(sheet.stem) for sheet, _ in sheets)
        return cls(columns, [sheet.name for sheet, _ in sheets], file, lines, sheets[0][0].unit, bids)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> TextColumn:
        return self.columns[name].cells

    def take(self, rows: np.ndarray) -> "Rows":
        columns = {name: SourceColumn(header, cells.take(rows)) for name, (header, cells) in self.columns.items()}
        return replace(self, columns=columns, file=self.file[rows], lines=self.lines[rows])

    def with_cells(self, name: str, cells: TextColumn) -> "Rows":
        return replace(self, columns={**self.columns, name: SourceColumn(self.columns[name].header, cells)})

    def where(self, row: int) -> str:
        return f"{self.files[self.file[row]]}, {self.unit} {self.lines[row]}"

    def title(self, name: str) -> str:
        """A column's name for a message: the file's, with ours if that differs."""
        header = self.columns[name].header or name
        return header if spelling(header) == spelling(name) or name.startswith("@") else f"{header} ({name})"

    def cell(self, row: int, name: str) -> str:
        """The file, line, column and value, to open a message."""
        return f"{self.where(row)}: {self.title(name)} is {quoted(self[name][row])}"


def quoted(text: str) -> str:
    """A user's text in a message: short, and with no control characters."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...") if text else "empty"


def toml(text: str) -> str:
    """A user's text as a model file must spell it."""
    return json.dumps(text, ensure_ascii=False)


class Problems:
    """All that is wrong with some input, to be raised as one error; and the lesser remarks, to go with the data."""

    def __init__(self) -> None:
        self._found: list[str] = []
        self.findings: list[Finding] = []
        self.doubts: list[Doubt] = []

    def note(self, topic: str, message: str) -> None:
        self.findings.append(Finding("note", topic, message))

    def warn(self, topic: str, message: str) -> None:
        if sum(finding.topic == topic for finding in self.findings) < _EXAMPLES:
            self.findings.append(Finding("warning", topic, message))

    def doubt(self, topic: Topic, message: str, column: str = "", refuses: bool = True) -> None:
        self.doubts.append(Doubt(topic, message, column, refuses))

    def doubts_about(self, column: str) -> bool:
        return any(doubt.column == column for doubt in self.doubts)

    def add(self, message: str) -> None:
        self._found.append(message)

    def at(self, wrong: np.ndarray, describe: Callable[[int], str], remedy: str = "") -> None:
        """Describe the first few rows where `wrong` is true, and count the rest."""
        if not len(rows := np.flatnonzero(wrong)):
            return
        lines = [describe(row) for row in rows[:_EXAMPLES]]
        if len(rows) > _EXAMPLES:
            lines.append(f"  ... and {len(rows) - _EXAMPLES:,} more like these.")
        self.add("\n".join([*lines, *(f"  {line}" for line in remedy.splitlines())]))

    def stop(self) -> None:
        """Raise what has been found, if anything."""
        if found := list(dict.fromkeys(self._found)):
            if len(found) > _KINDS:
                found[_KINDS:] = [f"... and {len(found) - _KINDS:,} more problems."]
            raise InputError("\n".join(found))


def names(rows: Rows, name: str, problems: Problems) -> TextColumn:
    """A column that names something on every row, with its levels in natural order."""
    problems.at(rows[name].blank(), lambda row: f"{rows.cell(row, name)}.", f"Give every row its {name}.")
    problems.at(
        rows[name].each(lambda text: text.lower().rstrip(":") in _SUMMARIES, bool),
        lambda row: f"{rows.cell(row, name)}, which looks like a summary of other rows. Remove the row.",
    )
    return identities(rows) if name == "participant" else _levels(rows[name])


def identities(rows: Rows) -> TextColumn:
    """Whose each row is. `1.0` is `1` as some programs save it, unless one file gives both the same trial."""
    joined, written = _levels(rows["participant"]), rows["participant"].levels()
    if len(joined.texts) == len(written.texts):
        return joined
    trial = [rows.file, joined.codes, *(rows[name].codes for name in ("session", "trial") if name in rows)]
    shared = len(groups([*trial, written.codes], len(rows))[1]) > len(groups(trial, len(rows))[1])
    return written if shared else joined


def _levels(cells: TextColumn) -> TextColumn:
    return cells.rewritten(lambda text: re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text)).levels()


def numbers(rows: Rows, name: str, problems: Problems, whole: bool = False) -> np.ndarray:
    """A column that must hold a number on every row; NaN where it does not."""
    values = rows[name].numbers()
    wrong = ~np.isfinite(values) | (whole & ((values != np.round(values)) | (np.abs(values) > 2**53)))
    problems.at(wrong, lambda row: not_a_number(rows, row, name, whole))
    values[wrong] = np.nan
    return values


def payoffs(rows: Rows, name: str, wanted: np.ndarray, problems: Problems) -> np.ndarray:
    """A column that holds a number, or yes or no, or nothing, on the `wanted` rows. NaN where it holds nothing."""
    values = rows[name].amounts()
    wrong = wanted & ~np.isfinite(values) & ~rows[name].empty()
    remedy = (
        f"If those are codes, give their payoffs in the model file:\n  [labels]\n  {toml(rows.columns[name].header)}"
    )
    problems.at(wrong, lambda row: not_a_number(rows, row, name), remedy + ' = { 1 = "win", 0 = "lose" }')
    return np.where(wanted & ~wrong, values, np.nan)


def not_a_number(rows: Rows, row: int, name: str, whole: bool = False) -> str:
    text = rows[name][row]
    if is_ambiguous(text):
        readings = f"{float(text.replace(',', '.')):g} or {text.replace(',', '').replace('.', '')}"
        return f"{rows.cell(row, name)}, which could be {readings}. Write the one that you mean."
    need = "a whole number" if whole else "a number"
    remedy = " Fill it in, or remove the row." if is_empty(text) else ""
    return f"{rows.cell(row, name)}, but must be {need}.{remedy}"


def flags(rows: Rows, name: str, problems: Problems) -> np.ndarray:
    """A column of yes and no. An empty cell is no."""
    values = rows[name].truths()
    problems.at(
        np.isnan(values) & ~rows[name].empty(),
        lambda row: f"{rows.cell(row, name)}, but must be 0 or 1.",
        'Or give your codes under [labels], for example forced = { 1 = "forced", 0 = "free" }.',
    )
    return values == 1
