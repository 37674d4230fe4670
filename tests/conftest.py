import os
from pathlib import Path

import pytest
from hypothesis import settings

import pdo_fit  # noqa: F401  (switches JAX to float64)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference values and public data that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the reference folder ../shared is absent")
    return folder
