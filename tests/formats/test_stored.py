"""A database and a backup of each released format. Neither file is ever made again: a new format adds two."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import earmark
from earmark.ledger.store import schema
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
    assert command(capsys, "check", "--db", database)[0] == 0
