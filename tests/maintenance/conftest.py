import pytest

from earmark.cli import common
from tests.cli.conftest import shell  # noqa: F401


@pytest.fixture
def earmark(shell, fleet, monkeypatch):  # noqa: F811
    """Runs a command line on `fleet`, in an empty directory."""
    monkeypatch.setattr(common.Where, "open", lambda *_, **__: fleet)
    return shell
