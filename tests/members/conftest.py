import pytest

from tests.members.teams import Teams
from tests.support.fleets import add_hosts, cards, host
from tests.support.memory import MemoryLedger


@pytest.fixture
def teams():
    teams = Teams(MemoryLedger())
    add_hosts(teams.admin, 3, host(16, cards=cards(1, "T4")))
    return teams
