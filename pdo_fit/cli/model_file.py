"""Read a model file. It is data throughout: nothing in it is run."""

import io
import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdo_fit.data.tables.rows import quoted
from pdo_fit.data.tables.text import decode
from pdo_fit.errors import InputError, require_known

if TYPE_CHECKING:
    from pdo_fit.model.specification import Free

_KINDS: dict[str, Any] = {
    "task": str,
    "agent": str,
    "sheet": str,
    "correlate": bool | list,
    "settings": dict,
    "parameters": dict,
    "learning": dict,
    "levels": dict,
    "columns": dict,
    "labels": dict,
    "keep": dict,
    "moves": list,
}
_EXAMPLES = {str: '{} = "NAME"', dict: "[{}], then NAME = VALUE lines", list: "[[{}]], once for each move"}
_MOST_BYTES = 1_000_000


def read_model_file(path: Path) -> dict[str, Any]:
    """The file's keys, with each of `parameters` a number or a `Free`."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is too large for a model file, whose limit is {_MOST_BYTES:,} bytes.")
        text = io.StringIO(decode(path.read_bytes()), newline=None).read()
        content = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        line = ", in " + quoted(text.split("\n")[int(found[1]) - 1]) if found else ""
        raise InputError(
            f'{path} is not valid TOML: {error}{line}. Use plain spaces and straight quotes, as in task = "tmaze".'
        ) from error

    problems = []
    for name, value in content.items():
        try:
            require_known([name], _KINDS, "key", str(path))
            if not isinstance(value, _KINDS[name]):
                example = _EXAMPLES.get(_KINDS[name], '{} = true, or ["beta", "habit_cue"]').format(name)
                raise InputError(f"{path}: write {name} as {example}.")
        except InputError as error:
            problems.append(str(error))
    parameters = content.get("parameters")
    for name, value in parameters.items() if isinstance(parameters, dict) else ():
        try:
            content["parameters"][name] = _parameter(value)
        except InputError as error:
            problems.append(f"{path}, parameter {name}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return content


def _parameter(value: Any) -> "Free | float":
    if isinstance(value, dict):
        from pdo_fit.model.specification import Free  # NumPyro is slow to import

        require_known(value, ["formula", "mean", "effects", "sd", "sd_by"], "key")
        return Free(**value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(
            f'Write a number to fix it, {{}} to free it, or {{ formula = "...", mean = "..." }}, not {value!r}.'
        )
    return value
