"""Lets `pytest proofs` run every script, with one test for each claim."""

import pytest


def pytest_collect_file(file_path, parent):
    is_script = file_path.suffix == ".py" and not file_path.name.startswith(("_", "conftest"))
    if is_script and not parent.session.isinitpath(file_path):  # pytest itself takes a file that is named
        return pytest.Module.from_parent(parent, path=file_path)
    return None
