"""Cards declared over the VF providers that Nova makes."""

import msgspec
import pytest
import yaml

from earmark import Conflict, Forbidden, InvalidInput, NotFound
from earmark.cli.app import run
from earmark.cli.common import Exit, Where
from earmark.core.model import Principal
from tests.placement.face import consumer_body, groups, uid
from tests.support.fleets import host

ONE = "resources=VGPU:1"
VFS = {bus: [f"h_{bus}_vf{n}" for n in range(16)] for bus in ("41", "42")}


def card(bus, profile="A100-20C", **fields):
    providers = [{"name": name, "profile": profile} for name in VFS[bus]]
    return {"address": f"0000:{bus}:00.0", "model": "A100-40GB", "providers": providers, **fields}


@pytest.fixture(autouse=True)
def two_cards(api, fleet):
    api.add("h", VCPU=64)
    for name in (*VFS["41"], *VFS["42"]):
        api.add(name, "h", VGPU=1)
    fleet.put_bound_cards("h", {"cards": [card("41"), card("42")]})


def take(api, *names):
    return [api.claim(name, {name: {"VGPU": 1}}).status for name in names]


def test_vfs_never_offer_more_than_their_card_holds_f4(api, fleet):
    seen = []
    for n in range(4):
        seen.append(fleet.get_host("h").available["A100-20C"])
        assert api.claim(f"vm{n}", {api.offered(ONE)[0][0]: {"VGPU": 1}}).status == 204
    assert [*seen, fleet.get_bound_cards("h").available["A100-20C"]] == [4, 3, 2, 1, 0]
    assert api.offered(ONE) == []
    refusal = api.claim("fifth", {"h_41_vf9": {"VGPU": 1}})
    assert (refusal.status, refusal.error["code"]) == (409, "placement.undefined_code")
    assert "card behind h_41_vf9 is full" in refusal.error["detail"]
    (freed,) = api.must("GET", f"/allocations/{uid('vm0')}")["allocations"]
    api.release("vm0")
    assert fleet.get_host("h").available == {"A100-20C": 1}
    assert [uid(name) for (name,) in api.offered(ONE)] == [freed]


def test_one_request_cannot_overfill_a_card_f4(api):
    assert api.offered("group_policy=none" + groups(5, "VGPU:1")) == []
    for names in api.offered("limit=500&group_policy=isolate" + groups(3, "VGPU:1")):
        assert {name.split("_")[1] for name in names} == {"41", "42"}
    assert api.claim("vm", {name: {"VGPU": 1} for name in VFS["41"][:3]}).status == 409


def test_one_vgpu_more_than_eight_cards_hold_is_refused_by_counting_c26(api, fleet, steps):
    api.add("big")
    cards = []
    for bus in range(8):
        providers = [{"name": f"big_{bus}_{n}", "profile": "A100-20C"} for n in range(8)]
        for provider in providers:
            api.add(provider["name"], "big", VGPU=1)
        cards.append({"address": str(bus), "model": "A100-40GB", "providers": providers})
    fleet.put_bound_cards("big", {"cards": cards})
    assert api.offered("group_policy=none" + groups(17, "VGPU:1")) == []
    assert steps["all"] == 0
    assert len(api.offered("limit=10&group_policy=none" + groups(16, "VGPU:1"))) == 10


def test_a_vf_once_used_is_offered_first_and_still_takes_room(api):
    take(api, "h_41_vf7")
    api.release("h_41_vf7")
    assert api.offered(ONE + "&limit=1") == [["h_41_vf7"]]
    assert take(api, "h_41_vf0", "h_41_vf1", "h_41_vf7") == [204, 409, 204]


def test_the_card_holds_when_nova_makes_a_vf_again_under_a_new_uuid(api):
    take(api, "h_41_vf0", "h_41_vf1")
    api.must("DELETE", f"/resource_providers/{uid('h_41_vf2')}")
    api.must(
        "POST",
        "/resource_providers",
        {"name": "h_41_vf2", "uuid": uid("new"), "parent_provider_uuid": uid("h")},
    )
    api.stock("new", VGPU=16)
    assert take(api, "new") == [409]
    assert {name[:4] for (name,) in api.offered(ONE)} == {"h_42"}


@pytest.mark.parametrize("renamed", ["h", "h_41_vf1"])
def test_the_card_holds_through_a_rename(api, renamed):
    take(api, "h_41_vf0", "h_41_vf1")
    api.must("PUT", f"/resource_providers/{uid(renamed)}", {"name": "other"})
    assert take(api, "h_41_vf2") == [409]


def test_declaring_again_keeps_what_was_made_unless_told(api, fleet):
    take(api, "h_41_vf0", "h_41_vf1")
    api.release("h_41_vf0")
    view = fleet.put_bound_cards("h", {"cards": [card("41")]})
    assert [p.made for p in view.cards[0].providers[:3]] == [1, 1, 0]
    body = msgspec.to_builtins(view)
    for provider in body["cards"][0]["providers"]:
        provider["made"] = 0
    assert [p.made for p in fleet.put_bound_cards("h", body).cards[0].providers[:3]] == [0, 1, 0]
    assert take(api, "h_41_vf2") == [204]


def test_a_card_that_is_already_overfull_is_listed_and_can_be_drained(api, fleet):
    fleet.delete_bound_cards("h")
    assert take(api, *VFS["41"][:3]) == [204] * 3
    fleet.put_bound_cards("h", {"cards": [card("41")]})
    assert [violation.kind for violation in fleet.violations()] == ["card"]
    assert take(api, "h_41_vf5") == [409]
    assert api.claim("h_41_vf0", {"h_42_vf0": {"VGPU": 1}}).status == 204


def test_the_reshaper_is_never_refused_by_a_card(api, fleet):
    api.stock("h", VGPU=3)
    api.claim("vm", {"h": {"VGPU": 3}})
    root = api.must("GET", f"/resource_providers/{uid('h')}/inventories") | {"inventories": {}}
    moved = consumer_body({name: {"VGPU": 1} for name in VFS["41"][:3]}, generation=1)
    api.must("POST", "/reshaper", {"inventories": {uid("h"): root}, "allocations": {uid("vm"): moved}})
    assert fleet.get_claim(uid("vm")).allocations == {name: {"VGPU": 1} for name in VFS["41"][:3]}
    assert api.must("GET", f"/resource_providers/{uid('h')}/inventories")["inventories"] == {}
    assert [violation.kind for violation in fleet.violations()] == ["card"]


def test_an_operator_can_cap_a_profile_f4(api, fleet):
    fleet.put_bound_cards("h", {"cards": [card("41", caps={"A100-20C": 1})]})
    assert take(api, "h_41_vf0", "h_41_vf1") == [204, 409]


def test_a_provider_that_binds_nothing_is_named(fleet):
    providers = [{"name": "typo", "profile": "A100-20C"}, {"name": "h_41_vf0", "profile": "A100-20C"}]
    assert fleet.put_bound_cards("h", {"cards": [card("41", providers=providers)]}).missing == ["typo"]


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        ([card("41", "A100-20X")], "Did you mean 'A100-20C'"),
        ([card("41", model="A100-40G")], "Did you mean 'A100-40GB'"),
        ([card("41"), card("41")], "0000:41:00.0 is given twice"),
        ([card("41"), card("41", address="x")], "'h_41_vf0' is given twice"),
        ([card("41", providers=[{"name": "far", "profile": "A100-20C"}])], "on the host 'far'"),
        ([card("41", providers=[])], "providers"),
    ],
)
def test_a_bad_declaration_names_its_fault_and_changes_nothing(api, fleet, cards, words):
    api.add("far")
    before = fleet.get_bound_cards("h")
    with pytest.raises(InvalidInput, match=words):
        fleet.put_bound_cards("h", {"cards": cards})
    assert fleet.get_bound_cards("h") == before


def test_only_a_known_placement_host_has_bound_cards(fleet):
    fleet.put_host("native", host())
    with pytest.raises(Conflict):
        fleet.put_bound_cards("native", {"cards": [card("41")]})
    with pytest.raises(NotFound):
        fleet.put_bound_cards("unknown", {"cards": [card("41")]})
    with pytest.raises(NotFound):
        fleet.get_bound_cards("native")


def test_a_service_may_declare_and_a_reader_only_look(fleet, memory):
    memory.actor = Principal("nova", "service")
    fleet.put_bound_cards("h", {"cards": [card("41")]})
    memory.actor = Principal("guest", "reader")
    assert len(fleet.get_bound_cards("h").cards) == 1
    with pytest.raises(Forbidden):
        fleet.delete_bound_cards("h")


def test_the_commands_declare_show_and_remove(fleet, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(Where, "open", lambda *_, **__: fleet)
    (file := tmp_path / "cards.yaml").write_text(yaml.safe_dump({"cards": [card("42", "A100-10C")]}))

    def earmark(*arguments):
        with pytest.raises(SystemExit) as ended:
            run(["bound-cards", *arguments])
        return ended.value.code, capsys.readouterr().out

    status, shown = earmark("set", "h", str(file))
    assert (status, shown.splitlines()[-1]) == (0, "Available: A100-10C=4")
    assert earmark("show", "h") == (0, shown)
    assert [earmark("remove", "h")[0] for _ in range(2)] == [0, Exit.NOT_FOUND]
