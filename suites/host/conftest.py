import os

import pytest

from suites.host.guest import Guest
from suites.host.machine import Machine


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with FULL=1")


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("FULL"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("guest"))
    try:
        machine = Machine(guest)
        machine.start()
        yield machine
    finally:
        guest.close()
