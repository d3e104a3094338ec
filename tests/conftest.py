import os
from pathlib import Path

import pytest

from turncoat.util.runtime import computing_on

pytest_plugins = ["support.commands"]


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    with computing_on("cpu"):
        yield


@pytest.fixture(scope="session")
def checkpoints():
    """Other people's checkpoints, which the project does not ship."""
    beside_project = Path(__file__).parents[2] / "shared" / "checkpoints"
    folder = Path(os.environ.get("TURNCOAT_CHECKPOINTS", beside_project))
    if not folder.is_dir():
        pytest.skip("set TURNCOAT_CHECKPOINTS to a folder of third-party checkpoints")
    return folder
