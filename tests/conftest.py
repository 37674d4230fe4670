import importlib
import os
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
from hypothesis import settings

from pdo_fit.agents.registry import AGENTS
from pdo_fit.cli import main  # importing the package also switches JAX to float64

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and public data that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the reference folder ../shared is absent")
    return folder


@pytest.fixture(autouse=True)
def _forget_agents_of_a_test():
    with patch.dict(AGENTS):
        yield


@pytest.fixture(autouse=True, scope="module")
def _forget_agents_of_a_module():
    with patch.dict(AGENTS):
        yield


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Run `pdo-fit` in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def analysis(monkeypatch):
    """Import a script of analyses/ by its name."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "analyses")
    return importlib.import_module
