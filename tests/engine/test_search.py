"""The cost of searching, counted in steps, and what a refusal says."""

import pytest

from earmark import NoFit, SearchLimit
from earmark.core.actions.claims import requests_of
from earmark.core.fit.budget import Budget
from earmark.core.place import Placer
from earmark.core.place.search import Search
from earmark.core.wire.claims import ClaimSpec
from earmark.core.wire.decoding import convert
from tests.support.fleets import add_hosts, card, cards, host, vm


@pytest.fixture
def steps(monkeypatch):
    """Every step that any search spends, as a list."""
    spent, spend = [], Budget.spend

    def counting(budget, count=1):
        spent.append(count)
        spend(budget, count)

    monkeypatch.setattr(Budget, "spend", counting)
    return spent


def refusal_of(call, *arguments):
    with pytest.raises(NoFit) as refusal:
        call(*arguments)
    return refusal.value


@pytest.mark.parametrize("width", [8, 32])
def test_identical_devices_do_not_explode_the_search_c26(fleet, steps, width):
    children = {f"dev{n}": {"resources": {"CUSTOM_DEVICE": 1}} for n in range(width)}
    fleet.put_host("h1", host(children=children))

    def parts(count):
        return {"parts": {f"p{n}": {"resources": {"CUSTOM_DEVICE": 1}} for n in range(count)}}

    refusal_of(fleet.claim, "too-many", parts(width + 1))
    assert len(fleet.claim("all", parts(width)).allocations) == width
    assert sum(steps) < 10 * width


def test_identical_cards_do_not_explode_the_search_c26(fleet, steps):
    fleet.put_host("h1", host(cards=cards(8, "T4")))
    # Either profile alone has room. Together they need a ninth card.
    devices = [{"profile": "T4-4Q", "count": 17}, {"profile": "T4-8Q", "count": 7}]
    assert refusal_of(fleet.claim, "vm", {"devices": devices}).reasons[0].cause == "layout"
    assert sum(steps) < 5000


def test_running_out_of_steps_is_never_called_no_room_c26(memory, fleet, monkeypatch):
    monkeypatch.setattr("earmark.core.place.placer.STEPS_FOR_A_TRY", 0)
    # Each 7 strands 3 VCPU, which no sum shows.
    for n in range(4):
        fleet.put_host(f"h{n}", host(vcpu=10, memory=1000 + n))
    specs = [(f"vm{n}", convert(vm(size), ClaimSpec)) for n, size in enumerate([7] * 3 + [4] * 3)]

    def place(steps):
        return memory.run(
            lambda turn: Placer(turn.index, turn.new_uuid, steps).place(requests_of(turn, specs))
        )

    with pytest.raises(SearchLimit):
        place(1)
    assert list(fleet.claims()) == []
    assert place(100_000) is None


def test_a_gang_that_cannot_fit_is_refused_whole_c29(fleet, steps):
    add_hosts(fleet, 10, host(vcpu=6))
    refusal = refusal_of(fleet.claim_all, [{"name": f"vm{n}", **vm(4)} for n in range(12)])
    assert refusal.hint.startswith("Ask for only the first 10.")
    assert "fragmentation" in [reason.cause for reason in refusal.reasons]
    assert list(fleet.claims()) == []
    assert sum(steps) < 500


def test_a_batch_is_solved_together_where_one_by_one_would_fail(fleet):
    add_hosts(fleet, 2, host(vcpu=10))
    claims = fleet.claim_all({"name": f"vm{n}", **vm(size)} for n, size in enumerate([5, 4, 3, 3, 3, 2]))
    assert [claim.resources["VCPU"] for claim in claims] == [5, 4, 3, 3, 3, 2]
    assert [each.used["VCPU"] for each in fleet.hosts()] == [10, 10]


def test_the_largest_batch_is_placed(fleet):
    add_hosts(fleet, 250, host(vcpu=4))
    fleet.put_group("g", {"policy": "anti-affinity", "max_per_domain": 4})
    assert len(fleet.claim_all({"name": f"vm{n}", **vm(groups=["g"])} for n in range(1000))) == 1000


def test_a_refusal_gives_each_hosts_cause_and_the_smallest_change_c28(fleet):
    fleet.put_host("h1", host(memory=7168, traits=["CUSTOM_FAST"]))
    fleet.put_host("h2", host())
    fleet.put_host("h3", host(traits=["CUSTOM_FAST"]))
    fleet.put_group("db", {"policy": "anti-affinity"})
    fleet.claim("peer", vm(groups=["db"], host="h3"))
    refusal = refusal_of(fleet.claim, "vm", vm(memory=8192, traits=["CUSTOM_FAST"], groups=["db"]))
    assert {reason.hosts: reason.detail for reason in refusal.reasons} == {
        ("h1",): "h1 has less than 8192 MEMORY_MB of memory free.",
        ("h2",): "h2 lacks the trait CUSTOM_FAST.",
        ("h3",): "h3 already has a member of anti-affinity group 'db'.",
    }
    assert refusal.hint == "Ask for 7168 MEMORY_MB, and it fits on h1."
    assert fleet.claim("vm", vm(memory=7168, traits=["CUSTOM_FAST"], groups=["db"])).host == "h1"


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        (vm(gpu="T4-8Q"), "Ask for T4-4Q in place of T4-8Q, and it fits on h1."),
        (vm(gpu="T4-4Q", count=4), "Ask for 3 T4-4Q, and it fits on h1."),
        (vm(traits=["CUSTOM_X"]), "Drop the trait CUSTOM_X, and it fits on h1."),
        (vm(host="spare"), "Leave out the host, and it fits on another."),
        (
            vm(500, labels={"rack": "r9"}, host="spare"),
            "Bring spare back into service, and it fits on spare.",
        ),
        (vm(gpu="T4-4q"), "Did you mean 'T4-4Q'?"),
        ({"resources": {"VCPUS": 1}}, "Did you mean 'VCPU'?"),
    ],
)
def test_hints(fleet, spec, hint):
    fleet.put_host("h1", host(cards=[card("T4")]))
    fleet.put_host("spare", host(512, state="cordoned", labels={"rack": "r9"}))
    fleet.claim("first", vm(gpu="T4-4Q"))
    assert refusal_of(fleet.claim, "vm", spec).hint.endswith(hint)
    assert fleet.get_host("spare").state == "cordoned"


def test_a_refusal_on_an_empty_fleet_says_so(fleet):
    assert refusal_of(fleet.claim, "vm", vm()).reasons[0].cause == "no_hosts"
    assert refusal_of(fleet.claim_all, [{"name": n, **vm()} for n in "ab"]).reasons[0].cause == "no_hosts"


def test_a_host_that_was_removed_and_one_that_was_added_are_seen(fleet):
    add_hosts(fleet, 40, host(vcpu=1))
    refusal_of(fleet.claim, "vm", vm(2))
    fleet.delete_host("h1")
    for n in range(40):
        fleet.put_host(f"new{n}", host(vcpu=1 + n // 39))
    assert fleet.claim("vm", vm(2)).host == "new39"


def test_a_dry_run_of_a_batch_does_not_try_the_same_misfits_for_every_member(fleet, monkeypatch):
    def with_nodes(*vcpus):
        return {"children": {f"n{at}": {"resources": {"VCPU": n}} for at, n in enumerate(vcpus)}}

    # Each has enough in total, and is the best fit, but no node of it is large enough.
    for n in range(10):
        fleet.put_host(f"split-{n}", with_nodes(3, 3))
    fleet.put_host("roomy", with_nodes(200, 200))
    tries = []
    placements = Search.placements
    monkeypatch.setattr(Search, "placements", lambda *given: tries.append(given[2]) or placements(*given))
    spec = {"parts": {"node": {"resources": {"VCPU": 4}}}, "policy": "best-fit"}
    claims = fleet.claim_all([{"name": f"vm{n}", **spec} for n in range(40)], dry_run=True)
    assert {claim.host for claim in claims} == {"roomy"}
    assert len(tries) <= 40 + 8 * 10
