import os
from pathlib import Path

import pytest

import exactnn

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of other people's networks, which is not part of this repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(params=["always", "never"])
def compiling(request, monkeypatch):
    """Runs a test with the compiled kernel, and again with the plain one."""
    monkeypatch.setenv("EXACTNN_COMPILE", request.param)
    return request.param


def pytest_configure(config):
    """Compile once, before any worker starts, so that no test depends on who comes first."""
    os.environ.setdefault("EXACTNN_COMPILE", "always")
    if not hasattr(config, "workerinput") and config.getoption("numprocesses", None):
        assert exactnn.regions(exactnn.dense([([[1]], 0)])).count == 1
