"""What an operator writes over a host that an agent describes, and what is left of it after a report."""

import pytest

from earmark import Conflict, NoFit
from earmark.core.wire.agents import Report
from earmark.core.wire.decoding import convert
from tests.agent.fake_sysfs import A100, T4, Board, Type
from tests.agent.test_iommu_groups import GPU, GPU2, add_card
from tests.support.fleets import card
from tests.support.fleets import host as declared

CARD = "0000:41:00.0"


def room(host):
    return {profile: count for profile, count in host.settle().view.available.items() if count}


def write(host, model="T4", **fields):
    host.admin.put_host("h1", declared(cards=[card(model, **fields)]))


@pytest.mark.parametrize("nvml", [False, True])
def test_limits_outlast_reports_and_reboots_until_the_operator_lifts_them(with_card, nvml):
    host = with_card(T4, nvml=nvml)
    whole = room(host)
    write(host, profiles=["T4-4Q", "T4-8Q"], caps={"T4-4Q": 3})
    assert room(host) == {"T4-4Q": 3, "T4-8Q": 2}
    host.reboot()
    write(host, profiles=["T4-4Q", "T4-8Q"], caps={"T4-4Q": 3})
    assert room(host) == {"T4-4Q": 3, "T4-8Q": 2}
    write(host, profiles=[])
    assert room(host) == {}
    write(host)
    assert room(host) == whole


def test_a_card_offers_only_what_both_the_operator_and_the_agent_allow(with_card):
    rule = {"match": "*", "profiles": ["T4-2Q", "T4-4Q"], "caps": {"T4-4Q": 2}}
    host = with_card(T4, settings={"cards": [rule]})
    write(host, profiles=["T4-4Q", "T4-8Q"], caps={"T4-4Q": 3})
    assert room(host) == {"T4-4Q": 2}


def test_the_agents_own_limits_do_not_become_the_operators_by_being_written_back(with_card):
    host = with_card(T4, settings={"cards": [{"match": "*", "profiles": ["T4-4Q"]}]})
    write(host, profiles=["T4-4Q"])
    host.hardware.context.settings.cards[0].profiles = ["T4-8Q"]
    assert room(host) == {"T4-8Q": 2}


def test_a_limit_applies_in_the_mode_whose_profiles_it_names(with_card):
    host = with_card(A100, "vendor", nvml=True, vfs=8)
    write(host, "A100-40GB", profiles=["A100-20C"])
    host.settle().admin.update_card("h1", CARD, mode="mig")
    assert room(host) == {"1g.5gb": 7, "3g.20gb": 2}
    host.admin.update_card("h1", CARD, mode="equal")
    assert room(host) == {"A100-20C": 2}


def test_writing_the_host_without_its_cards_lifts_no_cordon(with_card):
    host = with_card(T4)
    host.admin.update_card("h1", CARD, state="cordoned", reason="On loan.")
    host.admin.put_host("h1", declared(labels={"rack": "r1"}))
    [out] = host.settle().view.out_of_service
    assert (out.state, out.reason) == ("cordoned", "On loan.")


def test_an_agent_that_does_not_know_a_late_type_is_not_taken_to_offer_it(new_host):
    host = new_host()
    report = {"boot_id": "b", "sequence": 1, "version": "", "hardware": declared(cards=[card("L40S")])}
    host.environment.client.report("h1", convert(report, Report))
    assert ("L40S-2B" in host.view.available, "L40S-3B" in host.view.available) == (True, False)


def test_an_agent_that_finds_every_type_offers_the_late_ones_too(with_card, fleet):
    names = fleet.get_model("L40S").modes["equal"].profiles
    types = (
        Type(at, f"NVIDIA {name}", size.size, size.max) for at, (name, size) in enumerate(names.items(), 1)
    )
    assert room(with_card(Board("0x26b9", tuple(types)), "vendor", vfs=2))["L40S-3B"] == 2


def test_nothing_is_granted_in_a_mode_that_was_only_written(with_card):
    host = with_card(A100, "vendor", nvml=True)
    write(host, "A100-40GB", mode="mig")
    with pytest.raises(NoFit, match="out of service"):
        host.claim("a", "3g.20gb")
    assert room(host)["A100-20C"] == 2


@pytest.fixture
def one_group(new_host):
    host = new_host()
    add_card(host, 21, 1)
    add_card(host, 22, 1)
    return host.settle()


def test_writing_the_host_without_its_groups_does_not_part_them(one_group):
    groups = one_group.view.iommu_groups
    both = [card("L4", bus, mode="passthrough") for bus in (0x21, 0x22)]
    written = one_group.admin.put_host("h1", declared(cards=both))
    assert (written.available, written.iommu_groups) == ({"L4": 1}, groups)
    assert (room(one_group), one_group.view.out_of_service) == ({"L4": 1}, [])


def test_a_card_that_goes_with_another_is_cordoned_through_that(one_group):
    with pytest.raises(Conflict, match=f"goes to the VM that gets {GPU}"):
        one_group.admin.update_card("h1", GPU2, state="cordoned")
    one_group.admin.update_card("h1", GPU, state="cordoned")
    assert one_group.admin.update_card("h1", GPU2, state="cordoned").state == "cordoned"


def test_a_fault_of_a_card_that_goes_with_another_takes_that_out(one_group):
    one_group.run("a", "L4")
    one_group.sysfs.put(f"devices/pci/{GPU2}/aer_dev_fatal", "TOTAL_ERR_FATAL 1")
    offered = one_group.settle().admin.get_card("h1", GPU)
    assert (offered.state, offered.claims) == ("failed", ["a"])
    assert offered.reason == f"On {GPU2}, which goes with it: Fatal PCIe errors: 1."
    assert one_group.admin.update_card("h1", GPU, state="up").state == "up"
    assert one_group.settle().admin.get_card("h1", GPU).state == "up"
