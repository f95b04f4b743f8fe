"""Each case of the runbook is brought about, and then its commands are run."""

import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

import earmark
from earmark.core.actions import SYSTEM
from earmark.core.model import Agent
from suites.operations.following import ROOT, sections_of, steps_in
from tests.support.databases import wait_until
from tests.support.fleets import vm
from tests.support.servers import Server

CASES = {heading: text for heading, text in sections_of("runbook.md").items() if heading != "Alerts"}
CARD = "0000:41:00.0"


def report(fleet, sequence=1, **found):
    version = fleet.orders("gpu-2").version
    hardware = {key: getattr(fleet.get_host("gpu-2"), key) for key in ("resources", "cards")}
    said = {"boot_id": "boot", "sequence": sequence, "version": version, "hardware": hardware}
    fleet.report("gpu-2", said | found)


def fall_silent(fleet):
    silent = Agent(fleet.get_host("gpu-2").uuid, silent=True)
    transport = fleet._transport
    transport._run(transport._ledger.submit(lambda turn: turn.fleet.put(silent), SYSTEM))


def fail_a_card(fleet):
    report(fleet, faults={CARD: ["Xid 79: the GPU has fallen off the bus."]})


def lose_nvml(fleet):
    report(fleet, unavailable={CARD: "NVML does not match the loaded driver."})


def quarantine_a_device(fleet):
    report(fleet)
    (device,) = fleet.get_claim("train-1").devices
    fleet.release("train-1")
    report(fleet, 2, quarantined={device.uuid: "qemu-system-x86 (pid 4711) has it open"})


def override_a_group(fleet):
    fleet.move("db-2", {"host": "gpu-1", "override": {"groups": ["db"], "reason": "No other host had room."}})
    fleet.confirm_move("db-2")


def put_a_slice_on_each_card(fleet):
    for host in fleet.hosts():
        for card in host.cards:
            others = [each.address for each in host.cards if each is not card]
            if not fleet.get_card(host.name, card.address).claims:
                fleet.update_card(host.name, others[0], state="cordoned")
                fleet.claim(f"{host.name}-{card.address}", vm(gpu="A100-20C", host=host.name))
                fleet.update_card(host.name, others[0], state="up")


def declare_a_project(fleet):
    fleet.put_project("vision", {"guarantee": {"GPU": 6}, "limit": {"GPU": 8, "VCPU": 32}})
    fleet.claim("notebook", vm(30, gpu="A100-40C", project="vision"))


def fail_an_update(fleet):
    fleet.enrol("gpu-5", "driver-580", runner="earlier")
    for step in ("draining", "updating"):
        fleet.take_step("gpu-5", "driver-580", {"runner": "earlier", "step": step})
    failure = "Its command ended with status 1."
    fleet.take_step("gpu-5", "driver-580", {"runner": "earlier", "step": "updating", "failure": failure})


def queue_behind_a_claim(fleet):
    cpus = fleet.get_host("gpu-2").capacity["VCPU"]
    fleet.request("late", {"claims": [vm(cpus, host="gpu-2")]})


def overstay(fleet):
    fleet.claim("batch-1", vm(gpu="A100-40C", host="gpu-6", preemptible=True, grace=0))
    fleet.confirm("batch-1")
    fleet.request("urgent", {"claims": [vm(gpu="A100-40C", count=2, host="gpu-6")], "priority": 10})
    wait_until(fleet.violations, "the end of the notice")


def lose_a_booked_host(fleet):
    fleet.update_host("gpu-6", labels={"room": "lab"})
    booking = {"claims": [vm(labels={"room": "lab"})], "start": time.time() + 86400, "duration": 3600}
    fleet.request("course", booking)
    fleet.update_host("gpu-6", state="down")
    wait_until(fleet.violations, "the loss of the booking's room")


MISHAPS = {
    "A dead host": fall_silent,
    "A dead card": fail_a_card,
    "A stuck move": lambda fleet: fleet.move("db-1", {"host": "gpu-5"}),
    "EarmarkHardRuleBroken": override_a_group,
    "EarmarkAgentSilent": fall_silent,
    "EarmarkDeviceQuarantined": quarantine_a_device,
    "EarmarkCardFailed": fail_a_card,
    "EarmarkCardUnusable": lose_nvml,
    "EarmarkRolloutFailed": fail_an_update,
    "EarmarkProjectNearLimit": declare_a_project,
    "EarmarkGuaranteeIdle": declare_a_project,
    "EarmarkLongWait": queue_behind_a_claim,
    "EarmarkOverstay": overstay,
    "EarmarkBookingWithoutRoom": lose_a_booked_host,
    "EarmarkProfileStranded": put_a_slice_on_each_card,
}


@pytest.mark.parametrize("heading", CASES)
def test_a_case_can_be_followed(reader, monkeypatch, heading):
    assert reader.run("earmark apply examples/racks.yaml")[0] == 0
    assert reader.run("earmark confirm db-1 db-2 train-1 serve-1")[0] == 0
    with earmark.connect("earmark.db") as fleet:
        MISHAPS.get(heading, lambda _: None)(fleet)
    if heading == "A lost database":
        reader.follow(steps_in(CASES["Taking a backup"]))
        Path("earmark.db").write_text("garbage\n")
    with ExitStack() as stack:
        if "$EARMARK_URL" in CASES[heading]:
            server = stack.enter_context(Server("earmark.db", auth="token"))
            monkeypatch.setenv("EARMARK_URL", server.url)
            monkeypatch.setenv("EARMARK_TOKEN", server.token)
        reader.follow(steps_in(CASES[heading]))


def test_each_alert_has_a_case():
    groups = yaml.safe_load((ROOT / "examples/alerts.yml").read_text())["groups"]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    assert alerts == {heading for heading in CASES if heading.startswith("Earmark")}
    assert set(MISHAPS) <= set(CASES)
