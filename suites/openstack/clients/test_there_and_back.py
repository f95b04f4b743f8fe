"""Import from stock Placement on each database, compare, and export to an empty one."""

import json
import os
from contextlib import ExitStack, nullcontext

import pytest

from suites.openstack.clients.services import stock_placement
from tests.openstack.small_cloud import HOST, Placement, earmark_command, populate
from tests.support.databases import MariaDB, Postgres
from tests.support.servers import Server

SERVERS = {"sqlite": nullcontext, "postgresql": Postgres, "mysql": MariaDB}


@pytest.fixture(scope="module", params=SERVERS)
def stock(request, tmp_path_factory):
    """Stock Placement with a small cloud, the folder of its placement.conf, and its database."""
    folder = tmp_path_factory.mktemp("stock")
    with ExitStack() as stack:
        server = stack.enter_context(SERVERS[request.param]())
        database = server.new_database() if server else f"sqlite:///{folder}/placement.db"
        url = stack.enter_context(stock_placement(folder, database))
        populate(Placement(url))
        yield url, folder, database


def test_an_import_answers_every_read_as_stock_does(stock, tmp_path, capfd):
    url, folder, _ = stock
    conf, db = folder / "placement.conf", tmp_path / "earmark.db"
    status, output = earmark_command(capfd, "import-placement", "--config-file", conf, "--db", db, "--json")
    assert status == 0, output
    assert json.loads(output) == {
        "providers": 4, "consumers": 3, "over_capacity": ["compute2"], "notes": [], "differences": [],
    }  # fmt: skip
    # From the API it is the same, or this would be refused.
    assert earmark_command(capfd, "import-placement", url, "--db", db)[0] == 0
    with Server(db) as earmark:
        assert Placement(earmark.url).everything() == Placement(url).everything()
        assert earmark_command(capfd, "compare-placement", url, "--url", earmark.url)[0] == 0
        Placement(earmark.url).replace(HOST, "inventories", {"VCPU": {"total": 8}, "MEMORY_MB": {"total": 8}})
        status, output = earmark_command(capfd, "compare-placement", url, "--url", earmark.url)
    assert status == 1
    assert "the inventory of VCPU" in output
    assert "/allocation_candidates?resources=MEMORY_MB:1" in output


def test_placements_database_is_never_taken_for_earmarks(stock, capfd):
    url, folder, database = stock
    file = folder / "placement.db"
    before = Placement(url).everything(), file.exists() and file.read_bytes()
    for command in (["serve", "--listen", "127.0.0.1:0"], ["import-placement", url]):
        status, output = earmark_command(capfd, *command, "--db", database)
        assert (status, "never alters" in output) == (2, True)
    assert (Placement(url).everything(), file.exists() and file.read_bytes()) == before


def test_an_export_gives_an_empty_stock_service_the_same_cloud(stock, tmp_path, capfd):
    url, _, database = stock
    db = tmp_path / "earmark.db"
    assert earmark_command(capfd, "import-placement", database, "--db", db)[0] == 0
    status, output = earmark_command(capfd, "export-placement", url, "--db", db)
    assert (status, "providers already" in output) == (4, True)
    if database.startswith("sqlite") or os.environ.get("FULL"):
        with stock_placement(tmp_path, f"sqlite:///{tmp_path}/placement.db") as fresh:
            assert earmark_command(capfd, "export-placement", fresh, "--db", db)[0] == 0
            assert Placement(fresh).everything(generations=False) == Placement(url).everything(
                generations=False
            )
