"""A database and a backup of each released format. Neither file is ever made again: a new format adds two."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import earmark
from earmark.ledger.store import schema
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
