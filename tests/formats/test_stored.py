"""A database and a backup of each released format. Neither file is ever made again: a new format adds two."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import Engine, event

import earmark
from earmark.ledger.store import Store, schema
from earmark.ledger.store.backup import opening_of
from tests.store.helpers import command
from tests.support.fleets import vm

HERE = Path(__file__).parent


@pytest.mark.parametrize("format_", range(1, schema.FORMAT + 1))
@pytest.mark.parametrize("kind", ["sql", "backup"])
def test_it_opens_and_is_still_in_use(tmp_path, capsys, format_, kind):
    stored, database = HERE / f"{format_}.{kind}", tmp_path / "earmark.db"
    if kind == "sql":
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(stored.read_text())
    else:
        assert command(capsys, "restore", stored, "--db", database)[0] == 0
    with earmark.connect(database) as client:
        claim = client.get_claim("db-1")
        assert (claim.state, claim.host, claim.move.host, claim.groups) == ("active", "h1", "h2", ["db"])
        assert [(device.profile, device.address) for device in claim.devices] == [
            ("A100-20C", "0000:41:00.4")
        ]
        assert [event.action for event in client.history("db-1")] == ["claimed", "confirmed", "moving"]
        assert client.get_host("h1").available["A100-20C"] == 1
        with pytest.raises(earmark.NoFit):
            client.claim("db-2", vm(groups=["db"]))
        client.confirm_move("db-1")
        assert client.usage("claim").usage[0].name == "db-1"
    assert command(capsys, "check", "--db", database)[0] == 0


def test_a_database_of_the_first_format_is_backed_up_as_it_is_and_then_closed_to_its_release(
    tmp_path, capsys
):
    database, backup = tmp_path / "earmark.db", tmp_path / "backup"
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript((HERE / "1.sql").read_text())
        assert command(capsys, "backup", backup, "--db", database)[0] == 0
        lines = gzip.decompress(backup.read_bytes()).splitlines()
        assert lines[1:-1] == (HERE / "1.backup").read_bytes().splitlines()[1:-1]
        assert opening_of(backup).earmark_backup == 1
        earmark.connect(database).close()
        assert connection.execute("SELECT format FROM earmark_head").fetchall() == [(schema.FORMAT,)]


def first_format(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((HERE / "1.sql").read_text())
    return path


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def test_one_that_cannot_be_migrated_is_read_as_it_is(tmp_path):
    database = first_format(tmp_path / "earmark.db")
    # SQLite takes a file with a later write version for read-only, and permissions do not bind root.
    with database.open("r+b") as file:
        file.seek(18)
        file.write(b"\x03")
    before = database.read_bytes()
    with earmark.connect(database) as client:
        assert [event.action for event in client.history("db-1")] == ["claimed", "confirmed", "moving"]
        assert client.usage("claim").usage[0].name == "db-1"
        assert client.claim("new", vm(), dry_run=True).host
        with pytest.raises(earmark.Unavailable, match=r"could not be migrated: .* readonly"):
            client.put_project("p")
        assert list(client.projects()) == []
    assert database.read_bytes() == before


@pytest.mark.parametrize("statement", ["ALTER TABLE", "CREATE TABLE earmark_days", "version_num='0003'"])
def test_a_migration_that_is_interrupted_changes_nothing(tmp_path, statement):
    database = first_format(tmp_path / "earmark.db")
    before = dump(database)

    def interrupt(connection, cursor, text, *_):
        if statement in text:
            raise KeyboardInterrupt

    event.listen(Engine, "after_cursor_execute", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            Store.open(str(database))
    finally:
        event.remove(Engine, "after_cursor_execute", interrupt)
    assert dump(database) == before
    with earmark.connect(database) as client:
        assert client.confirm_move("db-1").host == "h2"
