"""Describe the public surface as JSON values: names, signatures, documented attributes, commands and flags."""

import dataclasses
import inspect
import pkgutil
from typing import Any

import pandas as pd
import typer
from numpyro import handlers

import pdo_fit as pf
import pdo_fit.cli


def signature(function: Any) -> list[dict[str, Any]]:
    """Each public argument's name and kind, and its default if it has one."""
    described = []
    for name, each in inspect.signature(function).parameters.items():
        if name != "self" and not name.startswith("_"):
            default = {} if each.default is each.empty else {"default": _text(each.default)}
            described.append({"name": name, "kind": each.kind.name, **default})
    return described


def _text(value: Any) -> str:
    return "<function>" if inspect.isfunction(value) else repr(value)


def members(kind: type) -> dict[str, Any]:
    """A class's public methods, with their signatures, and its attributes, with None."""
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = [name for base in kind.__mro__ if base.__module__.startswith("pdo_fit") for name in vars(base)]
    found = {}
    for name in sorted({*fields, *own}):
        if not name.startswith("_") or name == "__len__":
            member = getattr(kind, name, None)
            found[name] = signature(member) if inspect.isfunction(member) or inspect.ismethod(member) else None
    return found


def _entries(prefix: str, thing: Any) -> dict[str, Any]:
    if inspect.ismodule(thing):
        found = {prefix: None}
        for name in thing.__all__:
            found |= _entries(f"{prefix}.{name}", getattr(thing, name))
        return found
    if inspect.isclass(thing):
        made_by_users = thing.__name__ in ("Task", "Parameter", "Condition", "Free", "Model", "Finding", "Choices")
        inside = {f"{prefix}.{name}": each for name, each in members(thing).items()}
        return {prefix: signature(thing) if made_by_users else None, **inside}
    return {prefix: signature(thing) if callable(thing) else None}


def python() -> dict[str, Any]:
    """Everything under `pdo_fit.__all__`, and the classes that are returned but not exported."""
    found = _entries("pdo_fit", pf)
    for function in (pf.Model.design, pf.Model.power, pf.Model.calibrate, pf.recover_models):
        returned = inspect.signature(function, eval_str=True).return_annotation
        found |= _entries(f"{function.__qualname__}()", returned)
    return found


def sites() -> dict[str, list[int]]:
    """The name and shape of each site of `numpyro_model`, for a model with every kind of unknown."""
    beta = pf.Free("1 + a + (1 + a|participant) + (1|litter)")
    task = pf.Task.from_arrays([1.0], [[[1.0]]] * 2, [[[1.0]]] * 2, [[[0.0]], [[1.0]]], horizon=1)
    model = pf.Model(task, parameters={"beta": beta, "habit_a1": 0.0})
    people = pd.DataFrame({"participant": list("abcd"), "litter": list("xxyy")})
    trials = people.merge(
        pd.DataFrame({"a": [0, 0, 1, 1], "action_1": ["a0", "a1"] * 2, "observation_1": "o0"}), how="cross"
    )
    trace = handlers.trace(handlers.seed(model.numpyro_model(trials), 0)).get_trace()
    return {name: list(site["value"].shape) for name, site in trace.items() if site["type"] != "plate"}


def commands() -> dict[str, dict[str, Any]]:
    """For each command, every spelling of every flag. Arguments go by their place."""
    # The entry point keeps its application to itself, so it is found among the command line's modules.
    modules = [pkgutil.resolve_name(each.name) for each in pkgutil.iter_modules(pdo_fit.cli.__path__, "pdo_fit.cli.")]
    app = next(each for module in modules for each in vars(module).values() if isinstance(each, typer.Typer))
    root = typer.main.get_command(app)
    return {name: _flags(command) for name, command in {"": root, **root.commands}.items()}


def _flags(command: Any) -> dict[str, Any]:
    found = {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        spellings = [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts
        for spelling in spellings:
            found[spelling] = {
                "required": each.required,
                "default": None if each.required else str(each.default),
                "takes_a_value": not getattr(each, "is_flag", False),
                "repeats": each.multiple or each.nargs == -1,
            }
    return found
