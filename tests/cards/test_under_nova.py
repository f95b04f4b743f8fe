"""A card that is declared over Nova's providers is taken out of service like any other."""

import pytest

from earmark import Conflict
from tests.placement.face import Face, uid


def declared(bus):
    providers = [{"name": f"h_{bus}", "profile": "T4-4Q"}]
    return {"address": f"0000:{bus}:00.0", "model": "T4", "providers": providers}


def test_placement_neither_offers_nor_grants_a_cordoned_card(memory, fleet):
    api = Face(memory)
    api.add("h", VCPU=8)
    for bus in ("41", "42"):
        api.add(f"h_{bus}", "h", VGPU=4)
    cards = {"cards": [declared("41"), declared("42")]}
    fleet.put_bound_cards("h", cards)
    assert api.claim("old", {"h_41": {"VGPU": 1}}).status == 204
    assert len(api.offered("resources=VGPU:1")) == 2
    assert fleet.update_card("h", "41:00.0", state="cordoned").claims == [uid("old")]
    assert fleet.put_bound_cards("h", cards).available == {"T4-4Q": 4}
    assert [list(names) for names in api.offered("resources=VGPU:1")] == [["h_42"]]
    assert "is cordoned" in api.claim("new", {"h_41": {"VGPU": 1}}).error["detail"]
    assert fleet.violations() == []
    with pytest.raises(Conflict, match="divided by Nova"):
        fleet.update_card("h", "42:00.0", mode="mixed")


def test_a_supposed_copy_of_the_host_has_its_cards_in_service(memory, fleet):
    api = Face(memory)
    api.add("h", VCPU=8)
    api.add("h_41", "h", VGPU=4)
    fleet.put_bound_cards("h", {"cards": [declared("41")]})
    fleet.update_card("h", "41:00.0", state="cordoned")
    question = {"shape": {"resources": {"VGPU": 1}}}
    assert (fleet.capacity(question).count, fleet.capacity(question | {"add_like": {"h": 1}}).count) == (0, 4)


def test_a_question_by_need_is_answered_from_novas_cards(memory, fleet):
    api = Face(memory)
    api.add("h", VCPU=8)
    api.add("h_41", "h", VGPU=4)
    fleet.put_bound_cards("h", {"cards": [declared("41")]})
    devices = ({"any_of": ["L4-4Q", "T4-4Q"]}, {"min_memory_mb": 3000}, {"min_memory_mb": 5000})
    assert [fleet.capacity({"shape": {"devices": [device]}}).count for device in devices] == [4, 4, 0]
