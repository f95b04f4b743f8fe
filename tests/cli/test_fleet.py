from pathlib import Path

from earmark.cli.printing import styled
from tests.support.fleets import vm


def test_a_host_is_added_once_unless_it_is_replaced(earmark, fleet):
    earmark("host add g --vcpu 8 --memory 1T --gpu 2xA30 --gpu A30@0000:c1:00.0 --mode mig --label rack=r9")
    host = fleet.get_host("g")
    assert [(card.address, card.mode) for card in host.cards] == [
        ("gpu0", "mig"), ("gpu1", "mig"), ("0000:c1:00.0", "mig"),
    ]  # fmt: skip
    assert (host.resources, host.labels) == ({"VCPU": 8, "MEMORY_MB": 1 << 20}, {"rack": "r9"})
    assert "--replace" in earmark("host add g --vcpu 1", code=4).err
    earmark("host add g --vcpu 1 --replace")
    assert (fleet.get_host("g").cards, fleet.get_host("g").labels) == ([], {"rack": "r9"})
    earmark("host remove g")
    assert [host.name for host in fleet.hosts()] == ["h1", "h2"]


def test_states_and_labels(earmark, fleet):
    earmark("host cordon h1 h3", code=3)
    earmark("host down h1 --dry-run")
    assert fleet.get_host("h1").state == "up"
    earmark("host cordon h1 h2")
    earmark("host down h2")
    assert [host.state for host in fleet.hosts()] == ["cordoned", "down"]
    earmark("host up h1")
    assert earmark("host label h1 zone=a=b --remove rack --json").json["labels"] == {"zone": "a=b"}
    assert [row[:2] for row in earmark("host list --label zone").rows] == [["HOST", "STATE"], ["h1", "up"]]


def test_a_host_shows_its_use_its_room_and_who_holds_each_card(earmark, fleet):
    fleet.claim("a", vm(8, 32768, "A100-20C", host="h1"))
    assert earmark("host list").rows[1] == ["h1", "up", "8/64", "32G/256G", "0/4T", "A100-40GB", "rack=r1"]
    rows = earmark("host show h1").rows
    assert ["Room", "for", "1xA100-20C"] in rows
    assert ["0000:41:00.0", "A100-40GB", "equal", "A100-20C", "(a)"] in rows


def test_groups(earmark, fleet):
    earmark("group add web anti-affinity --soft --scope rack --max-per-domain 2")
    assert ["web", "anti-affinity", "soft", "rack", "2", "0"] in earmark("group list").rows
    earmark("group add web affinity", code=4)
    earmark("group add sets partition")
    earmark("claim a b --vcpu 1 --host h1 --group sets=left")
    assert fleet.get_claim("a").partitions == {"sets": "left"}
    earmark("group join db a")
    assert earmark("group join db b --json", code=4).json["status"] == 409
    earmark("group join db b --force")
    earmark("group leave db a")
    assert earmark("group show db").rows[-1][0] == "b"
    earmark("group remove web")
    assert [group.name for group in fleet.groups()] == ["db", "sets"]


def test_models(earmark, fleet):
    assert ["mig", "3g.20gb", "4/8", "2", "0,4"] in earmark("model show A100-40GB").rows
    Path("x.yaml").write_text("modes: {equal: {slots: 4, profiles: {X-2: {size: 2}}}}\n")
    earmark("model add X x.yaml")
    assert ["X", "equal", "added"] in earmark("model list").rows
    earmark("model remove X")
    assert "X" not in [model.name for model in fleet.models()]


def test_text_cannot_drive_the_terminal():
    assert styled("a\x1b[2J\nb", "") == r"a\x1b[2J\nb"
