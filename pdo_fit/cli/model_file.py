"""Join a model file and the flags that override it into a model. The file is data: nothing in it is run."""

import io
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdo_fit.agents.bound import BoundAgent
from pdo_fit.cli import task_file
from pdo_fit.cli.flags import names
from pdo_fit.data.choices import Choices
from pdo_fit.data.needs import Needs, suit
from pdo_fit.data.read import read_choices
from pdo_fit.data.tables.files import decode
from pdo_fit.data.tables.rows import quoted
from pdo_fit.errors import Finding, InputError, require_known
from pdo_fit.model.mixtures import bind_declared, needs_of
from pdo_fit.pomdp.task import Task

if TYPE_CHECKING:
    from pdo_fit.api.model import Model
    from pdo_fit.model.specification import Free

_KINDS: dict[str, Any] = {
    "task": str,
    "agent": str,
    "sheet": str,
    "correlate": bool | list,
    "settings": dict,
    "parameters": dict,
    "mixture": dict,
    "learning": dict,
    "levels": dict,
    "columns": dict,
    "labels": dict,
    "keep": dict,
    "moves": list,
}
_EXAMPLES = {str: '{} = "NAME"', dict: "[{}], then NAME = VALUE lines", list: "[[{}]], once for each move"}
_MOST_BYTES = 1_000_000


@dataclass(frozen=True)
class Request:
    """A task and an agent, what is fixed or free, and the model file's keys."""

    task: Task  # as it was asked for, without any learning that the agent adds to it
    agent: str
    bound: BoundAgent
    parameters: dict[str, Any]
    file: dict[str, Any]

    @cached_property
    def model(self) -> "Model":
        from pdo_fit.api.model import Model  # reading the data needs none of what this imports

        keys = {name: self.file[name] for name in ("correlate", "levels", "mixture") if name in self.file}
        return Model(self.task, self.agent, self.parameters, **keys)

    @cached_property
    def needs(self) -> Needs:
        return needs_of(self.bound, self.parameters, self.file.get("levels", {}))

    def read_as_filed(self, files: list[Path], covariates: Path | None) -> Choices:
        """The choices, whether or not they suit the model."""
        column_map = {name: self.file.get(name) for name in ("columns", "labels", "keep", "moves", "sheet")}
        return read_choices(files, self.bound.task, covariates=covariates, **column_map)

    def read(self, files: list[Path], covariates: Path | None) -> Choices:
        """The choices as the model sees them. The reader's warnings are given now, before any long wait."""
        data = suit(self.read_as_filed(files, covariates), self.needs)
        tell(finding for finding in data._findings if finding.level != "note")
        return data


def tell(findings: Iterable[Finding]) -> None:
    for finding in findings:
        print(f"{finding.level.capitalize()}: {finding.message}", file=sys.stderr)


@contextmanager
def request(
    task: str | None, agent: str | None, model: Path | None, settings: list[str] | None, free: list[str] | None = None
) -> Iterator[Request]:
    """The model that was asked for. Within the block, a fault in the user's task file is reported by its line."""
    file = read_model_file(model) if model else {}
    reference = task or file.get("task", "tmaze")
    if not task and task_file.is_file_reference(reference):
        raise InputError(
            f"{model} names the Python file {reference}, and a model file may not run code. "
            f"If you trust that file, add --task {reference} to the command."
        )
    try:
        flagged = dict(map(assignment, settings or []))
        freed = names(free)
        yield _request(reference, agent or file.get("agent", "pdo"), file, flagged, freed)
    except InputError:
        raise
    except Exception as error:
        path = reference.rpartition(":")[0]
        if line := task_file.blame(error, path):
            raise InputError(f"{path}{line}: {type(error).__name__}: {error}") from error
        raise


def _request(reference: str, agent: str, file: dict[str, Any], flagged: dict[str, Any], freed: list[str]) -> Request:
    factory = task_file.find_factory(reference)
    options, settings = task_file.options_of(factory), {**file.get("settings", {}), **flagged}
    task = task_file.make_task(factory, reference, {name: value for name, value in settings.items() if name in options})
    if "learning" in file:
        require_known(file["learning"], ["state", "counts", "habit", "across_sessions"], "key", "[learning]")
        task = task.with_learning(**file["learning"])
    bound, own = bind_declared(task, agent, file.get("mixture"))
    known = bound.settable
    require_known(file.get("settings", {}), [*options, *task.conditions, *known], "name", "[settings]")
    require_known(flagged, [*options, *task.conditions, *known], "name", "--set")
    require_known(freed, known, "parameter", "--free")
    if both := [name for name in freed if name in flagged]:
        raise InputError(f"{both[0]} is both fixed by --set and freed by --free. Keep one of them.")

    rest = {name: value for name, value in settings.items() if name not in options}
    task = task.with_settings(**{name: value for name, value in rest.items() if name in task.conditions})
    parameters = own | {name: value for name, value in rest.items() if name in known}
    parameters |= {name: value for name, value in file.get("parameters", {}).items() if name not in flagged}
    if freed:
        from pdo_fit.model.specification import Free  # NumPyro is slow to import

        parameters |= {name: Free() for name in freed if not isinstance(parameters.get(name), Free)}
    return Request(task, agent, bind_declared(task, agent, file.get("mixture"))[0], parameters, file)


def assignment(text: str, flag: str = "--set") -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise InputError(f"{flag} takes NAME=VALUE, such as {flag} beta=1.5, not '{text}'.")
    for number in (int, float):
        with suppress(ValueError):
            return name, number(value)
    return name, {"true": True, "false": False}.get(value.lower(), value)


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
    agents = content["mixture"].get("agents") if isinstance(content.get("mixture"), dict) else None
    for component, entries in agents.items() if isinstance(agents, dict) else ():
        for name, value in entries.items() if isinstance(entries, dict) else ():
            try:
                entries[name] = value if name == "agent" else _parameter(value)
            except InputError as error:
                problems.append(f"{path}, {name} of the component {component}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return content


def _parameter(value: Any) -> "Free | float":
    if isinstance(value, dict):
        from pdo_fit.model.specification import Free  # NumPyro is slow to import

        require_known(value, ["formula", "mean", "effects", "sd", "sd_by", "df"], "key")
        return Free(**value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(
            f'Write a number to fix it, {{}} to free it, or {{ formula = "...", mean = "..." }}, not {value!r}.'
        )
    return value
