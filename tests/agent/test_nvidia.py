"""Today's NVIDIA cards under the agent: MIG instances, sizes from NVML, and which board is which."""

import pytest

from earmark import NoFit
from tests.agent.fake_sysfs import A100, L40S, RTX_PRO, T4, Board, Type


def test_ready_made_instances_are_used_or_cleared_away_and_never_counted_as_taken(with_card):
    host = with_card(A100, "vendor", nvml=True, mode="mig", vfs=8)
    host.gpu.instances |= {1: ("3g.20gb", 4), 2: ("1g.5gb", 0), 3: ("1g.5gb", 1)}
    assert (host.settle().view.available, host.remnants) == ({"1g.5gb": 7, "3g.20gb": 2}, [])
    host.run("a", "3g.20gb", count=2)
    assert sorted(host.gpu.instances.values()) == [("3g.20gb", 0), ("3g.20gb", 4)]
    assert 1 in host.gpu.computing == set(host.gpu.instances)
    host.delete("a")
    assert (host.settle().gpu.instances, host.gpu.computing) == ({}, set())


def test_a_vgpu_that_someone_else_put_on_an_instance_keeps_it(with_card):
    host = with_card(A100, "vendor", nvml=True, mode="mig", vfs=8)
    host.gpu.instances[1] = ("3g.20gb", 4)
    host.gpu.computing.add(1)
    host.sysfs.make(host.gpu, "A100-3-20C", host.gpu.vfs[0])
    assert host.settle().view.available == {"1g.5gb": 4, "3g.20gb": 1}
    assert host.run("a", "3g.20gb").devices[0].start == 0
    host.delete("a")
    assert host.settle().gpu.instances == {1: ("3g.20gb", 4)}


def test_a_type_gets_the_instance_profile_that_nvml_names(with_card):
    host = with_card(RTX_PRO, "vendor", nvml=True, mode="mig")
    assert host.view.cards[0].model == "RTX-PRO-6000"
    host.run("a", "1g.24gb")
    assert [profile for profile, _ in host.gpu.instances.values()] == ["1g.24gb+gfx"]
    assert list(host.sysfs.devices().values()) == ["DC-1-24Q"]


def test_types_smaller_than_their_instance_share_it_until_the_last_has_gone(with_card):
    host = with_card(RTX_PRO, "vendor", nvml=True, mode="mig", vfs=26)
    assert host.view.available == {"DC-1-4Q": 24, "DC-1-12Q": 8, "DC-1-24A": 4, "1g.24gb": 4}
    host.run("a", "DC-1-4Q", count=5)
    host.run("b", "DC-1-12Q")
    host.run("c", "DC-1-4Q")
    assert host.settle().view.available == {"DC-1-4Q": 12, "DC-1-12Q": 5, "DC-1-24A": 2, "1g.24gb": 2}
    assert (len(host.gpu.instances), host.admin.violations(), host.warnings) == (2, [], [])
    host.delete("a")
    assert (len(host.settle().gpu.instances), host.view.available["DC-1-4Q"]) == (2, 17)
    host.delete("c")
    assert (len(host.settle().gpu.instances), host.view.available["1g.24gb"]) == (1, 3)


def test_a_type_takes_the_slots_that_nvml_gives_and_not_those_of_its_name(with_card):
    host = with_card(RTX_PRO, "vendor", nvml=True, mode="mixed")
    layout = host.view.cards[0].layout
    assert (layout.slots, layout.profiles["DC-2B"].size) == (96, 3)


@pytest.mark.parametrize(
    ("device", "types", "model", "available"),
    [
        ("0x2bb5", ["DC-16Q", "DC-32Q"], "RTX-PRO-6000", {"DC-16Q": 6, "DC-32Q": 3}),
        ("0x2c3a", ["DC-16Q", "DC-32Q"], "DC", {"DC-16Q": 2, "DC-32Q": 1}),
        ("0x2335", ["H200X-35C"], "H200", {"H200X-35C": 4}),
        ("0x20b2", ["A100DX-20C"], "A100-SXM-80GB", {"A100DX-20C": 4}),
    ],
)
def test_a_board_is_known_by_its_prefix_and_its_pci_id(with_card, device, types, model, available):
    board = Board(device, tuple(Type(900 + at, f"NVIDIA {name}", 16, 8) for at, name in enumerate(types)))
    view = with_card(board, "vendor", vfs=8).view
    assert (view.cards[0].model, view.available) == (model, available)


def test_a_whole_card_keeps_the_name_of_an_earlier_agent_while_it_is_claimed(new_host):
    host = new_host()
    earlier = {
        "address": "0000:41:00.0",
        "model": "10de-2335",
        "mode": "passthrough",
        "attach": "managed-pci",
    }
    host.admin.put_host("h1", {"resources": {"VCPU": 8}, "cards": [earlier]})
    host.claim("a", "10de-2335")
    host.sysfs.add_function("0000:41:00.0", "0x10de", "0x2335", driver="vfio-pci")
    host.sysfs.add_function("0000:42:00.0", "0x10de", "0x2330", driver="vfio-pci")
    assert (host.settle().view.available, host.admin.violations()) == ({"10de-2335": 0, "H100-80GB": 1}, [])
    host.admin.release("a")
    assert host.settle().view.available == {"H200": 1, "H100-80GB": 1}


@pytest.mark.parametrize(
    ("limit", "refused", "granted"),
    [
        ({"most_in_vm": 2}, [("A100-10C", 3)], [("A100-10C", 2)]),
        ({"exclusive": {471}}, [("A100-10C", 1), ("A100-20C", 1)], [("A100-10C", 2)]),
        ({"parts_combine": False}, [("A100-10C", 2)], [("A100-40C", 2)]),
    ],
)
def test_the_limits_that_nvml_sets_for_one_vm_hold(new_host, limit, refused, granted):
    host = new_host(nvml=True)
    vars(host.library).update(limit)
    for bus in ("41", "42"):
        host.sysfs.add_gpu(bus, A100, "vendor")
    host.settle()

    def claim(devices):
        return host.admin.claim("a", {"devices": [{"profile": name, "count": n} for name, n in devices]})

    with pytest.raises(NoFit, match="one VM"):
        claim(refused)
    assert len(claim(granted).devices) == 2


def test_as_many_share_an_instance_as_nvml_says_and_not_as_its_memory_would_hold(with_card):
    small = Type(1548, "NVIDIA RTX Pro 6000 Blackwell DC-1-2B", 2, 32, instance="1g.24gb+gfx", shares=8)
    host = with_card(Board("0x2bb5", (small,)), "vendor", nvml=True, mode="mig", vfs=48)
    assert host.view.available == {"DC-1-2B": 32}


def test_a_type_that_stands_no_other_on_its_card_gets_none(new_host):
    host = new_host(nvml=True)
    host.library.exclusive_on_card = {319, 1153}
    host.sysfs.add_gpu("41", T4)
    host.sysfs.add_gpu("42", L40S, "vendor", mode="mixed")
    host.settle().run("a", "T4-4C")
    room = {profile for profile, count in host.settle().view.available.items() if count}
    assert room == {"T4-4C", "L40S-4Q", "L40S-24Q", "L40S-48Q"}


def test_a_mixed_size_card_that_lists_no_places_is_not_taken_for_an_equal_size_one(with_card):
    host = with_card(A100, "vendor", nvml=True, mode="mixed")
    [card] = host.view.out_of_service
    assert (card.state, card.reason.startswith("Mixed-size mode is on")) == ("unavailable", True)
