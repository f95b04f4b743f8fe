"""What plans and capacity make of Nova's hosts from Placement's data alone."""

import pytest

from earmark.core.model import Inventory, Provider
from tests.nova.conftest import uuid_of
from tests.support.fleets import host

DISABLED = "COMPUTE_STATUS_DISABLED"
X86 = "HW_ARCH_X86_64"


@pytest.fixture
def add(nova):
    def add_provider(name, parent=None, traits=(), aggregates=(), **totals):
        held = {resource: Inventory(total) for resource, total in (totals or {"VCPU": 8}).items()}
        place = (uuid_of(parent or name), parent and uuid_of(parent))
        groups = tuple(sorted(map(uuid_of, aggregates)))
        nova.fleet.put(
            Provider(uuid_of(name), name, *place, inventories=held, traits=traits, aggregates=groups)
        )
        nova.fleet.settle()

    return add_provider


def count(fleet, *traits, **resources):
    return fleet.capacity({"shape": {"resources": resources, "traits": traits}}).count


@pytest.mark.parametrize(
    ("source", "other"),
    [
        ({}, {"traits": (DISABLED,)}),
        ({"traits": (X86,)}, {"traits": ("HW_ARCH_AARCH64", "COMPUTE_ARCH_X86_64")}),
        ({"traits": ("CUSTOM_LICENSED",)}, {}),
        ({"aggregates": ("east", "ceph")}, {"aggregates": ("west", "ceph")}),
        ({"aggregates": ("east",)}, {"aggregates": ("east", "reserved")}),
        ({"aggregates": ("east",)}, {}),
        ({}, {"aggregates": ("west",)}),
    ],
)
def test_a_server_moves_only_to_a_host_like_its_own(nova, add, fleet, source, other):
    add("h1", **source)
    add("h2", **other)
    add("h3", **other)
    nova.claim("vm", "h1")
    plan = fleet.plan({"goal": "drain", "hosts": ["h1"]})
    assert (plan.moves, [entry.code for entry in plan.stuck]) == ([], ["no_fit"])
    assert fleet.resilience().survives is False
    nova.claim("peer", "h2")
    assert all(move.uuid != uuid_of("vm") for move in fleet.plan({"goal": "consolidate"}).moves)
    add("like", **source)
    assert [move.to for move in fleet.plan({"goal": "drain", "hosts": ["h1"]}).moves] == ["like"]


def test_a_server_on_shared_disk_moves_within_its_aggregates(nova, add, fleet):
    add("ceph", traits=("MISC_SHARES_VIA_AGGREGATE",), aggregates=("ceph",), DISK_GB=100)
    for name in ("h1", "h2"):
        add(name, aggregates=("east", "ceph"))
    nova.write(vm={uuid_of("h1"): {"VCPU": 1}, uuid_of("ceph"): {"DISK_GB": 10}})
    assert [move.to for move in fleet.plan({"goal": "drain", "hosts": ["h1"]}).moves] == ["h2"]


def test_a_bare_metal_server_is_never_moved(nova, fleet):
    for name in ("n1", "n2"):
        nova.add_node(name)
    nova.write(metal={uuid_of("n1"): {"CUSTOM_METAL": 1}})
    plan = fleet.plan({"goal": "drain", "hosts": ["n1"]})
    assert (plan.moves, "bare-metal" in plan.stuck[0].detail) == ([], True)
    assert count(fleet, CUSTOM_METAL=1) == 1


def test_a_disabled_compute_has_no_room_and_still_takes_novas_own_writes(nova, add, fleet):
    add("h1", traits=(DISABLED,))
    answer = fleet.capacity({"shape": {"resources": {"VCPU": 4}}})
    assert (answer.count, [limit.hosts for limit in answer.limits if limit.cause == "disabled"]) == (
        4,
        [("h1",)],
    )
    plan = fleet.plan({"goal": "make-room", "claim": {"resources": {"VCPU": 8}}, "hosts": ["h1"]})
    assert (plan.room_on, len(plan.stuck)) == ([], 1)
    assert nova.claim("forced", "h1") is None


def test_a_trait_counts_on_the_child_that_gives_a_class(add, fleet):
    add("h1", traits=(X86,))
    add("t4", "h1", ("CUSTOM_T4",), VGPU=3)
    add("a10", "h1", ("CUSTOM_A10",), VGPU=2)
    assert count(fleet, VCPU=1, VGPU=1) == 5
    assert count(fleet, "CUSTOM_T4", VCPU=1, VGPU=1) == 3
    assert count(fleet, "CUSTOM_T4", X86, VGPU=1) == 3
    assert count(fleet, "!CUSTOM_T4", VCPU=1, VGPU=1) == 2
    assert count(fleet, "CUSTOM_T4|CUSTOM_A10", VCPU=1, VGPU=1) == 5
    assert count(fleet, "CUSTOM_T4", "CUSTOM_A10", VCPU=1, VGPU=1) == 0
    assert count(fleet, "CUSTOM_T4", VCPU=1) == 0
    assert count(fleet, "!CUSTOM_T4", VCPU=8) == 3


def test_a_trait_narrows_declared_cards_too(add, fleet):
    names = [f"vf{number}" for number in range(4)]
    for name in names:
        add(name, "h1", ("CUSTOM_FAST",) * (name == "vf0"), VGPU=1)
    providers = [{"name": name, "profile": "A100-20C"} for name in names]
    fleet.put_bound_cards(
        "h1", {"cards": [{"address": "0000:41:00.0", "model": "A100-40GB", "providers": providers}]}
    )
    shape = {"devices": [{"profile": "A100-20C"}]}
    assert [fleet.capacity({"shape": shape | more}).count for more in ({}, {"traits": ["CUSTOM_FAST"]})] == [
        2,
        1,
    ]
    for trait, most in (("CUSTOM_FAST", 1), ("!CUSTOM_FAST", 2)):
        for more in ({}, {"resources": {"VCPU": 1}}):
            claim = shape | more | {"traits": [trait]}
            assert [len(room(fleet, claim, count).room_on) for count in (most, most + 1)] == [most, 0]


def room(fleet, claim, count=1):
    return fleet.plan({"goal": "make-room", "claim": claim, "count": count})


@pytest.mark.parametrize("traits", [["CUSTOM_T4"], ["CUSTOM_T4", X86], ["!CUSTOM_A10", X86]])
def test_room_is_made_on_the_child_that_has_the_trait(nova, add, fleet, traits):
    add("h1", traits=(X86,))
    add("h2", traits=(X86,))
    add("a10", "h1", ("CUSTOM_A10",), VGPU=4)
    for name in ("h1", "h2"):
        add(f"{name}-t4", name, ("CUSTOM_T4",), VGPU=2)
        nova.write(**{f"on-{name}": {uuid_of(name): {"VCPU": 1}, uuid_of(f"{name}-t4"): {"VGPU": 1}}})
    claim = {"resources": {"VCPU": 1, "VGPU": 2}, "traits": traits}
    plan = room(fleet, claim)
    assert (len(plan.moves), [move.source for move in plan.moves]) == (1, plan.room_on)
    assert [entry.code for entry in room(fleet, claim, 2).stuck] == ["no_fit"]


def test_a_host_that_is_supposed_joins_novas(nova, fleet):
    added = {"name": "new", **host(), "resources": {"VCPU": 8}}
    assert fleet.capacity({"shape": {"resources": {"VCPU": 8}}, "add": [added]}).count == 4


def test_a_plan_says_that_it_does_not_know_novas_side(nova, fleet, command):
    nova.claim("vm", "h1")
    for keep in ([], [uuid_of("vm")]):
        (note,) = fleet.plan({"goal": "drain", "hosts": ["h1"], "keep": keep}).notes
        assert "/v1/nova" in note
    assert fleet.resilience().notes == [note]
    assert fleet.plan({"goal": "drain", "hosts": ["h2"]}).notes == []
    assert "--nova" in command("drain h1 --json")["notes"][0]
