"""Each GPU gets a NIC at the distance that was asked for."""

import pytest

from earmark import InvalidInput, NoFit
from tests.topology.boards import GPU, NIC, board, cells, gpu, guest, nic, pinned, vf

MODULES = {"0": range(8), "1": range(4), "2": range(4, 8), "3": (0, 2), "4": (1, 3), "5": (4, 6), "6": (5, 7)}
FABRIC = {
    "strict": True,
    "sets": {name: [gpu(n) for n in some] for name, some in MODULES.items()}
    | {str(7 + n): [gpu(n)] for n in range(8)},
}


def pairs(end):
    return [(pair.gpu, pair.nic, pair.distance) for pair in end.nics]


def take_nic(fleet, name="nic", host=None):
    return fleet.claim(name, {"devices": [{"profile": NIC}], "host": host}).devices[0].address


def test_a_gpu_whose_nic_is_taken_is_passed_over(fleet):
    fleet.put_host("h1", board())
    assert take_nic(fleet) == nic(0)
    claim = fleet.claim("a", guest(gpus=1, near_nic="switch"))
    assert pairs(claim) == [(gpu(1), nic(1), "switch")]
    assert [device.address for device in claim.devices] == [gpu(1), nic(1)]
    assert claim.asked == guest(gpus=1, near_nic="switch") | {"devices": [{"profile": GPU}]}


def test_a_node_is_near_enough_only_when_that_is_asked(fleet):
    fleet.put_host("h1", board(gpus=4))
    fleet.claim("far", guest(gpus=2, near_nic="switch"))
    assert take_nic(fleet) == nic(2)
    fleet.update_card("h1", gpu(3), state="cordoned")
    with pytest.raises(NoFit) as refusal:
        fleet.claim("a", guest(gpus=1, near_nic="switch"))
    assert f"h1 has no free {GPU} with a free NIC below its PCIe switch." in refusal.value.detail
    assert "near_nic: node" in refusal.value.hint
    assert pairs(fleet.claim("a", guest(gpus=1, near_nic="node"))) == [(gpu(2), nic(3), "node")]


def test_on_a_node_the_nic_below_the_same_switch_is_preferred(fleet):
    fleet.put_host("h1", board(gpus=8, vfs=2))
    claim = fleet.claim("a", guest(gpus=3, near_nic="node"))
    assert pairs(claim) == [(gpu(n), vf(n, 0), "switch") for n in range(3)]


def test_slices_of_one_gpu_get_different_vfs_of_its_nic(fleet):
    fleet.put_host("h1", board(vfs=2, model="T4", mode="equal"))
    spec = guest(gpus=1, profile="T4-4Q", near_nic="switch", nic_profile=f"{NIC}-VF")
    assert fleet.capacity({"shape": spec}).count == 4
    claims = [fleet.claim(f"vm{n}", spec) for n in range(4)]
    assert sorted(pairs(claim)[0][:2] for claim in claims) == [
        (gpu(n), vf(n, f)) for n in (0, 1) for f in (0, 1)
    ]
    with pytest.raises(NoFit):
        fleet.claim("fifth", spec)


def test_four_gpus_of_one_partition_each_beside_its_nic_with_cores_and_pages(fleet):
    fleet.put_host("h1", board(gpus=8, cores=8, pages=32, fabric=FABRIC))
    assert take_nic(fleet) == nic(0)
    spec = pinned(16, 32, near_nic="switch") | {
        "devices": [{"min_memory_mb": 80000, "count": 4, "linked": True}]
    }
    claim = fleet.claim("train", spec)
    assert claim.fabric_set == "2"
    assert pairs(claim) == [(gpu(n), nic(n), "switch") for n in range(4, 8)]
    assert cells(claim) == [(1, tuple(cpu for core in range(102, 110) for cpu in (core, core + 50)), 32)]


def test_a_batch_leaves_each_member_the_nic_that_it_needs(fleet):
    spec = board(gpus=4)
    spec["cards"] = [card for card in spec["cards"] if card["address"] in (gpu(0), gpu(1), nic(0), nic(2))]
    spec["topology"] = {
        "nodes": [{"id": 0}],
        "switches": {"s0": [gpu(0), nic(0)]},
        "nics": [nic(0), nic(2)],
    }
    fleet.put_host("h1", spec)
    loose, strict = fleet.claim_all(
        [guest(8, gpus=1, near_nic="node", name="loose"), guest(gpus=1, near_nic="switch", name="strict")]
    )
    assert pairs(loose) + pairs(strict) == [(gpu(1), nic(2), "node"), (gpu(0), nic(0), "switch")]


def test_a_move_takes_a_near_nic_there_and_a_resize_keeps_its_own(fleet):
    for name in ("h1", "h2"):
        fleet.put_host(name, board())
    take_nic(fleet, host="h2")
    before = fleet.claim("a", guest(gpus=1, near_nic="switch", host="h1"))
    assert fleet.move("a", {"resources": {"VCPU": 4}}).move.devices == before.devices
    fleet.revert_move("a")
    assert pairs(fleet.move("a").move) == [(gpu(1), nic(1), "switch")]
    fleet.confirm_move("a")
    assert [d.address for d in fleet.move("a", {"near_nic": "none"}).move.devices] == [gpu(1)]


def test_a_nic_that_is_no_longer_near_is_a_violation(fleet):
    fleet.put_host("h1", board())
    fleet.claim("a", guest(gpus=1, near_nic="switch"))
    spec = board()
    spec["topology"]["switches"] = {}
    fleet.put_host("h1", spec)
    assert [(v.kind, v.claims) for v in fleet.violations()] == [("nic", ["a"])]


def test_a_refusal_names_a_misspelt_nic_and_a_host_that_has_none(fleet):
    fleet.put_host("h1", board())
    with pytest.raises(NoFit) as refusal:
        fleet.claim("a", guest(gpus=1, near_nic="switch", nic_profile="CX-7"))
    assert "h1 offers no CX-7." in refusal.value.detail
    assert refusal.value.hint.startswith("Ask for any NIC, and it fits on h1.")
    assert NIC in refusal.value.hint


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (guest(near_nic="switch"), "near_nic: It gives a NIC to each GPU"),
        (guest(gpus=1, nic_profile=NIC), "nic_profile: It needs `near_nic`"),
        (guest(gpus=1, near_nic="rack"), "is not one of switch, node, none"),
    ],
)
def test_a_wish_that_cannot_be_meant_is_refused(fleet, spec, words):
    with pytest.raises(InvalidInput, match=words):
        fleet.claim("a", spec)


def tree(*hung_on):
    """Two nodes with a switch each. The cards are a GPU, a GPU, a NIC and so on, on these providers."""
    models = [(gpu(0), GPU), (gpu(1), GPU), (nic(0), NIC)]
    return {
        "resources": {"VCPU": 8},
        "children": {f"numa{n}": {"children": {f"s{n}": {}, f"t{n}": {}}} for n in (0, 1)},
        "cards": [
            {"address": address, "model": model, "mode": "passthrough", "provider": provider}
            for (address, model), provider in zip(models, hung_on, strict=True)
        ],
    }


ONE_GPU = {"devices": [{"profile": GPU}]}
ONE_NIC = {"devices": [{"profile": NIC}]}


@pytest.mark.parametrize(
    "spec",
    [
        {"parts": {"gpu": ONE_GPU, "nic": ONE_NIC}, "same_subtree": [["gpu", "nic"]]},
        {"parts": {"gpu": ONE_GPU, "nic": ONE_NIC, "top": {}}, "same_subtree": [["gpu", "nic", "top"]]},
        {"parts": {"both": {"devices": [{"profile": GPU}, {"profile": NIC}]}}},
    ],
)
def test_parts_that_ask_only_for_devices_sit_where_their_cards_are(fleet, spec):
    fleet.put_host("h1", tree("s0", "s1", "s1"))
    claim = fleet.claim("a", spec)
    assert {device.card for device in claim.devices} == {gpu(1), nic(0)}
    assert {provider for part, provider in claim.parts.items() if part != "top"} == {"h1/s1"}
    fleet.release("a")
    fleet.put_host("h1", tree("s0", "t0", "s1"))
    with pytest.raises(NoFit):
        fleet.claim("a", spec)


def test_isolated_parts_have_their_cards_on_different_providers(fleet):
    fleet.put_host("h1", tree("s0", "s0", "s1"))
    with pytest.raises(NoFit):
        fleet.claim("a", {"parts": {"one": ONE_GPU, "two": ONE_GPU}, "isolate": True})
