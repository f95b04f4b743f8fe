"""Cards, and the exact devices that claims cut from them."""

import msgspec
import pytest

from earmark import InvalidInput, NoFit
from earmark.core.catalogue import built_in_models
from earmark.core.model import Agent
from tests.support.fleets import card, cards, host, vm


def room(fleet, profile, name="h1"):
    return fleet.get_host(name).available[profile]


def test_capacity_belongs_to_the_card_and_not_its_vfs_f4(fleet):
    fleet.put_host("h1", host(cards=cards(2, vfs=16)))
    for n in range(4):
        assert room(fleet, "A100-20C") == 4 - n
        fleet.claim(f"vm{n}", vm(gpu="A100-20C"))
    assert room(fleet, "A100-20C") == 0
    with pytest.raises(NoFit, match="no room for another A100-20C"):
        fleet.claim("fifth", vm(gpu="A100-20C"))
    freed = fleet.get_claim("vm3").devices[0]
    fleet.release("vm3")
    assert room(fleet, "A100-20C") == 1
    assert fleet.claim("fifth", vm(gpu="A100-20C")).devices[0].card == freed.card


def test_a_type_can_be_capped_with_no_addresses_listed_f4(fleet):
    fleet.put_host("h1", host(cards=[card(caps={"A100-4C": 3})]))
    assert (room(fleet, "A100-4C"), room(fleet, "A100-5C")) == (3, 8)
    assert fleet.claim("vm", vm(gpu="A100-4C", count=3)).devices[0].address is None
    assert room(fleet, "A100-4C") == 0


def test_free_vfs_are_a_second_limit(fleet):
    fleet.put_host("h1", host(cards=[card(vfs=3)]))
    assert room(fleet, "A100-4C") == 3


def test_the_first_device_fixes_the_size_until_the_card_is_empty(fleet):
    fleet.put_host("h1", host(cards=[card("T4")]))
    fleet.claim("vm", vm(gpu="T4-4Q"))
    assert [room(fleet, profile) for profile in ("T4-4Q", "T4-4C", "T4-8Q", "T4-2Q")] == [3, 3, 0, 0]
    fleet.release("vm")
    assert room(fleet, "T4-8Q") == 2


def test_a_driver_that_cannot_mix_series_locks_the_profile(fleet):
    fleet.put_host("h1", host(cards=[card("T4", lock="profile")]))
    fleet.claim("vm", vm(gpu="T4-4Q"))
    assert (room(fleet, "T4-4Q"), room(fleet, "T4-4C")) == (3, 0)


def test_a_card_in_use_is_filled_before_an_empty_one(fleet):
    fleet.put_host("h1", host(cards=cards(2, "T4")))
    assert len({fleet.claim(f"vm{n}", vm(gpu="T4-4Q")).devices[0].card for n in range(4)}) == 1
    assert room(fleet, "T4-16Q") == 1


def test_the_limit_is_not_always_memory_over_size(fleet):
    fleet.put_host("h1", host(cards=[card("A40")]))
    assert (room(fleet, "A40-1Q"), room(fleet, "A40-2Q")) == (32, 24)


@pytest.mark.parametrize(
    ("profile", "starts"),
    [
        ("L40S-16Q", (0, 32)),
        ("L40S-8Q", (0, 16, 24, 40)),
        ("L40S-4Q", (0, 8, 12, 20, 24, 32, 36, 44)),
        ("L40S-3Q", tuple(range(0, 48, 3))),
        ("L40S-2Q", (0, 4, 6, 10, 12, 16, 18, 22, 24, 28, 30, 34, 36, 40, 42, 46)),
    ],
)
def test_mixed_size_starts_match_a_real_l40s(profile, starts):
    assert {p.name: p.starts for p in built_in_models()["L40S"].layouts["mixed"].profiles}[profile] == starts


def test_small_mixed_size_devices_leave_room_for_a_large_one(fleet):
    fleet.put_host("h1", host(cards=[card("L40S", mode="mixed", vfs=32)]))
    for n, profile in enumerate(["L40S-4Q", "L40S-2Q", "L40S-8Q", "L40S-1Q"]):
        fleet.claim(f"vm{n}", vm(gpu=profile))
    assert room(fleet, "L40S-24Q") == 1


def test_mig_starts_leave_the_card_most_useful(fleet):
    fleet.put_host("h1", host(cards=[card(mode="mig")]))
    # 4g can start only at 0, so 3g must take the other half.
    assert fleet.claim("three", vm(gpu="3g.20gb")).devices[0].start == 4
    assert fleet.claim("four", vm(gpu="4g.20gb")).devices[0].start == 0
    assert not any(fleet.get_host("h1").available.values())


def test_mig_has_seven_small_instances_and_one_with_media_engines(fleet):
    fleet.put_host("h1", host(cards=[card(mode="mig")]))
    assert (room(fleet, "1g.5gb"), room(fleet, "1g.5gb+me"), room(fleet, "1g.10gb")) == (7, 1, 4)


def test_one_vm_on_each_card_c27(fleet):
    fleet.put_host("h1", host(cards=cards(2, "T4")))
    claims = fleet.claim_all({"name": name, **vm(gpu="T4-4Q", count=4)} for name in "ab")
    assert sorted(sorted({device.card for device in claim.devices}) for claim in claims) == [
        ["0000:41:00.0"],
        ["0000:42:00.0"],
    ]


def test_whole_cards_and_plain_vfs_of_any_device(fleet):
    fleet.put_host(
        "h1", host(cards=[card("MI300X", mode="passthrough"), card("CX6", 0x81, vfs=2, mode="vf")])
    )
    assert fleet.get_host("h1").available == {"MI300X": 1, "CX6-VF": 2}
    claim = fleet.claim("vm", {"devices": [{"profile": "MI300X"}, {"profile": "CX6-VF", "count": 2}]})
    assert [device.address for device in claim.devices] == ["0000:41:00.0", "0000:81:00.4", "0000:81:00.5"]


def test_operators_extend_the_catalogue(fleet):
    fleet.put_model(
        "B1", {"modes": {"equal": {"slots": 6, "profiles": {"B1-2": {"size": 2}, "B1-3": {"size": 3}}}}}
    )
    fleet.put_host("h1", host(cards=[card("B1")]))
    assert fleet.get_host("h1").available == {"B1-2": 3, "B1-3": 2}
    fleet.put_model("B1", {"modes": {"equal": {"slots": 6, "profiles": {"B1-2": {"size": 2, "max": 1}}}}})
    fleet.claim("vm", vm(gpu="B1-2"))
    assert fleet.get_host("h1").available == {"B1-2": 0}


def test_a_freed_device_waits_for_its_cleaning_c5(memory, fleet):
    uuid = fleet.put_host("h1", host(cards=[card("T4", mode="passthrough")])).uuid
    memory.run(lambda turn: turn.fleet.put(Agent(uuid)))
    fleet.claim("a", vm(gpu="T4"))
    fleet.confirm("a")
    fleet.release("a")
    with pytest.raises(NoFit, match="confirmed clean") as refusal:
        fleet.claim("b", vm(gpu="T4"))
    assert refusal.value.reasons[0].cause == "cleaning"
    memory.run(lambda turn: turn.fleet.put(Agent(uuid)))
    assert fleet.claim("b", vm(gpu="T4")).host == "h1"


def test_claims_on_a_card_that_vanished_stay_as_violations(fleet):
    fleet.put_host("h1", host(cards=cards(2, "T4")))
    claim = fleet.claim("vm", vm(gpu="T4-16Q"))
    fleet.put_host("h1", host(cards=[c for c in cards(2, "T4") if c["address"] != claim.devices[0].card]))
    assert fleet.get_claim("vm") == claim
    assert [(violation.kind, violation.claims) for violation in fleet.violations()] == [("card", ["vm"])]


@pytest.mark.parametrize("address", ["0000:AF:00.0", "00000000:AF:00.0", "af:00.0"])
def test_a_card_is_not_sold_again_under_another_spelling(fleet, address):
    fleet.put_host("h1", host(cards=[card("T4", address=address) | {"vfs": [f"{address[:-1]}4"]}]))
    (device,) = fleet.claim("vm", vm(gpu="T4-16Q")).devices
    assert (device.card, device.address) == ("0000:af:00.0", "0000:af:00.4")
    assert fleet.put_host("h1", host(cards=[card("T4", 0xAF, vfs=1)])).available["T4-16Q"] == 0
    assert fleet.violations() == []


def test_a_card_is_read_back_with_its_mode(fleet):
    sent = card(vfs=1, mode="equal")
    assert msgspec.to_builtins(fleet.put_host("h1", host(cards=[sent])))["cards"] == [sent]


def test_a_card_that_changed_mode_under_a_claim_offers_nothing(fleet):
    fleet.put_host("h1", host(cards=[card()]))
    fleet.claim("vm", vm(gpu="A100-4C"))
    assert not any(fleet.put_host("h1", host(cards=[card(mode="mig")])).available.values())


def test_cpus_and_gpu_share_a_numa_node(fleet):
    nodes = {
        name: {"resources": {"VCPU": vcpu}, "traits": ["NUMA"]} for name, vcpu in (("n0", 4), ("n1", 16))
    }
    gpus = [card("T4", 0x41, provider="n0"), card("T4", 0x81, provider="n1")]
    fleet.put_host("h1", {"resources": {"MEMORY_MB": 4096}, "children": nodes, "cards": gpus})
    spec = {"parts": {"node": {"resources": {"VCPU": 8}, "devices": [{"profile": "T4-16Q"}]}}}
    claim = fleet.claim("vm", spec)
    assert (claim.allocations, claim.devices[0].card) == ({"h1/n1": {"VCPU": 8}}, "0000:81:00.0")
    with pytest.raises(NoFit, match="not on providers that suit the parts"):
        fleet.claim("another", spec)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ([card("A100-40G")], r"cards\[0\].model: .*Did you mean 'A100-40GB'"),
        ([card("T4", mode="mig")], r"cards\[0\].mode: T4 has the modes equal"),
        ([card(caps={"A100-20Q": 1})], "Did you mean 'A100-20C'"),
        ([card(), card()], "0000:41:00.0 is given twice"),
        ([card(bus=0xAF), card(address="AF:00.0")], "0000:af:00.0 is given twice"),
        ([card(layout={"slots": 2000, "profiles": {"p": {"size": 1}}})], "over 1024 starts"),
        ([card(provider="n0")], "no child 'n0'"),
        ([card("CX6", mode="vf")], "needs the VFs' addresses"),
    ],
)
def test_a_wrong_card_is_named_and_changes_nothing(memory, fleet, wrong, message):
    with pytest.raises(InvalidInput, match=message):
        fleet.put_host("h1", host(cards=wrong))
    assert memory.fleet.records() == []
