import pytest

import earmark
from tests.support.memory import MemoryLedger
from tests.support.servers import Server


@pytest.fixture
def memory():
    return MemoryLedger()


@pytest.fixture
def fleet(memory):
    """A client on a fleet in memory."""
    return memory.client


@pytest.fixture
def embedded(tmp_path):
    """A client on a real ledger and database."""
    with earmark.connect(tmp_path / "earmark.db") as client:
        yield client


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "earmark.db") as running:
        yield running
