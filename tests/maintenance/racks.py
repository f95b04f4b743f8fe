"""Fleets with running VMs, and commands that only write down what they were asked to do."""

from pathlib import Path

from tests.support.fleets import host, vm

# A file such as fail-update-h1 makes that call fail, and one such as then-update-h1 is run after it, once.
SCRIPT = """#!/bin/sh
[ ! -e "fail-$1-$2" ] || exit 3
case $1 in
  has) exec test -e "has-$2" ;;
  update) : >"has-$2" ;;
esac
echo "$*" >>log
[ ! -e "then-$1-$2" ] || { mv "then-$1-$2" "ran-$1-$2"; . "./ran-$1-$2"; }
"""
COMMANDS = "--migrate './do move' --exec './do update' --check './do check'"


def write_script(folder=Path()):
    (folder / "do").write_text(SCRIPT)
    (folder / "do").chmod(0o755)


def logged(action=None, folder=Path()):
    lines = (folder / "log").read_text().splitlines() if (folder / "log").exists() else []
    words = [line.split() for line in lines]
    return words if action is None else [each[1] for each in words if each[0] == action]


def add_racks(fleet, racks=2, hosts=3, vcpu=16):
    """h1 is in r1, h2 in r2, and so on round the racks."""
    for at in range(racks * hosts):
        fleet.put_host(f"h{at + 1}", host(vcpu, labels={"rack": f"r{at % racks + 1}"}))


def run_vm(fleet, name, on, vcpu=4, **fields):
    fleet.claim(name, vm(vcpu, host=on, **fields))
    fleet.confirm(name)


def states(fleet):
    return {each.name: each.state for each in fleet.hosts() if each.state != "up"}


def steps(fleet, rollout="r"):
    return {each.name: each.rollouts[rollout].step for each in fleet.hosts(rollout=rollout)}
