"""A real process upgrades a fleet of real shape, and is killed twice on the way."""

import random
import shlex
import signal
import subprocess
import sys
from collections import Counter

from tests.maintenance.racks import COMMANDS, logged, states, steps, write_script
from tests.support.fleets import cards, host, vm

AT_ONCE = 25
RUN = f"rollout run r --all --at-once {AT_ONCE} {COMMANDS} --done-if './do has' --retry --db earmark.db"


def described():
    chance = random.Random(1)
    shapes = [host(64, cards=cards(2)), host(48, cards=cards(4, "T4")), host(32), host(96)]
    hosts = [shapes[at % 4] | {"name": f"h{at:03}", "labels": {"rack": f"r{at // 10}"}} for at in range(200)]
    groups = [{"name": f"db{at}", "policy": "anti-affinity"} for at in range(10)]
    groups += [{"name": f"etcd{at}", "policy": "anti-affinity", "scope": "rack"} for at in range(5)]
    groups += [{"name": f"pair{at}", "policy": "affinity"} for at in range(5)]
    memberships = [[group["name"]] for group in groups for _ in range(2 if "pair" in group["name"] else 5)]
    claims = []
    for at, joins in enumerate(memberships + [[]] * 135):
        gpu = None if joins else chance.choice([None, "A100-20C", "T4-4Q"])
        shape = vm(chance.choice([4, 8, 16]), 16384, gpu, groups=joins, policy="spread")
        claims.append(shape | {"name": f"vm{at}"})
    return {"hosts": hosts, "groups": groups, "claims": claims}


def test_every_host_is_done_once_and_no_rule_is_broken(embedded, tmp_path):
    fleet = described()
    assert embedded.apply(fleet).refused == []
    runs_on = {claim.name: embedded.confirm(claim.name).host for claim in embedded.claims()}
    write_script(tmp_path)
    waves = embedded.waves({"selector": "rack", "at_once": AT_ONCE, "max_waves": 3}).waves
    (tmp_path / f"then-move-{waves[2].moves[1].claim}").write_text("kill -KILL $PPID")

    def run():
        # Its output ends only when the commands that it had started have ended too.
        command = [sys.executable, "-m", "earmark", *shlex.split(RUN)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode

    assert run() == -signal.SIGKILL
    assert any(claim.move for claim in embedded.claims())
    waiting = [name for name, step in steps(embedded).items() if step == "waiting"]
    (tmp_path / f"then-update-{waiting[0]}").write_text("kill -KILL $PPID")
    assert run() == -signal.SIGKILL
    assert steps(embedded)[waiting[0]] == "updating"
    assert len(states(embedded)) <= AT_ONCE
    assert run() == 0

    assert sorted(logged("update", tmp_path)) == [each["name"] for each in fleet["hosts"]]
    assert (states(embedded), embedded.violations()) == ({}, [])
    check_each_moment(fleet, runs_on, logged(folder=tmp_path))
    assert runs_on == {claim.name: claim.host for claim in embedded.claims() if not claim.move}


def check_each_moment(fleet, runs_on, log):
    """By what the commands were told, and not by the ledger's own account. It moves the VMs in `runs_on`."""
    racks = {each["name"]: each["labels"]["rack"] for each in fleet["hosts"]}
    room = {each["name"]: each["resources"]["VCPU"] for each in fleet["hosts"]}
    claims = {each["name"]: each for each in fleet["claims"]}
    out = set()
    for action, name, *ends in log:
        if action == "update":
            out.add(name)
        elif action == "check":
            out.discard(name)
        else:
            assert runs_on[name] in ends
            runs_on[name] = to = ends[1]
            assert (
                sum(claims[each]["resources"]["VCPU"] for each in claims if runs_on[each] == to) <= room[to]
            )
            for group in claims[name]["groups"]:
                hosts = [runs_on[each] for each in claims if group in claims[each]["groups"]]
                domains = Counter(map(racks.get, hosts) if "etcd" in group else hosts)
                assert "pair" in group or max(domains.values()) == 1
        assert len(out) <= AT_ONCE
        assert out.isdisjoint(runs_on.values())
