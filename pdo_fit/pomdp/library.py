"""The decorator by which a built-in task registers itself."""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from numbers import Real
from typing import Any, Literal, get_args, get_origin

import numpy as np

from pdo_fit.errors import InputError, check_count, require_known
from pdo_fit.pomdp.compiled import Origin
from pdo_fit.pomdp.task import Task, with_origin

TASKS: dict[str, Callable[..., Task]] = {}
MOST_LABELS = 100


def built_in_task(build: Callable[..., Task]) -> Callable[..., Task]:
    """Register a function from options to a `Task`, under the function's name.

    An option has a default, and is a number, a `bool`, or a `Literal` of words. The function that results also takes
    constant conditions as further keywords, and its task can be pickled and named in a stored fit.
    """
    signature = inspect.signature(build, eval_str=True)

    # Compiled code is looked up by the task's identity, so equal options give the same object.
    @lru_cache(maxsize=None, typed=True)
    def made_once(**options: Any) -> Task:
        return with_origin(build(**options), Origin(factory, options))

    @wraps(build)
    def factory(*args: Any, **keywords: Any) -> Task:
        conditions = {name: keywords.pop(name) for name in list(keywords) if name not in signature.parameters}
        call = signature.bind(*args, **keywords)
        call.apply_defaults()
        options = {name: _checked(signature.parameters[name], value) for name, value in call.arguments.items()}
        return made_once(**options).with_settings(**conditions)

    more = inspect.Parameter("conditions", inspect.Parameter.VAR_KEYWORD, annotation=float)
    factory.__signature__ = signature.replace(parameters=[*signature.parameters.values(), more])  # type: ignore[attr-defined]
    TASKS[build.__name__] = factory
    return factory


def _checked(option: inspect.Parameter, value: Any) -> Any:
    if get_origin(option.annotation) is Literal:
        require_known([value], get_args(option.annotation), option.name)
    elif option.annotation is bool:
        if value not in (True, False):
            raise InputError(f"{option.name} must be true or false, not {value!r}.")
        return bool(value)
    elif not isinstance(value, Real):
        kind = "a whole number" if option.annotation is int else "a number"
        raise InputError(f"{option.name} must be {kind}, not {value!r}.")
    # A stored fit holds the options as JSON, which has no NumPy numbers.
    return value.item() if isinstance(value, np.generic) else value


def numbered(count: int, option: str, least: int = 2) -> list[str]:
    """The labels "1", "2", … of as many things as an option asks for."""
    check_count(option, count, least)
    if count > MOST_LABELS:
        raise InputError(f"{option} may be up to {MOST_LABELS}, not {count}.")
    return [str(number) for number in range(1, count + 1)]


def gain_less_loss(gain: Any, loss: Any) -> dict[str, Any]:
    """A `from_row` function. Files write a loss with either sign, and some leave it blank where there was none."""
    return {"payoff_1": gain - abs(loss or 0)}


def meaning(column: str, cell: Any, codes: Mapping[int, str]) -> str | None:
    """For a `from_row` function: the label of a cell's code, or None if the cell is empty."""
    if cell is not None and cell not in codes:
        raise InputError(f"{column} must be {' or '.join(map(str, codes))}.")
    return codes.get(cell)
