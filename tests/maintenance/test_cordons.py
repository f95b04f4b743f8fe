import msgspec
import pytest

from earmark import InvalidInput
from earmark.core.model import Principal
from tests.support.fleets import cards, host


def record(thing):
    return thing.cordon and (thing.cordon.reason, thing.cordon.author, thing.cordon.at)


def test_a_cordon_keeps_its_reason_author_and_time_until_one_is_changed(memory, fleet):
    fleet.put_host("h1", host())
    memory.actor = Principal("ops", "admin")
    began = memory.now
    fleet.update_host("h1", state="cordoned", reason="A fan rattles.")
    memory.actor = Principal("automation", "admin")
    memory.wait(60)
    fleet.update_host("h1", state="cordoned", labels={"rack": "r1"})
    fleet.put_host("h1", host(32, state="cordoned", reason="A fan rattles."))
    fleet.put_host("h1", msgspec.to_builtins(fleet.get_host("h1")))
    assert record(fleet.get_host("h1")) == ("A fan rattles.", "ops", began)
    assert record(fleet.update_host("h1", state="down")) == ("A fan rattles.", "automation", began + 60)
    assert fleet.update_host("h1", reason="It is unplugged.").state == "down"
    assert record(fleet.update_host("h1", state="up")) is None
    with pytest.raises(InvalidInput, match="reason"):
        fleet.update_host("h1", reason="Why not.")


def test_a_cards_cordon_has_them_too(memory, fleet):
    fleet.put_host("h1", host(cards=cards(1)))
    began = memory.now
    fleet.update_card("h1", "41:00.0", state="cordoned", reason="Hot.")
    memory.wait(60)
    assert record(fleet.update_card("h1", "41:00.0", state="cordoned")) == ("Hot.", "earmark", began)
    assert record(fleet.update_card("h1", "41:00.0", state="up")) is None


def test_the_commands_and_files_set_and_show_them(earmark, fleet, tmp_path):
    (tmp_path / "h.yaml").write_text(
        "hosts: [{name: h1, resources: {VCPU: 8}, state: cordoned, reason: New}]"
    )
    earmark("apply h.yaml")
    assert earmark("host list").rows[1][-1] == "New"
    (tmp_path / "hosts.csv").write_text("name,vcpu,state,reason\nh2,8,cordoned,Burn-in\nh3,8,up,\n")
    earmark("apply hosts.csv")
    assert [record(each) and each.cordon.reason for each in fleet.hosts()] == ["New", "Burn-in", None]
    earmark("host cordon h1 --reason '[b]PSU'")
    shown = earmark("host show h1").out
    assert "[b]PSU" in shown
    assert "by earmark" in shown
    earmark("drain h1 --exec true --reason Retired")
    assert fleet.get_host("h1").cordon.reason == "Retired"
