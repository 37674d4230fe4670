"""`Sheet`: the header and columns that every format is read into."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdo_fit.data.tables.text_column import TextColumn, as_text, column_name, is_empty, shows_decimal, spelling
from pdo_fit.errors import InputError
from pdo_fit.files import unguard

HEAD = 200  # the rows among which the header is sought
_MANY = 10_000


class NotATableError(InputError):
    """A file in which no row names any of the columns that were sought."""


@dataclass(frozen=True)
class Sheet:
    """The filled rows below a header.

    Attributes:
        name: What messages call the source.
        stem: The file's name without folder or suffix, or None for a DataFrame, whose `lines` count rows from 1.
        unit: What `lines` count.
        uncomputed: For each header, the first line with a formula whose value the workbook does not hold.
    """

    name: str
    stem: str | None
    headers: list[str]
    columns: list[TextColumn]
    lines: np.ndarray
    unit: str = "line"
    uncomputed: dict[str, int] = field(default_factory=dict)


def find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, int, int]:
    """For the likeliest header among `rows`: how many known names it has, how many filled cells, and its place."""
    scores = [
        (len({spelling(cell) for cell in row if len(cell) < 200}.intersection(known)), sum(map(bool, row)))
        for row in ([cell.strip() for cell in row] for row in rows)
    ]
    best = max(scores, default=(0, 0))
    return *best, scores.index(best) if scores else 0


def require_header(path: Path, header: Sequence[str], sought: Collection[str]) -> None:
    if sought and not any(spelling(cell) in sought for cell in header):
        raise NotATableError(f"{path} has none of the expected columns.")
    if not any(cell.strip() for cell in header):
        raise InputError(f"{path} is empty.")


def of_objects(values: list[Any]) -> TextColumn:
    """The cells of JSON or of a workbook. A column of numbers stays numbers."""
    if set(map(type, values)) <= {int, float, type(None)}:
        return of_column(pd.Series(values, dtype=object))
    texts = np.array(["" if value is None else as_text(value) for value in values], object)
    return TextColumn.of(*pd.factorize(texts))


def of_column(column: pd.Series) -> TextColumn:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return TextColumn.of_categories(column.array)
    if column.dtype == object:
        numbers = pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float")
        column = column.convert_dtypes() if numbers else column.astype("str")
    if column.dtype.kind in "iuf" and not np.isinf(column.to_numpy(float, na_value=np.nan)).any():
        return TextColumn.of_numbers(column)
    codes, values = pd.factorize(column)
    return TextColumn.of(codes, map(as_text, np.asarray(values)))


def tidy(name: str, stem: str | None, header: Sequence[str], raw: list[TextColumn], lines: np.ndarray) -> Sheet:
    """Strip the cells, and drop nameless columns, empty rows and repeats of the header."""
    named = [(text, cells) for text, cells in zip(clean(header), raw, strict=False) if column_name(text)]
    headers = [text for text, _ in named]
    columns = [_cleaned(each) for _, each in named]
    blank, repeated = np.ones((2, len(lines)), bool)
    for text, cells in zip(headers, columns, strict=True):
        blank &= cells.blank()
        repeated &= (cells.texts == text)[cells.codes]
    if (unused := blank | repeated).any():
        columns, lines = [cells.take(~unused) for cells in columns], lines[~unused]
    if not len(lines):
        raise InputError(f"{name} has no rows below its header.")
    if any(shows_decimal(",", cells.texts) for cells in columns if cells.values is None):
        columns = [replace(cells, decimal_comma=cells.values is None) for cells in columns]
    return Sheet(name, stem, headers, columns, lines)


def _cleaned(cells: TextColumn) -> TextColumn:
    if cells.values is not None:
        return cells
    # Times in full precision differ on every row, and are too many to look at one by one.
    if len(cells.texts) > _MANY and shows_decimal(".", cells.texts[:100]):
        texts = np.append(cells.texts, "")
        values = pd.to_numeric(texts, errors="coerce")
        used = np.bincount(cells.codes, minlength=len(texts)) > 0
        if all(map(is_empty, texts[used & ~np.isfinite(values)])):
            values[np.isfinite(values)] = texts[np.isfinite(values)].astype(float)  # pandas may round the last digit
            return TextColumn(cells.codes.astype(np.int32), texts, values=values)
    return TextColumn.of(cells.codes, clean(cells.texts))


def clean(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    cleaned = np.array([unicodedata.normalize("NFC", text.strip("\ufeff\u200b").strip()) for text in texts], object)
    if guarded := [place for place, text in enumerate(cleaned) if text.startswith("'")]:
        cleaned[guarded] = unguard(pd.Series(cleaned[guarded])).tolist()
    return cleaned
