"""A claim's life: asking twice, expiry, previews and ranking."""

import pytest

from earmark import Conflict, InvalidInput, NoFit, NotFound
from tests.support.fleets import add_hosts, card, host, vm

ONE_GPU = host(cards=[card("T4", mode="passthrough")])
POOL = "00000000-0000-4000-8000-00000000aaaa"


def test_the_same_request_gets_the_same_claim_and_another_is_refused(fleet):
    add_hosts(fleet, 1)
    first = fleet.claim("vm", {"resources": {"VCPU": 2, "MEMORY_MB": 512}})
    assert fleet.claim("vm", {"resources": {"MEMORY_MB": 512, "VCPU": 2}, "groups": [], "ttl": None}) == first
    with pytest.raises(Conflict) as refusal:
        fleet.claim("vm", vm(4))
    assert refusal.value.code == "claim_exists"


def test_a_name_is_reused_and_a_uuid_never(fleet):
    add_hosts(fleet, 1)
    first = fleet.claim("vm", vm())
    fleet.release("vm")
    assert fleet.claim("vm", vm()).uuid != first.uuid
    with pytest.raises(NotFound):
        fleet.release(first.uuid)


def test_a_build_that_dies_holds_nothing_for_ever_c13(memory, fleet):
    fleet.put_host("h1", ONE_GPU)
    fleet.claim("deleted", vm(gpu="T4"))
    fleet.release("deleted")
    fleet.claim("abandoned", vm(gpu="T4", ttl=60))
    memory.wait(59)
    assert fleet.get_host("h1").available == {"T4": 0}
    memory.wait(2)
    assert fleet.get_host("h1").available == {"T4": 1}
    assert memory.events[-1].action == "expired"
    for late in (fleet.start, fleet.confirm):
        with pytest.raises(NotFound):
            late("abandoned")


def test_claims_that_are_gone_do_not_wait_in_memory_for_their_ttl(memory, fleet):
    add_hosts(fleet, 1)
    fleet.claim("abandoned", vm(ttl=60))
    for _ in range(600):
        fleet.claim("tried", vm(ttl=10**7), dry_run=True)
    assert len(memory.fleet.expiries) < 300
    memory.wait(61)
    assert list(fleet.claims()) == []


def test_silence_frees_nothing_that_may_be_running(memory, fleet):
    add_hosts(fleet, 1)
    fleet.claim("no-ttl", vm())
    fleet.claim("starting", vm(ttl=1))
    assert fleet.start("starting").expires_at is None
    memory.wait(10**8)
    assert [claim.state for claim in fleet.claims()] == ["held", "starting"]


def test_previews_and_failed_starts_reserve_nothing_c19(memory, fleet):
    fleet.put_host("h1", host(cards=[card("CX6", vfs=1, mode="vf")]))
    before = memory.fleet.records()
    assert fleet.claim("a", vm(gpu="CX6-VF"), dry_run=True).devices[0].address == "0000:41:00.4"
    assert (memory.fleet.records(), memory.events) == (before, [])
    fleet.claim("a", vm(gpu="CX6-VF"))
    fleet.start("a")
    fleet.abort("a")
    assert fleet.claim("b", vm(gpu="CX6-VF")).devices[0].address == "0000:41:00.4"


def test_a_failed_restart_keeps_the_claim(fleet):
    add_hosts(fleet, 1)
    fleet.claim("vm", vm())
    fleet.confirm("vm")
    fleet.start("vm")
    fleet.abort("vm")
    assert fleet.get_claim("vm").state == "active"


@pytest.mark.parametrize(("policy", "hosts"), [("pack", 1), ("best-fit", 1), ("spread", 3), (None, 1)])
def test_ranking(fleet, policy, hosts):
    add_hosts(fleet, 3)
    assert len({fleet.claim(f"vm{n}", vm(4, 1024, policy=policy)).host for n in range(3)}) == hosts


def test_a_vm_with_no_gpu_keeps_off_gpu_hosts(fleet):
    fleet.put_host("gpu", ONE_GPU | host(8, 8192))
    fleet.put_host("plain", host())
    assert fleet.claim("vm", vm(8, 8192)).host == "plain"


def test_ratios_reservations_and_unit_limits(fleet):
    vcpu = {"total": 10, "reserved": 2, "allocation_ratio": 1.5, "min_unit": 2, "max_unit": 8, "step_size": 2}
    assert fleet.put_host("h1", {"resources": {"VCPU": vcpu}}).capacity == {"VCPU": 12}
    for amount, offered in ((1, 2), (3, 2), (10, 8)):
        with pytest.raises(NoFit) as refusal:
            fleet.claim("vm", vm(amount))
        assert refusal.value.hint == f"Ask for {offered} VCPU, and it fits on h1."
    fleet.claim("a", vm(8))
    fleet.claim("b", vm(4))
    with pytest.raises(NoFit):
        fleet.claim("c", vm(2))


def test_a_sharing_provider_lends_to_its_aggregate(fleet):
    fleet.put_host("outside", host())
    fleet.put_host("inside", host(aggregates=[POOL]))
    fleet.put_host(
        "nfs", {"resources": {"DISK_GB": 100}, "traits": ["MISC_SHARES_VIA_AGGREGATE"], "aggregates": [POOL]}
    )
    spec = {"resources": {"VCPU": 1, "DISK_GB": 60}}
    assert fleet.claim("a", spec).allocations == {"inside": {"VCPU": 1}, "nfs": {"DISK_GB": 60}}
    with pytest.raises(NoFit):
        fleet.claim("b", spec)
    # Both ends of a move use the one disk.
    fleet.put_host("outside", host(aggregates=[POOL]))
    assert fleet.move("a").move.host == "outside"
    assert fleet.get_host("nfs").used == {"DISK_GB": 60}
    fleet.release("a")
    assert fleet.claim("b", spec).state == "held"


def test_a_cordoned_pool_gives_nothing_new_and_lets_its_vms_move(fleet):
    add_hosts(fleet, 2, host(aggregates=[POOL]))
    fleet.put_host(
        "nfs", {"resources": {"DISK_GB": 100}, "traits": ["MISC_SHARES_VIA_AGGREGATE"], "aggregates": [POOL]}
    )
    fleet.claim("a", {"resources": {"VCPU": 1, "DISK_GB": 6}, "host": "h1"})
    fleet.update_host("nfs", state="cordoned")
    with pytest.raises(NoFit):
        fleet.move("a", {"resources": {"VCPU": 1, "DISK_GB": 7}})
    assert fleet.move("a").move.allocations == {"h2": {"VCPU": 1}, "nfs": {"DISK_GB": 6}}


def test_what_was_read_of_a_host_can_be_sent_back(memory, fleet):
    spec = host(
        cards=[card(vfs=2, provider="n0")], labels={"rack": "r1"}, children={"n0": {"resources": {"PCPU": 4}}}
    )
    view = fleet.put_host("h1", spec)
    before = memory.fleet.records()
    assert fleet.put_host("h1", view) == view
    assert memory.fleet.records() == before


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({}, "must ask for some resources"),
        ({"resource": {"VCPU": 1}}, "Did you mean 'resources'"),
        ({"resources": {"vcpu": 1}}, "in capitals"),
        ({"resources": {"VCPU": -1}}, ">= 0"),
        ({"resources": {"VCPU": True}}, "Expected int"),
        (vm(traits=["|".join(f"T{n}" for n in range(257))]), "at most 256"),
        (vm(policy="dense"), "not one of"),
        (vm(same_subtree=[["gpu"]]), "no part 'gpu'"),
        (vm(override={"groups": ["g"], "reason": "x"}), "not in group 'g'"),
    ],
)
def test_a_wrong_request_names_its_cause(fleet, spec, message):
    with pytest.raises(InvalidInput, match=message):
        fleet.claim("vm", spec)
