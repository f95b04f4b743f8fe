import pytest


@pytest.fixture
def database(tmp_path):
    """An empty database. suites/db runs the same tests with one on each kind of server."""
    return str(tmp_path / "earmark.db")
