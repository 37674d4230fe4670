"""Turn a text file, a workbook or a DataFrame into columns of text that remember their lines."""

import csv
import io
import os
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pandas as pd

from pdo_fit.choices.cells import Cells, as_text, column_name, shows_decimal, spelling
from pdo_fit.errors import InputError, listed, suggestion
from pdo_fit.files import PathLike, unguard

MAX_BYTES = 4 * 10**9
MAX_ROWS = 100_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_SEPARATORS = ",;\t| "
_HEAD = 200  # the rows among which the header is sought


class NotATableError(InputError):
    """A file in which no row names any of the columns that were sought."""


@dataclass(frozen=True)
class Sheet:
    """The filled rows below a header.

    Attributes:
        name: What messages call the source.
        stem: The file's name without folder or suffix, or None for a DataFrame, whose `lines` count rows from 1.
    """

    name: str
    stem: str | None
    headers: list[str]
    columns: list[Cells]
    lines: np.ndarray


def read_sheet(source: PathLike | pd.DataFrame, known: Collection[str], sought: Collection[str] = ()) -> Sheet:
    """Read one table, whose header is the row that holds most of the `known` names.

    Raises:
        NotATableError: Some names are `sought`, and the header has none of them.
    """
    known, sought = {spelling(name) for name in known}, {spelling(name) for name in sought}
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a file's path or a DataFrame, not {type(source).__name__}.")
    path = Path(source)
    try:
        require_size([path])
        if path.suffix.lower() in (".xls", ".ods", ".numbers", ".mat", ".sav", ".json", ".gz", ".zip"):
            raise InputError(f"{path}: cannot read {path.suffix} files. Save it as CSV or xlsx.")
        return (_from_workbook if path.suffix.lower() in (".xlsx", ".xlsm") else _from_text)(path, known, sought)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def require_size(paths: Sequence[Path]) -> None:
    """Refuse files that are absent or too large, before any is opened."""
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
            near = suggestion(path.name, [each.name for each in path.parent.glob("*")])
            raise InputError(f"There is no file {path}. {near if near.startswith('Did') else 'Check the path.'}")
    _limit(listed(paths, 3), sum(path.stat().st_size for path in paths), MAX_BYTES, "bytes")


def _limit(name: object, size: int, most: int, unit: str) -> None:
    if size > most:
        raise InputError(f"{name}: {size:,} {unit} is over the limit of {most:,}. Drop unused columns or rows.")


def _header(rows: Sequence[Sequence[str]], known: Collection[str]) -> tuple[int, int, int]:
    """For the likeliest header among `rows`: how many known names it has, how many filled cells, and its place."""
    scores = [
        (len({spelling(cell) for cell in row if len(cell) < 200}.intersection(known)), sum(map(bool, row)))
        for row in ([cell.strip() for cell in row] for row in rows)
    ]
    best = max(scores, default=(0, 0))
    return *best, scores.index(best) if scores else 0


def _require_header(path: Path, header: Sequence[str], sought: Collection[str]) -> None:
    if sought and not any(spelling(cell) in sought for cell in header):
        raise NotATableError(f"{path} has none of the expected columns.")
    if not any(cell.strip() for cell in header):
        raise InputError(f"{path} is empty.")


def _from_text(path: Path, known: Collection[str], sought: Collection[str]) -> Sheet:
    text = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10, preemptive_behaviour=False
    ).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text file that can be read. Save it as CSV UTF-8 or xlsx.")
    content = str(text).encode()
    del text
    _limit(path, max(content.count(b"\n"), content.count(b"\r")), MAX_ROWS, "rows")
    head = content[: 2**20].splitlines(keepends=True)[:_HEAD]
    candidates = list(_layouts([line.decode(errors="ignore") for line in head], known))
    if not candidates:
        raise InputError(f"{path} is not a table, or has a quotation mark that is never closed.")
    _, separator, start, rows = max(candidates, key=lambda candidate: candidate[0])
    _require_header(path, rows[0], sought)

    stream = io.BytesIO(content)
    stream.seek(sum(map(len, head[:start])))
    width = max(map(len, rows))
    try:
        frame = pd.read_csv(
            stream,
            sep=separator,
            names=range(width),
            dtype="category",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise InputError(_too_long(path, start + int(found[1]), separator)) from error
        found = re.search(r"starting at row (\d+)", str(error))
        where = f", line {start + int(found[1]) + 1}" if found else ""
        raise InputError(f"{path}{where}: a quotation mark is never closed. Remove or close it.") from error

    raw = [Cells.of(column.cat.codes.to_numpy(), column.cat.categories.tolist()) for _, column in frame.items()]
    lines = np.arange(start + 1, start + 1 + len(frame), dtype=np.int32)
    for cells in raw:
        if "\n" in "".join(cells.texts):
            lines[1:] += np.cumsum(cells.each(lambda text: text.count("\n"), np.int32))[:-1]
    for cells in raw[len(rows[0]) :]:
        if (filled := cells.each(lambda text: bool(text.strip()), bool)).any():
            raise InputError(_too_long(path, lines[filled][0], separator))
    return _tidy(str(path), path.stem, rows[0], [cells.take(slice(1, None)) for cells in raw], lines[1:])


def _layouts(head: list[str], known: Collection[str]) -> Iterator[tuple[tuple[int, ...], str, int, list[list[str]]]]:
    """For each separator: how well it explains the first lines, the lines above the header, and the rows from it."""
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        try:
            parsed = [(row, reader.line_num) for row in reader] or [([], 0)]
        except csv.Error:
            continue
        names, filled, place = _header([row for row, _ in parsed], known)
        rows = [row for row, _ in parsed[place:]]
        # Any sentence splits at spaces, so they separate only where every row has as many.
        if separator != " " or len({sum(map(bool, row)) for row in rows if any(row)}) == 1 < len(rows):
            yield (names, separator != " ", filled), separator, parsed[place - 1][1] if place else 0, rows


def _too_long(path: Path, line: int, separator: str) -> str:
    return (
        f"{path}, line {line}: there are more cells than the header has names. "
        f"Name the extra column, or put quotation marks round any value that holds {separator!r}."
    )


def _from_workbook(path: Path, known: Collection[str], sought: Collection[str]) -> Sheet:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            with zipfile.ZipFile(file) as archive:
                _limit(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes unpacked")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            pages = [page for page in book.worksheets if page.sheet_state == "visible"]
            headers = [_header(list(islice(_rows(page), _HEAD)), known) for page in pages]
            best = max(range(len(pages)), key=lambda place: headers[place][:2])
            rivals = [page.title for page, each in zip(pages, headers, strict=True) if 0 < each[0] == headers[best][0]]
            rows = list(_rows(pages[best]))[headers[best][2] :] or [[]]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError) as error:
        raise InputError(f"{path} is not a workbook that can be read. Save it again as xlsx or CSV.") from error
    _require_header(path, rows[0], sought)
    if len(rivals) > 1:
        raise InputError(f"{path}: the sheets {listed(rivals)} all look like the table. Save each as its own file.")
    columns = [Cells.of(*pd.factorize(column)) for _, column in pd.DataFrame(rows[1:], dtype=object).items()]
    return _tidy(str(path), path.stem, rows[0], columns, headers[best][2] + 2 + np.arange(len(rows) - 1))


def _rows(page: Any) -> Iterator[list[str]]:
    page.reset_dimensions()  # some programs record a wrong extent
    return ([_shown(cell) for cell in row] for row in page.iter_rows())


def _shown(cell: Any) -> str:
    """A workbook's cell as text. A 7 formatted as `000` is `007`."""
    if cell.value is None:
        return ""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return as_text(cell.value).removesuffix(" 00:00:00")


def _from_frame(frame: pd.DataFrame) -> Sheet:
    _limit("DataFrame", len(frame), MAX_ROWS, "rows")
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    columns = []
    for _, column in frame.items():
        codes, values = pd.factorize(column.astype("str") if column.dtype == object else column)
        columns.append(Cells.of(codes, map(as_text, np.asarray(values))))
    return _tidy("DataFrame", None, [str(name) for name in frame.columns], columns, np.arange(1, len(frame) + 1))


def _tidy(name: str, stem: str | None, header: Sequence[str], raw: list[Cells], lines: np.ndarray) -> Sheet:
    """Strip the cells, and drop nameless columns, empty rows and repeats of the header."""
    named = [(text, cells) for text, cells in zip(_clean(header), raw, strict=False) if column_name(text)]
    headers = [text for text, _ in named]
    columns = [Cells.of(cells.codes, _clean(cells.texts)) for _, cells in named]
    blank, repeated = np.ones((2, len(lines)), bool)
    for text, cells in zip(headers, columns, strict=True):
        blank &= cells.blank()
        repeated &= (cells.texts == text)[cells.codes]
    if (unused := blank | repeated).any():
        columns, lines = [cells.take(~unused) for cells in columns], lines[~unused]
    if not len(lines):
        raise InputError(f"{name} has no rows below its header.")
    comma = any(shows_decimal(",", cells.texts) for cells in columns)
    return Sheet(name, stem, headers, [replace(cells, decimal_comma=comma) for cells in columns], lines)


def _clean(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    cleaned = np.array([unicodedata.normalize("NFC", text.strip("\ufeff\u200b").strip()) for text in texts], object)
    if guarded := [place for place, text in enumerate(cleaned) if text.startswith("'")]:
        cleaned[guarded] = unguard(pd.Series(cleaned[guarded])).tolist()
    return cleaned
