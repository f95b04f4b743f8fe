from functools import cache

import pytest
import typer.main

from suites.operations.following import Reader
from tests.conftest import embedded  # noqa: F401


@pytest.fixture
def reader(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(typer.main, "get_command", cache(typer.main.get_command))
    sitting = Reader(tmp_path, monkeypatch, capfd)
    yield sitting
    sitting.leave()
