"""Gangs in the tightest domain."""

from collections import Counter

import pytest

from earmark import ClaimSpec, InvalidInput, NoFit
from earmark.core.actions.claims import requests_of
from earmark.core.index import Deadline, OutOfTime
from earmark.core.place import Placer, Progress
from tests.support.fleets import host, vm

# For each row and rack, the VMs that each of its hosts has room for.
ROWS = {"east": {"e1": (3, 2), "e2": (2, 2, 2), "e3": (1, 1)}, "west": {"w1": (4, 4), "w2": (2, 1)}}
TIGHTEST = {"policy": "affinity", "scope": "row", "tightest": ["host", "rack"]}


def build(client, rows):
    for row, racks in rows.items():
        for rack, rooms in racks.items():
            for n, room in enumerate(rooms):
                client.put_host(f"{rack}-{n}", host(8 * room, labels={"row": row, "rack": rack}))


def gang(client, size):
    return client.claim_all([{"name": f"vm{n}", **vm(8, groups=["g"])} for n in range(size)])


def racks_of(claims):
    return Counter(claim.host.partition("-")[0] for claim in claims)


@pytest.mark.parametrize("group", [{"policy": "affinity", "scope": "rack"}, TIGHTEST])
def test_four_go_to_the_rack_with_room_for_four(fleet, group):
    build(fleet, {"row": {"six": (1,) * 6, "three": (1, 2), "four": (2, 2)}})
    fleet.put_group("g", group)
    assert racks_of(gang(fleet, 4)) == {"four": 4}


@pytest.mark.parametrize(
    ("size", "racks", "hosts"),
    [(3, {"e1": 3}, 1), (4, {"w1": 4}, 1), (5, {"e1": 5}, 2), (7, {"w1": 7}, 2), (9, {"w1": 8, "w2": 1}, 3)],
)
def test_one_host_else_one_rack_else_one_row(fleet, size, racks, hosts):
    build(fleet, ROWS)
    fleet.put_group("g", TIGHTEST)
    claims = gang(fleet, size)
    assert (racks_of(claims), len({claim.host for claim in claims})) == (racks, hosts)


def test_only_a_soft_group_leaves_the_widest_scope(fleet):
    build(fleet, ROWS)
    fleet.put_group("g", TIGHTEST)
    with pytest.raises(NoFit):
        gang(fleet, 14)
    fleet.put_group("g", TIGHTEST | {"hard": False})
    assert len(gang(fleet, 14)) == 14


def test_members_that_come_one_by_one_stay_near(fleet):
    build(fleet, ROWS)
    fleet.put_group("g", TIGHTEST | {"expect": {"members": 4}})
    claims = [fleet.claim(f"vm{n}", vm(8, groups=["g"], policy="spread")) for n in range(6)]
    assert len({claim.host for claim in claims[:4]}) == 1
    assert racks_of(claims) == {"w1": 6}


def test_sizes_that_only_just_fit_one_rack_go_there(fleet):
    build(fleet, {"row": {"tight": (6, 6), "other": (5,), "more": (5, 5)}})
    fleet.put_group("g", TIGHTEST)
    sizes = (3, 3, 2, 2, 2)
    claims = fleet.claim_all(
        [{"name": f"vm{n}", **vm(8 * size, groups=["g"])} for n, size in enumerate(sizes)]
    )
    assert racks_of(claims) == {"tight": 5}


@pytest.mark.parametrize(
    "fields",
    [{"scope": "host"}, {"tightest": ["rack", "host"]}, {"tightest": ["row"]}, {"policy": "anti-affinity"}],
)
def test_scopes_that_make_no_sense_are_refused(fleet, fields):
    with pytest.raises(InvalidInput, match="tightest"):
        fleet.put_group("g", TIGHTEST | fields)


@pytest.mark.parametrize("group", [{"policy": "affinity", "scope": "rack"}, TIGHTEST])
@pytest.mark.parametrize("placed", [1, 2, 3])
def test_a_search_that_runs_out_of_time_goes_on_in_the_tightest_domain(memory, fleet, group, placed):
    build(fleet, {"row": {"six": (1,) * 6, "four": (2, 2)}})
    fleet.put_group("g", group)
    specs = [(f"vm{n}", ClaimSpec(resources={"VCPU": 8}, groups=["g"])) for n in range(4)]

    def in_two_turns(turn):
        requests = requests_of(turn, specs)
        placer = Placer(turn.index, turn.new_uuid, progress=Progress())
        with turn.index.until(Deadline(lambda: placed - len(turn.fleet.claims))), pytest.raises(OutOfTime):
            placer.place(requests)
        return [turn.fleet.host(claim.holding.host).name for claim in placer.place(requests)]

    assert sorted(memory.run(in_two_turns)) == ["four-0", "four-0", "four-1", "four-1"]
