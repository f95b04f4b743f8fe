import subprocess
from pathlib import Path

import pytest

from suites.openstack.placement.service import Service
from tests.support.servers import Server

HERE = Path(__file__).parent


@pytest.fixture(scope="package")
def openstack_python():
    return HERE.parents[2] / ".cache/openstack/bin/python"


@pytest.fixture(scope="package")
def running(openstack_python, tmp_path_factory):
    # Which candidates stock loses depends on the order of its sets.
    command = ["env", "PYTHONHASHSEED=0", openstack_python, HERE / "stock.py"]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as stock,
        Server(tmp_path_factory.mktemp("earmark") / "earmark.db") as earmark,
    ):
        url = stock.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), "Stock Placement did not start"
        yield Service(url), Service(earmark.url)


@pytest.fixture
def both(running):
    """Stock Placement and Earmark, both empty."""
    for service in running:
        service.empty()
    return running
