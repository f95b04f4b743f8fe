import json
import shlex
from functools import cache
from typing import NamedTuple

import pytest
import typer.main

from earmark.cli import common
from earmark.cli.app import run

# Building the commands costs far more than running one.
_get_command = cache(typer.main.get_command)


class Ended(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()]


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty directory, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(typer.main, "get_command", _get_command)
    for name in ("DB", "URL", "TOKEN", "TOKEN_FILE", "CA_FILE"):
        monkeypatch.delenv(f"EARMARK_{name}", raising=False)

    def command(line, code=0):
        with pytest.raises(SystemExit) as end:
            run(shlex.split(line))
        ended = Ended(end.value.code, *capsys.readouterr())
        assert ended.code == code, ended
        return ended

    return command


@pytest.fixture
def earmark(shell, fleet, monkeypatch):
    """The same, on `fleet`, which has two GPU hosts and the anti-affinity group db."""
    monkeypatch.setattr(common.Where, "open", lambda *_, **__: fleet)
    cards = [{"address": "0000:41:00.0", "model": "A100-40GB"}]
    for name, rack in (("h1", "r1"), ("h2", "r2")):
        resources = {"VCPU": 64, "MEMORY_MB": 262144, "DISK_GB": 4096}
        fleet.put_host(name, {"resources": resources, "labels": {"rack": rack}, "cards": cards})
    fleet.put_group("db", {"policy": "anti-affinity"})
    return shell
