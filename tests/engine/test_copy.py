"""A copy of the fleet, as plans use."""

from earmark.core.model.line import Line
from earmark.core.model.names import Names
from tests.support.fleets import add_hosts, card, host, vm

NOTES_OF_THE_QUEUE = (
    "stirred",
    "watched",
    "held_quota",
    "hosts_version",
    "rules_version",
    "arrived",
    "changed",
    "emptied",
    "timelines",
)


def contents(fleet):
    public = {name: value for name, value in vars(fleet).items() if name[0] != "_" and name != "touched"}
    return {name: plain(value) for name, value in public.items() if name not in NOTES_OF_THE_QUEUE}


def plain(value):
    if isinstance(value, Line):
        return contents(value)
    return value.uuids if isinstance(value, Names) else value


def test_a_copy_has_every_index_and_shares_none(memory, fleet):
    add_hosts(fleet, 2, host(cards=[card()]))
    fleet.put_host("pool", {"resources": {"DISK_GB": 1}, "traits": ["MISC_SHARES_VIA_AGGREGATE"]})
    fleet.put_group("g", {"policy": "anti-affinity"})
    fleet.claim("a", vm(gpu="A100-20C", groups=["g"], project="p", ttl=60))
    fleet.move("a")
    memory.fleet.enrolled["g"] = {"an instance": None}

    copy = memory.fleet.copy()
    assert contents(copy) == contents(memory.fleet)
    before = repr(contents(memory.fleet))
    for record in reversed(copy.records()):
        copy.remove(record)
    assert repr(contents(memory.fleet)) == before
