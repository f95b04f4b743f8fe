"""`earmark backup`, `restore` and `check`."""

import gzip
import threading
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace
from sqlalchemy import delete, insert, inspect, text, update

import earmark
from earmark.core.model import Agent, Claim
from earmark.core.wire.claims import RELEASE_CLAIM
from earmark.core.wire.route import Request
from earmark.ledger.store import Store, schema
from earmark.ledger.store.backends import backend_for
from earmark.ledger.store.schema import records
from tests.store.helpers import command, execute, opened
from tests.support.fleets import add_hosts, cards, host, vm

RELEASE = Request(RELEASE_CLAIM, {"name": "old"}, {}, key="a key")


@pytest.fixture
def client(database):
    with earmark.connect(database) as client:
        add_hosts(client, 2, host(8, cards=cards(1)))
        client.put_group("db", {"policy": "anti-affinity"})
        for name in ("a", "b \N{ROCKET}"):
            client.claim(name, vm(2, gpu="A100-20C", groups=["db"]))
        client.claim("old", vm())
        client._transport.send(RELEASE)
        yield client


@pytest.fixture
def file(client, database, tmp_path, capsys):
    assert command(capsys, "backup", tmp_path / "backup", "--db", database)[0] == 0
    return tmp_path / "backup"


def everything(client):
    return list(client.hosts()), list(client.claims()), list(client.groups()), client.history("old")


def stored(database, kind):
    with opened(database) as store:
        return [record for record in store.load()[1] if isinstance(record, kind)]


def test_a_backup_goes_to_sqlite_and_back_unchanged(client, database, file, tmp_path, capsys):
    before, copy = everything(client), tmp_path / "copy.db"
    assert file.stat().st_mode & 0o777 == 0o600
    assert command(capsys, "restore", file, "--db", copy)[1]["records"]["claim"] == 2
    assert command(capsys, "backup", file, "--db", copy)[0] == 0
    client.release("a")
    client.claim("later", vm())
    assert command(capsys, "restore", file, "--db", database, "--replace")[0] == 0
    # The client was open all along, and its memory is of the later state.
    assert everything(client) == before
    assert client._transport.send(RELEASE).status == 204
    client.claim("after", vm())
    assert command(capsys, "check", "--db", database)[0] == 0


def test_a_backup_under_load_is_of_one_moment(client, database, tmp_path, capsys):
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            client.claim("c", vm())
            client.release("c")

    writer = threading.Thread(target=churn)
    writer.start()
    try:
        for n in range(5):
            assert command(capsys, "backup", tmp_path / f"{n}", "--db", database)[0] == 0
            assert command(capsys, "check", "--db", database)[1]["damage"] == []
    finally:
        stop.set()
        writer.join()
    for n in range(5):
        command(capsys, "restore", tmp_path / f"{n}", "--db", tmp_path / f"{n}.db")
        with opened(str(tmp_path / f"{n}.db")) as store:
            claimed = [event.action for event in store.archive.history("c")][-1:] == ["claimed"]
        assert claimed == any(claim.name == "c" for claim in stored(str(tmp_path / f"{n}.db"), Claim))


def test_after_a_restore_a_host_waits_for_its_agent(client, database, tmp_path, capsys):
    uuid = client.get_host("h1").uuid
    execute(database, insert(records).values(kind="agent", key=uuid, body=msgspec.json.encode(Agent(uuid))))
    command(capsys, "backup", tmp_path / "backup", "--db", database)
    command(capsys, "restore", tmp_path / "backup", "--db", database, "--replace")
    with pytest.raises(earmark.NoFit, match="agent to reconcile"):
        client.claim("new", vm(host="h1"))


def test_a_database_in_use_is_not_replaced_unasked(client, database, file, capsys):
    client.claim("later", vm())
    code, problem = command(capsys, "restore", file, "--db", database)
    assert (code, problem["code"], client.get_claim("later").name) == (4, "not_empty", "later")


def test_a_damaged_backup_changes_nothing(client, database, file, capsys):
    client.claim("later", vm())
    before, whole = everything(client), file.read_bytes()
    lines = gzip.decompress(whole)
    for content, cause in [
        (whole[:-20], "cut short"),
        (lines[: lines.rindex(b'{"table":"end"')], "cut short"),
        (lines.replace(b'"VCPU":2', b'"VCPU":3'), "checksum"),
        (lines.replace(b'"kind":"claim"', b'"kind":"clam"'), "cannot be read"),
        (lines.replace(b'"earmark_backup":2', b'"earmark_backup":9'), "format 9, from a newer"),
        (whole[:200] + bytes(50) + whole[250:], "damaged"),
        (b"", "not a file that"),
        (b"hosts: []\n", "not a file that"),
    ]:
        file.write_bytes(content)
        code, problem = command(capsys, "restore", file, "--db", database, "--replace")
        assert (code, cause in problem["detail"]) == (2, True), problem
    assert everything(client) == before
    file.write_bytes(lines)
    assert command(capsys, "restore", file, "--db", database, "--replace")[0] == 0


def test_a_backup_never_replaces_another_kind_of_file(client, database, tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert command(capsys, "backup", tmp_path / "notes", "--db", database)[0] == 2
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_mistyped_database_is_not_backed_up_as_an_empty_one(database, tmp_path, capsys):
    assert command(capsys, "backup", tmp_path / "backup", "--db", database)[0] == 3
    assert command(capsys, "check", "--db", database)[0] == 3
    assert list(tmp_path.iterdir()) == []


def test_commands_that_only_read_leave_an_empty_database_empty(database, tmp_path, capsys):
    if "://" not in database:
        Path(database).touch()
    for line, exit_code in (
        (["backup", tmp_path / "backup"], 3),
        (["check"], 3),
        (["claims"], 2),
        (["host", "list"], 2),
    ):
        code, problem = command(capsys, *line, "--db", database)
        assert (code, "There is no Earmark database" in problem["detail"]) == (exit_code, True), problem
    (tmp_path / "fleet.yaml").write_text("hosts: [{name: h1, resources: {VCPU: 1}}]")
    assert command(capsys, "apply", tmp_path / "fleet.yaml", "--dry-run", "--db", database)[0] == 0
    with backend_for(database).transaction(writing=False, lengthy=True) as connection:
        assert inspect(connection).get_table_names() == []
    assert "://" in database or Path(database).read_bytes() == b""


def test_a_database_that_awaits_its_migration_is_not_called_missing(client, database, capsys):
    execute(database, text(f"DELETE FROM {schema.VERSION_TABLE}"))
    with pytest.raises(earmark.Conflict, match="has not been migrated"):
        Store.open(database, create=False)
    assert command(capsys, "check", "--db", database)[1]["damage"] == []
    assert command(capsys, "claims", "--db", database)[0] == 0


def rewrite(claim, **fields):
    body = msgspec.json.encode(replace(claim, **fields))
    return update(records).where(records.c.key == claim.uuid).values(body=body)


DAMAGE = {
    "cannot be read": lambda a, b: update(records).where(records.c.key == a.uuid).values(body=b"{"),
    "holds something else": lambda a, b: rewrite(a, uuid="other"),
    "not as the log last left it": lambda a, b: delete(records).where(records.c.key == a.uuid),
    "does not follow": lambda a, b: delete(schema.log).where(schema.log.c.revision == 2),
    "not the last entry": lambda a, b: update(schema.head).values(revision=99),
    "2 claims hold the device": lambda a, b: rewrite(a, holding=b.holding),
    "2 claims have the name": lambda a, b: rewrite(a, name=b.name),
    "group 'db', which does not exist": lambda a, b: delete(records).where(records.c.kind == "group"),
    "has no provider": lambda a, b: delete(records).where(records.c.kind == "provider"),
    "has a time to expire": lambda a, b: rewrite(a, state="active", expires_at=1.0),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_check_names_damage(client, database, capsys, said):
    execute(database, DAMAGE[said](*stored(database, Claim)))
    code, found = command(capsys, "check", "--db", database)
    assert (code, said in " ".join(found["damage"])) == (6, True), found


def test_check_tells_broken_rules_from_damage(client, database, capsys):
    client.put_host("h1", host(1))
    code, found = command(capsys, "check", "--db", database)
    assert (code, found["damage"], {v["kind"] for v in found["violations"]}) == (1, [], {"capacity", "card"})
