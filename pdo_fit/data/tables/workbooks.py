"""Read the table of an xlsx workbook."""

import json
import warnings
import zipfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pdo_fit.data.tables.grid import HEAD, NotATableError, Sheet, clean, find_header, of_objects, require_header, tidy
from pdo_fit.data.tables.text_column import as_text
from pdo_fit.errors import InputError, listed, suggestion


def read_workbook(path: Path, known: Collection[str], sought: Collection[str], page: str | None) -> Sheet:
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
