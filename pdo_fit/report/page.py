"""The report page."""

from typing import Any

from pdo_fit.files import PathLike, staged_file


def write_report(fit: Any, path: PathLike) -> None:
    with staged_file(path) as scratch:
        scratch.write_text(fit.population().to_html(), encoding="utf-8")
