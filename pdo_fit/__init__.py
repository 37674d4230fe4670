"""Measure how much deliberation lies behind choices, under the Path Divergence Objective.

The names in `__all__` are the public interface. They load on first use, so that `pdo-fit --help` needs no JAX.
"""

import importlib
import os
import sys
from typing import Any

__version__ = "0.1.0"

# Likelihoods need float64, and JAX must know before the caller makes its first array.
if "jax" in sys.modules:
    sys.modules["jax"].config.update("jax_enable_x64", True)
else:
    os.environ["JAX_ENABLE_X64"] = "1"

_HOMES = {
    "Condition": "tasks.quantities",
    "Parameter": "tasks.quantities",
    "Task": "tasks.task",
    "Policy": "agents.policy",
    "solve": "agents.policy",
    "register_agent": "agents.custom",
    "register_learner": "agents.custom",
    "Finding": "errors",
    "Free": "inference.specification",
    "Simulation": "inference.simulation",
    "Recovery": "api.recovery",
    "Model": "api.model",
    "Fit": "api.fit",
    "load": "api.fit",
    "compare": "api.contest",
    "recover_models": "api.contest",
    "Comparison": "studies.comparison",
    "InputError": "errors",
    "FitWarning": "errors",
    "Choices": "choices.table",
    "read_choices": "choices.reader",
}
_NAMESPACES = {"tasks": "tasks", "theory": "agents.theory", "plots": "report.plots"}

__all__ = sorted(_HOMES | _NAMESPACES)


def __getattr__(name: str) -> Any:
    if name in _NAMESPACES:
        return importlib.import_module(f"{__name__}.{_NAMESPACES[name]}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
