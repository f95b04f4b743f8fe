"""`earmark bound-cards discover`: a cloud's cards, from providers' names and evidence."""

import msgspec
import pytest

from earmark.core.model import Card, Evidence, Inventory, Provider, SeenDevice
from tests.nova.conftest import uuid_of

BUSES = ("41", "81")


def vfs(bus):
    return tuple(f"0000:{bus}:00.{function}" for function in range(4, 8))


def mdev(bus, profile="A100-20C", vf=0):
    return SeenDevice("mdev", uuid_of(f"{bus}{vf}"), f"0000:{bus}:00.0", vfs(bus)[vf], profile)


def evidence(host, *idle):
    cards = tuple(Card(f"0000:{bus}:00.0", "A100-40GB", vfs=vfs(bus)) for bus in BUSES)
    return Evidence(host, "boot", 1, 0.0, idle=idle, cards=cards)


@pytest.fixture
def add(nova):
    def add_providers(host, addresses, resource="VGPU", traits=()):
        root = uuid_of(host)
        for address in addresses:
            name = f"{host}_pci_{address.replace(':', '_').replace('.', '_')}"
            held = {resource: Inventory(1)}
            nova.fleet.put(Provider(uuid_of(name), name, root, root, inventories=held, traits=traits))
        nova.fleet.settle()

    return add_providers


def test_one_command_declares_every_host_that_evidence_explains(nova, add, command, fleet):
    for host in ("h1", "h2", "h3"):
        add(host, vfs("41") + vfs("81"))
    nova.fleet.put(evidence("h1", mdev("41"), mdev("81", "A100-10C")))
    nova.fleet.put(evidence("h2", mdev("41")))
    report = command("bound-cards discover --json --dry-run", 1)
    assert (nova.fleet.bound, [view["host"] for view in report["declared"]]) == ({}, ["h1"])
    skipped = command("bound-cards discover --json", 1)["skipped"]
    assert "h2_pci_0000_81_00_4" in skipped["h2"][0]
    assert "No agent has reported" in skipped["h3"][0]
    assert fleet.get_host("h1").available == {"A100-20C": 2, "A100-10C": 4}
    assert list(nova.fleet.bound) == ["h1"]


def test_an_mdev_beats_the_operators_word_which_beats_a_neighbour(nova, add, command, fleet):
    add("h1", vfs("41"))
    add("h1", vfs("81"), traits=("CUSTOM_SMALL",))
    nova.fleet.put(evidence("h1", mdev("41", "A100-40C")))
    command("bound-cards discover --json --profile T4-4Q --profile A100-20C --profile CUSTOM_SMALL=A100-5C")
    profiles = [[each.profile for each in card.providers] for card in fleet.get_bound_cards("h1").cards]
    assert profiles == [["A100-40C", *["A100-20C"] * 3], ["A100-5C"] * 4]


def test_a_file_of_evidence_will_do_and_vfs_that_nova_has_hidden_count_when_they_return(
    nova, add, command, fleet, tmp_path
):
    nova.add_host("gpu.example.org")
    add("gpu.example.org", vfs("41")[:1])
    (tmp_path / "gpu.json").write_bytes(msgspec.json.encode(evidence("gpu", mdev("41"))))
    command(f"bound-cards discover --json --evidence {tmp_path}")
    add("gpu.example.org", vfs("41")[1:])
    assert fleet.get_host("gpu.example.org").available == {"A100-20C": 2}


@pytest.mark.parametrize(
    ("addresses", "flags", "words"),
    [
        (["0000:c1:00.4"], "--profile A100-20C", "No card or VF is at 0000:c1:00.4"),
        (vfs("41"), "--profile A100-20C --profile A100-10C", "Nothing shows which profile"),
        (vfs("41"), "--profile VGPU=A100-21C", "has no profile 'A100-21C'"),
    ],
)
def test_nothing_is_guessed(nova, add, command, addresses, flags, words):
    add("h1", addresses)
    nova.fleet.put(evidence("h1"))
    assert words in command(f"bound-cards discover --json {flags}", 1)["skipped"]["h1"][0]
    assert nova.fleet.bound == {}
