import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import pytest
import typer

from earmark.cli.app import app
from tests.support.fleets import host, vm
from tests.support.servers import Server


def test_a_mistyped_database_is_an_error_and_not_an_empty_fleet(shell):
    assert "There is no database at erth.db" in shell("claims --db erth.db", code=2).err
    assert "not both" in shell("claims --db a.db --url http://127.0.0.1:1", code=2).err
    assert "starts with http://" in shell("claims --url a.db", code=2).err
    assert list(Path().iterdir()) == []


def test_a_database_is_missing_or_there_however_its_path_is_spelt(shell, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for db in ("~/a.db", "sqlite:///a.db", "~no-such-user/a.db"):
        assert "There is no database" in shell(f"claims --db {db}", code=2).err
    for command in ("claims", "host add h --vcpu 4"):
        assert "Cannot open the database" in shell(f"{command} --db {'a' * 300}", code=2).err
    monkeypatch.setenv("EARMARK_DB", "~/a.db")
    assert "There is no database" in shell("audit", code=127).err
    assert list(Path().iterdir()) == []
    shell("host add h --vcpu 4")
    assert shell("host list").rows[1][0] == "h"


def test_a_dry_run_makes_no_database(shell):
    Path("hosts.csv").write_text("name,vcpu\nh,4\n")
    for command in ("apply hosts.csv", "host add h --vcpu 4", "group add db affinity"):
        assert "dry run" in shell(f"{command} --dry-run").err
    shell("apply hosts.csv --dry-run --db nowhere/a.db", code=2)
    assert list(Path().iterdir()) == [Path("hosts.csv")]


def test_history_and_watch_on_the_default_database(shell):
    shell("host add h --vcpu 4")
    cursor = shell("watch --once").err.split()[-1]
    shell("claim a --vcpu 1")
    shell("release a")
    assert [event["action"] for event in shell("history a --json").json["events"]] == ["claimed", "released"]
    watched = shell(f"watch --once --after {cursor}")
    assert "claim a released by local" in watched.out
    commits = [json.loads(line) for line in shell(f"watch --once --after {cursor} --json").out.splitlines()]
    assert watched.err.split()[-1] == commits[-1]["cursor"]


def test_some_other_web_server_is_an_error_and_not_a_traceback(shell):
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html>Please sign in</html>")

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            for command in ("claims", "verify --clean"):
                ended = shell(f"{command} --url http://127.0.0.1:{server.server_port}", code=6)
                assert "Is the URL right?" in ended.err
        finally:
            server.shutdown()


def test_a_server_with_tokens(shell, monkeypatch, tmp_path):
    with Server(tmp_path / "s.db", auth="token") as server:
        monkeypatch.setenv("EARMARK_URL", server.url)
        shell("claims", code=5)
        monkeypatch.setenv("EARMARK_TOKEN", server.token)
        shell("host add h --vcpu 4")
        Path("eye.token").write_text(shell("token create eye").out)
        assert shell("token list").rows[-1][:2] == ["eye", "reader"]
        assert shell("host list --token-file eye.token").rows[1][0] == "h"
        shell("claim a --vcpu 1 --token-file eye.token", code=5)
        shell("token revoke eye")
        shell("host list --token-file eye.token", code=5)


@pytest.fixture
def complete(shell, monkeypatch):
    def offered(line):
        monkeypatch.setenv("_EARMARK_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", f"earmark {line}")
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ") + 1))
        return shell("").out.split()

    return offered


def test_the_shell_completes_commands_and_names(earmark, complete, fleet):
    for name in ("da", "db", "db-1", "dc"):
        fleet.claim(name, vm())
    assert complete("vio") == ["violations"]
    assert complete("move db") == ["db", "db-1"]
    assert complete("move db --to ") == ["h1", "h2"]
    assert complete("claim x --group d") == ["db"]
    assert complete("claim x --gpu A100-2") == ["A100-20C"]


def test_completion_uses_the_database_on_the_line_and_never_makes_one(complete, embedded):
    embedded.put_host("far", host())
    assert complete("host show --db earmark.db f") == ["far"]
    assert complete("host show --db other.db f") == []
    assert not Path("other.db").exists()


def test_the_version_and_the_help(shell):
    assert shell("--version").out == f"earmark {version('earmark')}\n"
    assert "Running Earmark" in shell("--help").out
    assert "--token-file" in shell("claim -h").out
    assert all(command.help for command in typer.main.get_command(app).commands.values())


def test_starting_up_loads_neither_the_engine_nor_a_web_stack():
    code = "import sys, earmark.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "sqlalchemy", "uvicorn", "httpx", "yaml", "openstack"} & set(loaded.split())


@pytest.mark.parametrize("command", ["check", "backup other.backup", "restore own.backup --replace"])
def test_a_database_that_lies_here_is_not_taken_for_the_servers(shell, monkeypatch, command):
    shell("host add h --vcpu 4")
    shell("backup own.backup")
    monkeypatch.setenv("EARMARK_URL", "http://127.0.0.1:9")
    assert "Name it with --db" in shell(command, code=2).err
    shell(f"{command} --db earmark.db")
