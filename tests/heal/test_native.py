"""The ledger against what the agents report."""

import uuid

import pytest
from msgspec.structs import replace

import earmark
from earmark.core.findings.fleet import SETTLING_SECONDS, reconcile_fleet
from earmark.core.model import Agent, Claim, Evidence, Holding, Inventory, Provider, SeenDevice, SeenDomain
from tests.support.fleets import add_hosts, cards, host, vm
from tests.support.memory import MemoryLedger


@pytest.fixture
def ledger():
    ledger = MemoryLedger()
    add_hosts(ledger.client, 2, host(cards=cards(2, "T4")))
    return ledger


def running(ledger, name):
    """The domain of a new, active claim on h1."""
    ledger.client.claim(name, vm(gpu="T4-4Q", host="h1"))
    claim = ledger.client.confirm(name)
    devices = tuple(SeenDevice("mdev", each.uuid, each.card, profile=each.profile) for each in claim.devices)
    return SeenDomain(ledger.new_uuid(), name, True, claim.uuid, devices)


def found(ledger, after=SETTLING_SECONDS, **domains):
    for name, here in domains.items():
        ledger.fleet.put(Evidence(name, "boot", 1, ledger.now, tuple(here)))
    return sorted((f.kind, f.host, f.claim) for f in reconcile_fleet(ledger.fleet, ledger.now + after))


def test_a_fleet_in_order_has_no_findings(ledger):
    ledger.client.claim("held", vm(gpu="T4-4Q", host="h1"))
    stopped = replace(running(ledger, "stopped"), running=False, devices=())
    stranger = SeenDomain(ledger.new_uuid(), "router", True)
    assert found(ledger, h1=[running(ledger, "web"), stopped, stranger], h2=[]) == []


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        ({"card": None}, ["not_attached"]),
        ({"card": "0000:42:00.0"}, ["wrong_provider"]),
        ({"profile": "T4-8Q"}, ["wrong_amount"]),
        ({"uuid": "another"}, ["not_attached", "not_claimed"]),
    ],
)
def test_a_device_that_is_not_the_claims(ledger, change, kinds):
    domain = running(ledger, "web")
    domain = replace(domain, devices=(replace(domain.devices[0], **change),))
    assert found(ledger, h1=[domain]) == [(kind, "h1", "web") for kind in kinds]


def test_one_device_in_two_domains(ledger):
    domain = running(ledger, "web")
    twin = SeenDomain(ledger.new_uuid(), "twin", True, None, domain.devices)
    assert found(ledger, h1=[domain, twin]) == [("not_claimed", "h1", None), ("shared_device", "h1", None)]


def test_a_domain_whose_claim_was_released(ledger):
    domain = running(ledger, "web")
    ledger.client.release("web")
    assert found(ledger, h1=[domain]) == [("missing", "h1", None)]


def test_a_domain_on_another_host_than_its_claim(ledger):
    assert found(ledger, h1=[], h2=[running(ledger, "web")]) == [("wrong_provider", "h2", "web")]


def test_a_move_that_was_never_confirmed(ledger):
    domain = running(ledger, "web")
    ledger.client.move("web", {"host": "h2"})
    assert found(ledger, h1=[domain], h2=[]) == []
    assert found(ledger, h1=[], h2=[domain]) == [("leaked_by_migration", "h1", "web")]


def test_a_claim_is_an_orphan_only_on_the_word_of_a_live_host(ledger):
    running(ledger, "web")
    assert found(ledger) == []
    assert found(ledger, after=1, h1=[]) == []
    assert found(ledger) == [("orphaned", "h1", "web")]
    ledger.fleet.put(Agent(ledger.fleet.host_named("h1").uuid, silent=True))
    assert found(ledger) == []


def test_a_broken_hard_group(ledger):
    ledger.client.put_group("db", {"policy": "anti-affinity", "max_per_domain": 2})
    for name in ("a", "b"):
        ledger.client.claim(name, vm(host="h1", groups=["db"]))
    ledger.fleet.put(replace(ledger.fleet.groups["db"], max_per_domain=1))
    assert found(ledger) == [("broken_group", "h1", None)]


def test_a_domain_of_novas_on_a_gpu_that_it_does_not_hold(ledger):
    ledger.fleet.put(Provider("root", "n1", "root"))
    for bus in ("81", "82"):
        ledger.fleet.put(Provider(bus, f"n1_pci_0000_{bus}_00_0", "root", "root", 0, {"VGPU": Inventory(4)}))
    ledger.fleet.put(Claim("vm", Holding(None, {"81": {"VGPU": 1}}), consumer_type=None))

    def on(bus):
        return [SeenDomain("vm", "instance-1", True, None, (SeenDevice("mdev", "m", f"0000:{bus}:00.0"),))]

    assert found(ledger, n1=on("81")) == []
    assert found(ledger, n1=on("82")) == [("not_claimed", "n1", "vm")]


def test_an_agents_report_reaches_the_findings_route(tmp_path):
    with earmark.connect(tmp_path / "fleet.db") as client:
        client.put_host("h1", host())
        domain = SeenDomain(str(uuid.uuid4()), "web", True, claim=str(uuid.uuid4()))
        evidence = Evidence("h1", "boot", 1, 0.0, (domain,))
        version = client.orders("h1").version
        client.report("h1", {"boot_id": "boot", "sequence": 1, "version": version, "evidence": evidence})
        assert [(finding.kind, finding.host) for finding in client.findings()] == [("missing", "h1")]


def test_an_audit_says_what_it_had_no_evidence_for(ledger):
    (note,) = ledger.client.audit().unchecked
    assert "2 of 2 hosts was not checked (h1, h2). No agent" in note
    found(ledger, h1=[running(ledger, "web")], h2=[])
    ledger.client.update_host("h2", state="down")
    ledger.fleet.put(Claim(ledger.new_uuid(), Holding(None, {}), consumer_type="INSTANCE"))
    down, novas, recent = ledger.client.audit().unchecked
    assert "(h2). They are silent or down" in down
    assert "--os-cloud" in novas
    assert "120 seconds (1)" in recent


def test_an_audit_with_all_its_evidence_leaves_nothing_unchecked(ledger):
    found(ledger, h1=[running(ledger, "web")], h2=[])
    ledger.wait(SETTLING_SECONDS)
    assert ledger.client.audit().unchecked == []
