"""Turn a text file, JSON, a workbook or a DataFrame into columns of text that remember their lines."""

import csv
import gzip
import io
import json
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from pdo_fit.data.tables.grid import (
    HEAD,
    NotATableError,
    Sheet,
    clean,
    find_header,
    of_column,
    of_objects,
    require_header,
    tidy,
)
from pdo_fit.data.tables.text_column import TextColumn, as_text, spelling
from pdo_fit.errors import InputError, listed, suggestion
from pdo_fit.files import PathLike

MAX_BYTES = 4 * 10**9
MAX_ROWS = 100_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
EXPORTS = (".json", ".jsonl", ".ndjson", ".csv.gz", ".tsv.gz", ".txt.gz", ".json.gz")
_SEPARATORS = ",;\t| "
_HEAD_BYTES = 2**20


def stem_of(path: Path) -> str:
    return _unpacked(path).stem


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_sheet(
    source: PathLike | pd.DataFrame, known: Collection[str], sought: Collection[str] = (), page: str | None = None
) -> Sheet:
    """Read one table, whose header is the row that holds most of the `known` names. `page` names a workbook's sheet.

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
        suffix = _unpacked(path).suffix.lower()
        if suffix in (".xls", ".ods", ".numbers", ".mat", ".sav", ".psydat", ".tar", ".zip"):
            raise InputError(f"{path}: cannot read {suffix} files. Save it as CSV or xlsx.")
        if suffix in (".xlsx", ".xlsm"):
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                _limit(path, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes unpacked")
            return _from_workbook(path, known, sought, page)
        if suffix in (".json", ".jsonl", ".ndjson"):
            return _from_json(path, sought)
        return _from_text(path, known, sought)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def require_size(paths: Sequence[Path]) -> None:
    """Refuse files that are absent or too large, before any is opened."""
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
            near = suggestion(path.name, [each.name for each in path.parent.glob("*")])
            raise InputError(f"There is no file {path}. {near if near.startswith('Did') else 'Check the path.'}")
    total = sum(path.stat().st_size for path in paths)
    _limit(listed(paths, 3), total, MAX_BYTES, "bytes")
    for path in (path for path in paths if path.suffix.lower() == ".gz"):
        with _opened(path) as file:
            # Seeking unpacks without keeping anything, and goes no further than the limit.
            total -= path.stat().st_size
            total += file.seek(MAX_BYTES + 1 - total)
        if total > MAX_BYTES:
            raise InputError(
                f"{path}: unpacked, the data are over the limit of {MAX_BYTES:,} bytes. Drop unused columns."
            )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy or compress it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def _text(path: Path) -> str:
    with _opened(path) as file:
        text = decode(file.read())
    if "\0" in text:
        raise InputError(f"{path} is not a text file that can be read. Save it as CSV UTF-8 or xlsx.")
    return text


def _limit(name: object, size: int, most: int, unit: str) -> None:
    if size > most:
        raise InputError(f"{name}: {size:,} {unit} is over the limit of {most:,}. Drop unused columns or rows.")


def _from_text(path: Path, known: Collection[str], sought: Collection[str]) -> Sheet:
    content = _text(path).encode()
    _limit(path, max(content.count(b"\n"), content.count(b"\r")), MAX_ROWS, "rows")
    head = content[:_HEAD_BYTES].splitlines(keepends=True)[:HEAD]
    usual_limit = csv.field_size_limit(_HEAD_BYTES)  # a cell may hold a whole picture
    try:
        candidates = list(_layouts([line.decode(errors="ignore") for line in head], known))
    finally:
        csv.field_size_limit(usual_limit)
    if not candidates:
        raise InputError(f"{path} is not a table, or has a quotation mark that is never closed.")
    _, separator, start, rows = max(candidates, key=lambda candidate: candidate[0])
    require_header(path, rows[0], sought)

    stream = io.BytesIO(content)
    stream.seek(sum(map(len, head[:start])))
    width = max(map(len, rows))
    # A category is compact, but slow to make where nearly every cell differs, as times in full precision do.
    long_cells = [{row[i] for row in rows if i < len(row) and len(row[i]) > 6} for i in range(width)]
    kinds = {i: object if len(cells) > HEAD // 2 else "category" for i, cells in enumerate(long_cells)}
    try:
        frame = pd.read_csv(
            stream,
            sep=separator,
            names=range(width),
            dtype=kinds,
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

    raw = [_cells(column) for _, column in frame.items()]
    lines = np.arange(start + 1, start + 1 + len(frame), dtype=np.int32)
    for cells in raw:
        if "\n" in "".join(cells.texts):
            lines[1:] += np.cumsum(cells.each(lambda text: text.count("\n"), np.int32))[:-1]
    for cells in raw[len(rows[0]) :]:
        if (filled := cells.each(lambda text: bool(text.strip()), bool)).any():
            raise InputError(_too_long(path, lines[filled][0], separator))
    return tidy(str(path), stem_of(path), rows[0], [cells.take(slice(1, None)) for cells in raw], lines[1:])


def _cells(column: pd.Series) -> TextColumn:
    if column.dtype == object:
        return TextColumn.of(np.arange(len(column)), column.fillna("").tolist())
    return TextColumn.of(column.cat.codes.to_numpy(), column.cat.categories.tolist())


def _layouts(head: list[str], known: Collection[str]) -> Iterator[tuple[tuple[int, ...], str, int, list[list[str]]]]:
    """For each separator: how well it explains the first lines, the lines above the header, and the rows from it."""
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        try:
            parsed = [(row, reader.line_num) for row in reader] or [([], 0)]
        except csv.Error:
            continue
        names, filled, place = find_header([row for row, _ in parsed], known)
        rows = [row for row, _ in parsed[place:]]
        # Any sentence splits at spaces, so they separate only where every row has as many.
        if separator != " " or len({sum(map(bool, row)) for row in rows if any(row)}) == 1 < len(rows):
            yield (names, separator != " ", filled), separator, parsed[place - 1][1] if place else 0, rows


def _too_long(path: Path, line: int, separator: str) -> str:
    return (
        f"{path}, line {line}: there are more cells than the header has names. "
        f"Name the extra column, or put quotation marks round any value that holds {separator!r}."
    )


def _from_json(path: Path, sought: Collection[str]) -> Sheet:
    """A list of records, as jsPsych saves it, or several lists or records one after another, as servers append them."""
    text, records, place = _text(path), [], 0
    decoder, start = json.JSONDecoder(), re.compile(r"\S")
    try:
        while found := start.search(text, place):
            value, place = decoder.raw_decode(text, found.start())
            if isinstance(value, dict):
                value = next((value[key] for key in ("trials", "data") if isinstance(value.get(key), list)), [value])
            records += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        if sought and not any(spelling(key) in sought for key in re.findall(r'"([^"]{1,99})"\s*:', text[:_HEAD_BYTES])):
            raise NotATableError(f"{path} has none of the expected columns.") from error
        raise InputError(f"{path} is not valid JSON: {error}. Export it again, or save it as CSV.") from error
    del text
    _limit(path, len(records), MAX_ROWS, "rows")
    header = list(dict.fromkeys(key for record in records if isinstance(record, dict) for key in record))
    # A BIDS sidecar is one record that describes each column.
    described = len(records) == 1 and header and any(isinstance(value, dict) for value in records[0].values())
    if sought and (described or not header):
        raise NotATableError(f"{path} holds no trials.")
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f'{path} must be a list of records, one for each row: [{{"action": ...}}, ...].')
    require_header(path, header, sought)
    columns = [of_objects([record.get(key) for record in records]) for key in header]
    return replace(tidy(str(path), stem_of(path), header, columns, np.arange(1, len(records) + 1)), unit="record")


def _from_frame(frame: pd.DataFrame) -> Sheet:
    _limit("DataFrame", len(frame), MAX_ROWS, "rows")
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    columns = [of_column(column) for _, column in frame.items()]
    sheet = tidy("DataFrame", None, [str(name) for name in frame.columns], columns, np.arange(1, len(frame) + 1))
    return replace(sheet, unit="row")


def decode(raw: bytes) -> str:
    """The text by its byte-order mark, or else as UTF-8 if it is valid, or else as Windows-1252."""
    if not raw:
        return ""
    return UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _from_workbook(path: Path, known: Collection[str], sought: Collection[str], page: str | None) -> Sheet:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            pages = _pages(path, book, page, sought)
            headers = [
                find_header([list(map(_written, row)) for row in islice(_rows(each), HEAD)], known) for each in pages
            ]
            best = max(range(len(pages)), key=lambda place: headers[place][:2])
            rivals = [each.title for each, head in zip(pages, headers, strict=True) if 0 < head[0] == headers[best][0]]
            rows, valueless = [], set()
            for row in islice(_rows(pages[best]), headers[best][2], None):
                rows.append(list(map(_shown, row)))
                valueless |= {(cell.row, cell.column) for cell in row if _is_valueless(cell)}
            formulas = []
            if valueless:
                as_typed = openpyxl.load_workbook(file, read_only=True)[pages[best].title]
                formulas = [(cell.row, cell.column) for row in _rows(as_typed) for cell in row if cell.data_type == "f"]
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError) as error:
        raise InputError(f"{path} is not a workbook that can be read. Save it again as xlsx or CSV.") from error
    header = ["" if value is None else as_text(value) for row in rows[:1] for value in row]
    require_header(path, header, sought)
    if len(rivals) > 1:
        raise InputError(
            f"{path}: the sheets {listed(rivals)} all look like the table. Save each as its own file, or name the one "
            f"with the choices at the top of the model file: sheet = {json.dumps(rivals[0], ensure_ascii=False)}."
        )
    columns = [of_objects([row[i] if i < len(row) else None for row in rows[1:]]) for i in range(len(header))]
    sheet = tidy(str(path), path.stem, header, columns, headers[best][2] + 2 + np.arange(len(rows) - 1))
    names = clean(header)
    uncomputed = [(line, column) for line, column in formulas if (line, column) in valueless and column <= len(names)]
    return replace(sheet, uncomputed={names[column - 1]: line for line, column in reversed(uncomputed)})


def _pages(path: Path, book: Any, name: str | None, sought: Collection[str]) -> list[Any]:
    if name is None:
        return [page for page in book.worksheets if page.sheet_state == "visible"]
    if not (pages := [page for page in book.worksheets if page.title.casefold().strip() == name.casefold().strip()]):
        message = f"{path} has no sheet '{name}'. {suggestion(name, book.sheetnames)}"
        raise NotATableError(message) if sought else InputError(message)
    return pages


def _rows(page: Any) -> Iterator[Sequence[Any]]:
    page.reset_dimensions()  # some programs record a wrong extent
    return page.iter_rows()


def _is_valueless(cell: Any) -> bool:
    """Whether the workbook records the cell, but no value. A formula whose value is empty text has another type."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def _written(cell: Any) -> str:
    return "" if cell.value is None else as_text(cell.value)


def _shown(cell: Any) -> str | float | None:
    """A workbook's cell as a number or as text. A 7 formatted as `000` is `007`."""
    if type(cell.value) is int and len(cell.number_format) > 1 and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    if cell.value is None or type(cell.value) in (int, float):
        return cell.value
    return as_text(cell.value).removesuffix(" 00:00:00")
