import pytest

from suites.ansible.playing import Ansible
from tests.support.servers import Server


@pytest.fixture(scope="session")
def ansible(tmp_path_factory):
    return Ansible(tmp_path_factory.mktemp("ansible"))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server") / "earmark.db", auth="token") as running:
        yield running
