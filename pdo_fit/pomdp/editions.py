"""Notice when the code of a task or an agent, or anything that it reads, has changed.

Graphs and compiled code hold the numbers that the user's functions gave when they were made. A notebook may since have
changed a global, an array or a helper function, so they are looked up by the owner's *edition* as well as by the owner.
"""

import dis
import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import lru_cache
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax

# Nobody edits these between two fits, and following their globals would take long.
_LIBRARIES = sys.stdlib_module_names | {"jax", "jaxlib", "numpy", "pandas", "pdo_fit", "scipy"}


class _Seen(NamedTuple):
    edition: object
    digest: bytes | None
    held: list[Any]  # what the digest names by `id`, kept alive so that nothing else gets that `id`


_LAST_SEEN: WeakKeyDictionary[Any, _Seen] = WeakKeyDictionary()


def edition_of(owner: Any) -> object:
    """A token that stays the same for as long as all that `owner` reads stays the same.

    An old token never comes back, since code may have been compiled under it after the change.
    """
    reader = _Reader()
    try:
        digest = reader.digest(owner)
    except (pickle.PicklingError, RecursionError):
        digest = None
    last = _LAST_SEEN.get(owner)
    if last is None or digest is None or digest != last.digest:
        last = _LAST_SEEN[owner] = _Seen(object(), digest, reader.held)
    return last.edition


class _Reader(pickle.Pickler):
    """Pickles into a hash. Pickle follows data of every kind; this adds what functions, classes and modules hold."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.held: list[Any] = []
        self.modules: list[ModuleType] = []
        self.names: set[str] = set()
        super().__init__(SimpleNamespace(write=self.hash.update), protocol=5)

    def digest(self, owner: Any) -> bytes:
        self.dump(owner)
        # Of a module, only what some function names is read. That may hold further functions and modules.
        read: set[tuple[ModuleType, str]] = set()
        while unread := [pair for pair in self._attributes() if pair not in read]:
            read.update(unread)
            self.dump([(name, vars(module)[name]) for module, name in unread])
        return self.hash.digest()

    def _attributes(self) -> Iterator[tuple[ModuleType, str]]:
        for module in self.modules:
            yield from ((module, name) for name in sorted(self.names & vars(module).keys()))

    def reducer_override(self, value: Any) -> Any:
        if value is str:
            return NotImplemented
        if isinstance(value, FunctionType):
            return self._by_identity(value.__code__, self._of_function(value))
        if isinstance(value, ModuleType):
            if not _is_library(value.__name__):
                self.modules.append(value)
            return self._by_identity(value)
        if isinstance(value, type):
            members = None if _is_library(value.__module__) else (dict(vars(value)), value.__bases__)
            return self._by_identity(value, members)
        if isinstance(value, property):
            return self._by_identity(value, value.fget)
        if isinstance(value, staticmethod | classmethod):
            return self._by_identity(value, value.__func__)
        if isinstance(value, jax.Array):
            return self._by_identity(value)
        if is_dataclass(value) and type(value).__module__.startswith("pdo_fit."):
            # Its cached properties fill up with use, which is no change.
            return self._by_identity(type(value), [getattr(value, each.name) for each in fields(value)])
        return self._of_object(value)

    def _of_object(self, value: Any) -> Any:
        attributes = getattr(value, "__dict__", {})
        if "__wrapped__" in attributes:
            return self._by_identity(value, attributes["__wrapped__"])
        if isinstance(value, MappingProxyType):
            return self._by_identity(value, dict(value))
        # What cannot be pickled, such as a lock or an open file, may refuse with any error.
        with suppress(Exception):
            if not isinstance(reduced := value.__reduce_ex__(5), str):
                return reduced
        return self._by_identity(value, dict(attributes))

    def _of_function(self, function: FunctionType) -> list[Any]:
        found: list[Any] = [function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                found.append(cell.cell_contents)
        if not _is_library(function.__globals__.get("__name__")):
            of_globals, imported, names = _names_in(function.__code__)
            self.names |= names
            found.append([(name, function.__globals__[name]) for name in of_globals if name in function.__globals__])
            found.append([sys.modules.get(name) for name in imported])
        return found

    def _by_identity(self, value: Any, contents: Any = None) -> tuple[Any, ...]:
        self.held.append(value)
        return str, (id(value),), contents


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[list[str], list[str], set[str]]:
    """The globals that some code reads, the modules that it imports, and all that it may ask of a module."""
    instructions = list(dis.get_instructions(code))
    of_globals = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imported = {each.argval for each in instructions if each.opname == "IMPORT_NAME"}
    texts = {each for each in code.co_consts if isinstance(each, str)}
    if "globals" in of_globals:
        of_globals |= texts
    names = {*code.co_names, *texts}
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            for whole, part in zip((of_globals, imported, names), _names_in(inner), strict=True):
                whole.update(part)
    return sorted(of_globals), sorted(imported), names
