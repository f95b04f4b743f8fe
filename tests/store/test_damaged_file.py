"""`restore --replace` on a SQLite file that cannot be opened or written."""

import subprocess
import sys

import pytest

import earmark
from tests.store.helpers import command
from tests.support.fleets import add_hosts

PAGE = 4096
DAMAGE = {
    "cut short": lambda data: data[: len(data) // 2],
    "no header": lambda data: b"\xff" * 100 + data[100:],
    "a lost page": lambda data: data[:-PAGE] + b"\xff" * PAGE,
}
HOLD_OPEN = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('SELECT * FROM earmark_head')"


@pytest.fixture
def saved(tmp_path, capsys):
    with earmark.connect(tmp_path / "earmark.db") as client:
        add_hosts(client, 3)
    assert command(capsys, "backup", tmp_path / "backup", "--db", tmp_path / "earmark.db")[0] == 0
    return tmp_path / "earmark.db", tmp_path / "backup"


@pytest.mark.parametrize("way", DAMAGE)
def test_the_advice_of_check_works_and_the_damaged_file_is_kept(saved, capsys, way):
    database, backup = saved
    database.chmod(0o640)
    for number in (1, 2):
        damaged = DAMAGE[way](database.read_bytes())
        database.write_bytes(damaged)
        code, problem = command(capsys, "check", "--db", database)
        assert (code, "restore FILE --replace" in problem["detail"]) == (6, True)
        assert "--replace" in command(capsys, "restore", backup, "--db", database)[1]["detail"]
        assert command(capsys, "restore", backup, "--db", database, "--replace")[0] == 0
        assert database.with_name(f"earmark.db.damaged-{number}").read_bytes() == damaged
        assert command(capsys, "check", "--db", database)[1]["records"]["host"] == 3
    assert database.stat().st_mode & 0o777 == 0o640


def test_a_damaged_backup_or_a_slip_of_the_arguments_changes_nothing(saved, capsys):
    database, backup = saved
    database.write_bytes(DAMAGE["cut short"](database.read_bytes()))
    assert command(capsys, "restore", backup, "--db", backup, "--replace")[0] == 2
    backup.write_bytes(backup.read_bytes()[:-20])
    assert command(capsys, "restore", backup, "--db", database, "--replace")[0] == 2
    assert not list(database.parent.glob("*damaged*"))


def test_a_file_that_a_server_has_open_is_not_swapped_under_it(saved, capsys):
    database, backup = saved
    database.write_bytes(DAMAGE["a lost page"](database.read_bytes()))
    holding = [sys.executable, "-u", "-c", f"{HOLD_OPEN}; print(); sys.stdin.read()", database]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        code, problem = command(capsys, "restore", backup, "--db", database, "--replace")
    assert (code, "Stop its servers" in problem["detail"]) == (4, True)
