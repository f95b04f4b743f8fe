"""Transfers between two Earmarks and from damaged databases. Stock is in suites/openstack/clients."""

import json
import sqlite3
from contextlib import ExitStack, closing
from functools import partial

import pytest

import earmark
from earmark.openstack.transfer import exporting
from earmark.openstack.transfer.stock_database import read_database
from tests.openstack.small_cloud import GPU, HOST, OLD_VM, VM, ZONE, Placement, earmark_command, populate
from tests.support.databases import free_port
from tests.support.fleets import host, vm
from tests.support.servers import Server

# A database from before consumer types, with a stale root, a repeated row, and rows that lead nowhere.
OLD_DATABASE = """
CREATE TABLE resource_providers (id, uuid, name, generation, root_provider_id, parent_provider_id,
    created_at, updated_at);
INSERT INTO resource_providers VALUES (1, 'a', 'host', 7, NULL, NULL, '2019-01-01 00:00:00.000000', NULL),
    (2, 'b', NULL, 0, 2, 1, NULL, NULL);
CREATE TABLE resource_classes (id, name);
INSERT INTO resource_classes VALUES (0, 'VCPU');
CREATE TABLE inventories (resource_provider_id, resource_class_id, total, reserved, allocation_ratio,
    min_unit, max_unit, step_size);
INSERT INTO inventories VALUES (1, 0, 4, 0, 16, 1, 4, 1);
CREATE TABLE allocations (resource_provider_id, consumer_id, resource_class_id, used);
INSERT INTO allocations VALUES (1, 'c', 0, 2), (1, 'c', 0, 2), (9, 'gone', 0, 1);
CREATE TABLE traits (id, name);
INSERT INTO traits VALUES (1, 'HW_FROM_A_NEWER_RELEASE');
CREATE TABLE resource_provider_traits (resource_provider_id, trait_id);
INSERT INTO resource_provider_traits VALUES (1, 1);
CREATE TABLE consumers (id); CREATE TABLE projects (id); CREATE TABLE users (id);
CREATE TABLE placement_aggregates (id); CREATE TABLE resource_provider_aggregates (aggregate_id);
"""


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    for name in ("OS_CLOUD", "OS_AUTH_URL", "OS_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return partial(earmark_command, capfd)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("source") / "db") as server:
        populate(Placement(server.url))
        yield server.url


def old_database(path, more=""):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(OLD_DATABASE + more)
    return str(path)


def test_a_second_import_needs_replace_and_keeps_what_only_earmark_knows(command, source, server):
    db = ("--db", "earmark.db")
    assert command("import-placement", source, *db)[0] == command("import-placement", source, *db)[0] == 0
    copy = Placement(server.url)
    assert copy.everything() == Placement(source).everything()
    with server.client() as client:
        client.put_host("native", host())
        client.claim("mine", vm())
        client.update_host("compute1", labels={"rack": "r1"})
        copy.call("DELETE", f"/allocations/{VM}")
        copy.call("POST", "/resource_providers", {"name": "stray", "parent_provider_uuid": GPU})
        status, output = command("import-placement", source, *db)
        assert (status, "--replace" in output) == (4, True)
        assert command("import-placement", source, *db, "--replace", "--force")[0] == 0
        assert (client.get_host("compute1").labels, client.get_claim("mine").host) == (
            {"rack": "r1"},
            "native",
        )
        assert len(copy.call("GET", f"/resource_providers?in_tree={HOST}")["resource_providers"]) == 2
        assert client.get_claim(VM).host == "compute1"


def resize(copy, consumer):
    body = copy.call("GET", f"/allocations/{consumer}")
    body["allocations"] = {HOST: {"resources": {"VCPU": 2}}}
    copy.call("PUT", f"/allocations/{consumer}", body)


@pytest.mark.parametrize(
    "since",
    [lambda copy: copy.allocate(ZONE, {HOST: {"VCPU": 2}}, "INSTANCE"), lambda copy: resize(copy, VM)],
    ids=["a boot", "a resize"],
)
def test_an_import_after_the_switch_loses_nothing_unless_forced(command, source, server, since):
    assert command("import-placement", source)[0] == 0
    copy = Placement(server.url)
    since(copy)
    live = copy.everything()
    for flags in ([], ["--replace"], ["--replace", "--dry-run"]):
        status, output = command("import-placement", source, *flags)
        assert (status, "--replace --force" in output) == (4, True)
    status, output = command("import-placement", source, "--replace", "--force", "--dry-run", "--json")
    rehearsed = json.loads(output[: output.rindex("}") + 1])
    assert (status, rehearsed["removed"] + rehearsed["changed"] in ([ZONE], [VM])) == (0, True)
    assert copy.everything() == live
    assert command("import-placement", source, "--replace", "--force")[0] == 0
    assert copy.everything() == Placement(source).everything()


@pytest.mark.parametrize("resized", [False, True])
def test_an_import_after_the_switch_brings_no_deleted_server_back(command, source, server, resized):
    assert command("import-placement", source)[0] == 0
    copy = Placement(server.url)
    if resized:
        resize(copy, VM)
    copy.call("DELETE", f"/allocations/{VM}")
    live = copy.everything()
    for flags in (["--replace"], ["--replace", "--dry-run"]):
        status, output = command("import-placement", source, *flags)
        assert (status, f"bring back the allocations of {VM}" in output) == (4, True)
    assert copy.everything() == live


def test_an_import_after_the_switch_removes_no_new_provider(command, source, server):
    assert command("import-placement", source)[0] == 0
    copy = Placement(server.url)
    copy.call("PUT", f"/allocations/{VM}", copy.call("GET", f"/allocations/{VM}"))
    copy.call("POST", "/resource_providers", {"name": "new"})
    live = copy.everything()
    status, output = command("import-placement", source, "--replace")
    assert (status, "undo later changes" in output, copy.everything()) == (4, True, live)


def test_before_the_switch_an_import_follows_the_source(command, tmp_path):
    assert command("import-placement", old_database(tmp_path / "a.db"), "--dry-run")[0] == 0
    assert not (tmp_path / "earmark.db").exists()
    assert command("import-placement", tmp_path / "a.db")[0] == 0
    tables = ("allocations", "inventories", "resource_providers")
    wiped = old_database(tmp_path / "b.db", "".join(f"DELETE FROM {table};" for table in tables))
    status, output = command("import-placement", wiped, "--replace")
    assert (status, "none of Earmark's providers" in output) == (4, True)
    later = old_database(tmp_path / "c.db", "DELETE FROM allocations")
    status, output = command("import-placement", later, "--replace")
    assert (status, "1 removed" in output) == (0, True)
    status, output = command("import-placement", tmp_path / "a.db", "--replace")
    assert (status, "1 added" in output) == (0, True)


def test_a_second_import_drops_the_names_that_the_source_has_not(command, source, server):
    copy = Placement(server.url)
    for path in ("/traits/CUSTOM_GONE", "/resource_classes/CUSTOM_GONE"):
        copy.call("PUT", path)
    with server.client() as client:
        client.put_host("native", host(traits=["CUSTOM_NATIVE"]))
        assert command("import-placement", source, "--replace")[0] == 0
        traits = copy.call("GET", "/traits?name=startswith:CUSTOM_")["traits"]
        assert sorted(traits) == ["CUSTOM_NATIVE", "CUSTOM_T4"]
    assert "CUSTOM_GONE" not in command("compare-placement", source, "--url", server.url)[1]


@pytest.mark.parametrize("tail", ["?timeout=30", "\nconnection_parameters = timeout=30&plugin=dbcounter"])
def test_the_options_of_a_sqlite_url_are_no_part_of_its_path(command, tmp_path, tail):
    conf, database = tmp_path / "placement.conf", old_database(tmp_path / "placement.db")
    conf.write_text(f"[placement_database]\nconnection = sqlite:///{database}{tail}")
    status, output = command("import-placement", "--config-file", str(conf))
    assert (status, "verified 2 providers" in output) == (0, True), output


def test_answers_that_placement_conf_cuts_short_are_no_difference(command, tmp_path):
    (conf := tmp_path / "placement.conf").write_text("[placement]\nmax_allocation_candidates = 1\n")
    with ExitStack() as stack:
        urls = [stack.enter_context(Server(tmp_path / db, "--config-file", conf)).url for db in "ab"]
        # Hosts come in the order of their making, so each service offers another.
        for service, hosts in zip(map(Placement, urls), ([HOST, GPU], [GPU, HOST]), strict=True):
            for uuid in hosts:
                service.call("POST", "/resource_providers", {"name": uuid, "uuid": uuid})
                service.replace(uuid, "inventories", {"VCPU": {"total": 1}})
        status, output = command("compare-placement", urls[0], "--url", urls[1], "--json")
        assert (status, "reached its limit in both" in output) == (0, True), output
        # A refusal is no answer that was cut short.
        service.call("PUT", "/resource_classes/CUSTOM_NEW")
        service.replace(HOST, "inventories", {"CUSTOM_NEW": {"total": 1}})
        query = "resources=CUSTOM_NEW:1&limit=1"
        output = command("compare-placement", urls[0], "--url", urls[1], "--json", "--query", query)[1]
        assert f"{query}: 1 only in" in output


def test_an_import_that_clashes_with_a_native_host_changes_nothing(command, source, embedded):
    embedded.put_host("compute2", host())
    status, output = command("import-placement", source)
    assert (status, "'compute2'" in output, len(list(embedded.hosts()))) == (4, True, 1)


def test_an_export_that_was_cut_short_is_resumed(command, source, server, monkeypatch):
    def fail(*_):
        raise earmark.Unavailable("The network failed.")

    with monkeypatch.context() as patch:
        patch.setattr(exporting._Writer, "restore", fail)
        assert command("export-placement", server.url, "--url", source)[0] == 6
    Placement(server.url).call("DELETE", f"/allocations/{OLD_VM}")
    assert (
        f"Consumer {OLD_VM} is only in stock" in command("compare-placement", source, "--url", server.url)[1]
    )
    assert command("export-placement", server.url, "--url", source)[0] == 4
    assert command("export-placement", server.url, "--url", source, "--resume")[0] == 0
    assert Placement(server.url).everything(generations=False) == Placement(source).everything(
        generations=False
    )
    assert command("compare-placement", source, "--url", server.url, "--query", "resources=VGPU:2")[0] == 0


def test_an_export_takes_native_claims_and_first_refuses_names_that_stock_would(command, server):
    with earmark.connect("native.db") as client:
        client.put_host("h1", host(traits=["FAST"]))
        consumer = client.claim("a", vm(2, 512)).uuid
        status, output = command("export-placement", server.url, "--db", "native.db")
        assert (status, "no trait FAST" in output) == (2, True)
        client.put_host("h1", {"resources": {"VCPU": 1}})
    status, output = command("export-placement", server.url, "--db", "native.db")
    assert (status, "lost its MEMORY_MB" in output) == (0, True)
    (held,) = Placement(server.url).call("GET", f"/allocations/{consumer}")["allocations"].values()
    assert held["resources"] == {"VCPU": 2, "MEMORY_MB": 512}


def test_an_old_and_untidy_database_is_read_and_not_touched(command, tmp_path):
    path = tmp_path / "placement.db"
    snapshot, before = read_database(old_database(path)), path.read_bytes()
    assert (snapshot.providers["b"].root, snapshot.providers["a"].generation) == ("a", 7)
    assert snapshot.consumers["c"].holding.allocations == {"a": {"VCPU": 4}}
    status, output = command("import-placement", path, "--json")
    assert (status, len(json.loads(output)["notes"])) == (0, 2)
    assert "never alters" in command("import-placement", path, "--db", path)[1]
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE resource_providers SET parent_provider_id = 2 WHERE id = 1", "its own ancestor"),
        ("DELETE FROM resource_classes", "does not name it"),
        ("DROP TABLE inventories", "no table inventories"),
    ],
)
def test_a_database_that_makes_no_sense_is_refused(command, tmp_path, damage, words):
    status, output = command("import-placement", old_database(tmp_path / "placement.db", damage))
    assert (status, words in output, (tmp_path / "earmark.db").exists()) == (2, True, False)


def test_a_source_that_is_not_there_is_named_without_its_password(command, source):
    closed = f"127.0.0.1:{free_port()}"
    for given, words in (
        ("absent.db", "no file"),
        (f"http://user:hunter2@{closed}", "Cannot reach"),
        (f"postgresql+psycopg2://user:hunter2@{closed}/placement", "Cannot read"),
        (f"mysql+pymysql://user:hunter2@{closed}/placement?charset=utf8&plugin=dbcounter", "Cannot read"),
        (f"{source}/v1", "Placement"),
    ):
        status, output = command("import-placement", given)
        assert (status > 1, words in output, "hunter2" in output) == (True, True, False), output
    assert command("import-placement")[0] == command("compare-placement", source, "--url", source)[0] == 2
