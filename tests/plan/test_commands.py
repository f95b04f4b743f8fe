import json
import shlex
import signal
import subprocess
import sys
import time

import pytest

import earmark
from earmark.cli.app import run
from tests.plan.executing import hosts_of, place
from tests.support.fleets import add_hosts, host, vm
from tests.support.servers import Server

AWKWARD = "a b; $(touch x) {to}"
# It logs its arguments. Files in its folder make it fail for a claim, or wait.
MIGRATE = """#!/bin/sh
cd "$(dirname "$0")"
printf '%s|' "$@" >>log; echo >>log
[ ! -e "wait-$EARMARK_CLAIM" ] || exec sleep 600
[ ! -e "fail-$EARMARK_CLAIM" ]
"""


@pytest.fixture
def folder(embedded, tmp_path):
    add_hosts(embedded, 2, host(16))
    place(embedded, h1={"big": 4, AWKWARD: 2})
    embedded.confirm("big")
    embedded.start(AWKWARD)
    (tmp_path / "migrate").write_text(MIGRATE)
    (tmp_path / "migrate").chmod(0o755)
    return tmp_path


@pytest.fixture
def call(folder, capfd):
    def call(*words):
        with pytest.raises(SystemExit) as exit:
            run([*words, "--db", str(folder / "earmark.db")])
        return exit.value.code, "".join(capfd.readouterr())

    return call


def drain(folder, tail=""):
    return "drain", "h1", "--exec", shlex.quote(str(folder / "migrate")) + tail


def log(folder):
    return (folder / "log").read_text().splitlines() if (folder / "log").exists() else []


def moving(client):
    return [claim.name for claim in client.claims() if claim.move]


def test_a_drain_passes_names_as_arguments_and_confirms_each_move(call, folder, embedded):
    assert call("drain", "h1")[0] == 0
    assert (log(folder), embedded.get_host("h1").state) == ([], "up")
    assert call(*drain(folder, " {claim} ssh://{to}/system"))[0] == 0
    assert log(folder) == ["big|ssh://h2/system|", f"{AWKWARD}|ssh://h2/system|"]
    assert (set(hosts_of(embedded).values()), moving(embedded)) == ({"h2"}, [])
    assert embedded.get_host("h1").state == "cordoned"


def test_a_failed_migration_is_reverted_and_the_rest_carry_on(call, folder, embedded):
    (folder / "fail-big").touch()
    status, output = call(*drain(folder), "--json")
    assert [m["outcome"] for m in json.loads(output)["migrations"]] == ["reverted", "moved"]
    assert (status, hosts_of(embedded), moving(embedded)) == (1, {"big": "h1", AWKWARD: "h2"}, [])


def test_a_group_that_is_half_moved_keeps_both_ends(call, folder, embedded):
    embedded.put_group("pair", {"policy": "affinity"})
    for name in ("big", AWKWARD):
        embedded.join(name, "pair")
    (folder / "fail-big").touch()
    assert call(*drain(folder))[0] == 1
    assert len(log(folder)) == len(moving(embedded)) == 2


def test_an_interrupted_drain_frees_nothing_and_is_resumed(call, folder, embedded):
    (folder / "wait-big").touch()
    command = [sys.executable, "-m", "earmark", *drain(folder), "--db", folder / "earmark.db"]
    with subprocess.Popen(command) as process:
        while not log(folder) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, moving(embedded), len(log(folder))) == (143, ["big"], 1)

    # The VM may have arrived, so a failure now does not show that it is still on h1.
    (folder / "wait-big").rename(folder / "fail-big")
    assert (call(*drain(folder))[0], moving(embedded)) == (1, ["big"])
    (folder / "fail-big").unlink()
    assert call(*drain(folder))[0] == 0
    assert (set(hosts_of(embedded).values()), moving(embedded)) == ({"h2"}, [])


def test_a_name_cannot_become_an_option(call, folder, embedded):
    place(embedded, h1={"--force": 8})
    embedded.confirm("--force")
    status, output = call(*drain(folder))
    assert (status, len(log(folder))) == (1, 2)
    assert "would be read as an option" in output
    assert call(*drain(folder, " -- {claim}"))[0] == 0


@pytest.mark.parametrize("command", ["", "no-such-program", "true {vm}", "true 'open"])
def test_a_bad_command_changes_nothing(call, embedded, command):
    assert call("drain", "h1", "--exec", command)[0] == 2
    assert embedded.get_host("h1").state == "up"


def test_a_mistyped_host_or_kept_claim_changes_nothing(call, folder, embedded):
    for words in (["--keep", "bgi"], ["h9"]):
        assert call("plan", "drain", "h1", *words)[0] == 3
        assert call(*drain(folder), *words)[0] == 3
    assert (log(folder), embedded.get_host("h1").state) == ([], "up")


@pytest.mark.parametrize("kept", ["big", AWKWARD])
def test_an_open_move_is_not_resumed_if_any_of_its_claims_is_kept(call, folder, embedded, kept):
    embedded.put_group("pair", {"policy": "affinity"})
    for name in ("big", AWKWARD):
        embedded.join(name, "pair")
    embedded.move("big", {"host": "h2"})
    assert call(*drain(folder), "--keep", kept)[0] == 1
    assert (log(folder), len(moving(embedded))) == ([], 2)


def test_plans_and_capacity_are_printed(call, embedded):
    assert call("plan", "balance")[1].split()[:5] == ["STEP", "CLAIM", "FROM", "TO", "1"]
    assert call("capacity", "--vcpu", "4", "--add-like", "h1=2")[1].startswith("14 more fit, on 4 hosts.")
    assert call("capacity", "--survive", "host") == (
        0,
        "The fleet survives the loss of any one host, of 2.\n",
    )
    place(embedded, h2={"other": 12})
    status, output = call("capacity", "--survive", "host")
    assert (status, "Losing h2 leaves 1 claim with no host." in output) == (1, True)
    assert "room on h1" in call("plan", "make-room", "--vcpu", "14")[1]


def test_a_reader_may_plan_over_http(tmp_path):
    with Server(tmp_path / "db", auth="token") as server, server.client() as admin:
        add_hosts(admin, 2)
        admin.claim("a", vm(host="h1"))
        with server.http(admin.create_token("viewer", "reader").secret) as http:
            (move,) = http.post("/v1/plans", json={"goal": "drain", "hosts": ["h1"]}).json()["moves"]
        assert (move["claim"], move["from"], move["to"]) == ("a", "h1", "h2")
        assert isinstance(admin.resilience(), earmark.Resilience)
