"""What passes between an agent and the server, and what survives the loss of either."""

import asyncio
import errno
import uuid
from types import SimpleNamespace

import pynvml
import pytest
from msgspec.structs import replace

from earmark import Client, Conflict, Forbidden, InvalidInput, NoFit, NotFound, limits
from earmark.agent.adopt import adopt
from earmark.agent.loop import QUARANTINE_SECONDS, REPEAT_SECONDS, Agent
from earmark.agent.settings import CardRule
from earmark.api.service.agents import ROLL_SECONDS, roll_of
from earmark.core.model import Binding, BoundCard, BoundCards, Card, Inventory, Provider, SeenDevice
from earmark.core.wire.agents import REPORT
from earmark.ledger.store import Store
from tests.agent.fake_sysfs import A100, T4, refuse
from tests.agent.rig import StartFailed, definition
from tests.support.fleets import host as declared


def reports(host):
    return [request for request in host.line.requests if request.route is REPORT]


def test_an_idle_agent_reports_nothing_and_a_repeated_report_changes_nothing(with_card, memory):
    host = with_card(T4)
    host.run("a", "T4-4Q")
    sent, records = len(reports(host.settle().settle())), memory.fleet.records()
    assert len(reports(host.settle(60))) == sent
    host.restart_agent()
    assert len(reports(host.settle(60))) == sent + 1
    assert memory.fleet.records() == records


def test_a_host_registers_again_when_a_restore_loses_its_first_report(new_host):
    host = new_host()
    host.sysfs.add_gpu("41", T4, "classic")
    host.agent.step()
    host.admin.delete_host("h1")
    assert host.settle().view.available["T4-4Q"] == 4


def test_evidence_that_a_restore_took_back_is_reported_again(with_card, memory):
    host = with_card(T4)
    old = memory.fleet.evidence["h1"]
    host.libvirt.define(definition("a"))
    host.settle(1)
    memory.run(lambda turn: turn.fleet.put(old))
    assert [domain.name for domain in host.settle(REPEAT_SECONDS).admin.evidence("h1").domains] == ["a"]


def test_a_report_that_was_overtaken_is_dropped(with_card):
    host = with_card(T4)
    old = reports(host)[-1]
    host.sysfs.make(host.gpu, "T4-4Q", uuid=str(uuid.uuid4()))
    host.settle(1).line.send(old)
    assert host.remnants == [("foreign", "T4-4Q")]


def test_a_device_made_after_the_orders_were_read_is_not_taken_for_foreign(with_card, monkeypatch):
    host = with_card(A100, "vendor")

    def start_meanwhile():
        host.run("a", "A100-20C")
        return []

    monkeypatch.setattr(host.libvirt, "guests", start_meanwhile)
    host.agent.step()
    assert (host.remnants, len(host.sysfs.devices())) == ([], 1)


def test_hardware_changes_apply_and_what_an_operator_set_stays(with_card):
    host, aggregate = with_card(T4), str(uuid.uuid4())
    host.admin.put_host("h1", declared(traits=["CUSTOM_GOLD"], aggregates=[aggregate], labels={"rack": "r1"}))
    host.admin.update_host("h1", state="cordoned")
    host.sysfs.add_gpu("81", T4)
    view = host.settle().view
    assert (len(view.cards), view.state, view.labels) == (2, "cordoned", {"rack": "r1"})
    assert (view.traits, view.aggregates) == (["CUSTOM_GOLD"], [aggregate])


def test_a_host_whose_report_is_refused_closes_says_why_and_still_cleans(with_card):
    host = with_card(T4, settings={"cards": [{"match": "*"}]})
    host.run("a", "T4-4Q")
    host.delete("a")
    host.hardware.context.settings.cards[0].model = "Mine"
    agent = host.settle().view.agent
    assert (agent.reconciling, agent.remnants, "no card model 'Mine'" in agent.waiting) == (True, [], True)
    host.admin.put_model("Mine", {"modes": {"equal": {"slots": 3, "profiles": {"T4-4Q": {"size": 1}}}}})
    assert (host.settle().view.agent.reconciling, host.view.available) == (False, {"T4-4Q": 3})


def test_a_removed_host_leaves_no_evidence(with_card, memory):
    with_card(T4).admin.delete_host("h1")
    assert (memory.fleet.agents, memory.fleet.evidence) == ({}, {})


@pytest.mark.parametrize("field", ["uuid", "card", "address", "profile"])
def test_no_name_from_a_claim_becomes_a_path(with_card, memory, field):
    host = with_card(A100, "sriov")
    host.admin.confirm(host.claim("a", "A100-20C").name)

    def corrupt(turn):
        claim = turn.claim("a")
        device = replace(claim.holding.devices[0], **{field: "../0000:41:00.5"})
        turn.fleet.put(replace(claim, holding=replace(claim.holding, devices=(device,))))

    memory.run(corrupt)
    assert (host.settle().sysfs.writes, "Cannot restore" in host.view.agent.waiting) == ([], True)


def test_a_host_token_acts_for_its_own_host_alone_and_adopts_nothing(with_card):
    host, _ = with_card(T4), with_card(T4, name="h2")
    client, report = Client(host.line), {"boot_id": "b", "sequence": 2**60, "version": ""}
    vm = {"name": "a", "domain": str(uuid.uuid4()), "resources": {"VCPU": 1}}
    for call in (
        lambda: client.orders("h2"),
        lambda: client.evidence("h2"),
        lambda: client.report("h2", report),
        lambda: client.adopt("h1", [vm]),
    ):
        with pytest.raises(Forbidden):
            call()
    with pytest.raises(InvalidInput, match=r"evidence\.host"):
        client.report("h1", {**report, "evidence": replace(client.evidence("h1"), host="h2")})


def test_a_device_that_will_not_go_is_quarantined_with_the_reason(with_card):
    host = with_card(T4)
    [device] = host.run("a", "T4-16Q").devices
    host.delete("a")
    host.sysfs.held.add(device.uuid)
    host.settle().settle(QUARANTINE_SECONDS)
    host.restart_agent()
    [remnant] = host.settle().view.agent.remnants
    assert not host.sysfs.exists(f"bus/mdev/devices/{device.uuid}")
    assert (remnant.state, remnant.reason) == (
        "quarantined",
        "its removal waits for a process that holds it open",
    )
    host.sysfs.close(device.uuid)
    assert host.settle().view.available["T4-16Q"] == 1


@pytest.mark.parametrize("libvirt", [True, False])
def test_the_device_of_a_running_vm_is_never_removed(with_card, libvirt):
    host = with_card(T4)
    host.agent = Agent(host.environment, host.libvirt if libvirt else None)
    host.run("a", "T4-4Q")
    host.admin.release("a")
    assert host.settle().settle(3600).view.agent.remnants[0].reason == "the domain a still uses it"
    assert len(host.sysfs.writes) == 1
    host.libvirt.stop("a")
    assert (host.settle().remnants, host.sysfs.devices()) == ([], {})


def test_while_libvirt_is_away_nothing_is_cleaned_or_placed_and_evidence_is_withdrawn(with_card):
    host = with_card(T4)
    host.run("a", "T4-4Q")
    host.delete("a")
    host.libvirt.answers = False
    assert host.settle().remnants == [("cleaning", "T4-4Q")]
    with pytest.raises(NoFit):
        host.claim("b", "T4-4Q")
    with pytest.raises(NotFound):
        host.admin.evidence("h1")
    host.libvirt.answers = True
    host.settle().run("b", "T4-16Q")


def test_a_hook_that_never_heard_of_a_stop_is_forgotten(with_card):
    host = with_card(T4)
    host.run("a", "T4-4Q")
    host.libvirt.running.clear()
    host.sysfs.held.clear()
    host.admin.release("a")
    assert host.settle().remnants != []
    assert host.settle(601).remnants == []


@pytest.mark.parametrize("style", ["classic", "vendor"])
def test_a_damaged_state_file_loses_no_device(with_card, tmp_path, style):
    host = with_card(A100, style)
    host.run("a", "A100-20C")
    (tmp_path / "h1/state/journal.json").write_text('{"made": {"')
    assert (host.settle().remnants, len(host.sysfs.writes)) == ([], 1)
    host.delete("a")
    assert (host.settle().remnants, host.sysfs.devices()) == ([], {})


@pytest.mark.parametrize("style", ["classic", "vendor"])
def test_when_the_server_forgets_a_claim_its_device_counts_and_can_be_adopted(with_card, memory, style):
    host = with_card(A100, style)
    claim = host.run("a", "A100-20C")
    memory.run(lambda turn: turn.fleet.remove(turn.claim("a")))
    assert host.settle().remnants == [("foreign", "A100-20C")]

    host.libvirt.defined["a"] = definition("a", claim.devices[0].address or claim.devices[0].uuid)
    assert adopted(host).skipped == {}
    assert (host.settle().remnants, host.warnings, len(host.sysfs.writes)) == ([], [], 1)
    host.delete("a")
    assert host.settle().sysfs.devices() == {}


def test_evidence_says_which_domain_holds_which_device(with_card):
    host, idle, gone = with_card(A100, "sriov"), str(uuid.uuid4()), str(uuid.uuid4())
    claim = host.run("a", "A100-10C")
    host.sysfs.make(host.gpu, "A100-10C", host.gpu.vfs[3], idle)
    host.libvirt.define(definition("b", gone))
    first = host.admin.evidence("h1")
    evidence, [device] = host.settle(1).admin.evidence("h1"), claim.devices
    assert (evidence.boot_id, evidence.sequence > first.sequence) == ("boot-1", True)
    held = SeenDevice("mdev", device.uuid, device.card, device.address, "A100-10C", "nvidia-471")
    assert [(d.name, d.running, d.claim, d.devices) for d in evidence.domains] == [
        ("a", True, claim.uuid, (held,)),
        ("b", False, None, (SeenDevice("mdev", gone),)),
    ]
    assert [(seen.uuid, seen.address) for seen in evidence.idle] == [(idle, host.gpu.vfs[3])]


def as_nova_left_it(memory, gpu):
    """A host that Placement owns, whose books have an idle device on each VF."""
    names = [f"h1_pci_{vf.replace(':', '_').replace('.', '_')}" for vf in gpu.vfs]

    def put(turn):
        turn.fleet.put(Provider("root", "h1", "root"))
        for name in names:
            turn.fleet.put(Provider(name, name, "root", "root", inventories={"VGPU": Inventory(1)}))
        bindings = tuple(Binding(name, "VGPU", "A100-20C", made=1) for name in names)
        turn.fleet.put(BoundCards("h1", (BoundCard(Card(gpu.address, "A100-40GB"), bindings),)))

    memory.run(put)


def made(memory):
    return [binding.made for binding in memory.fleet.bound["h1"].cards[0].bindings]


def test_on_a_placement_host_the_agent_only_counts_the_mdevs_that_nova_left(new_host, memory):
    host = new_host()
    gpu = host.sysfs.add_gpu("41", A100, "sriov", vfs=2)
    host.sysfs.make(gpu, "A100-20C", gpu.vfs[1], str(uuid.uuid4()))
    for _ in range(2):
        as_nova_left_it(memory, gpu)
        host.settle(1)
        assert made(memory) == [0, 1]
    assert (memory.fleet.host_records, memory.fleet.agents, host.sysfs.writes) == ({}, {}, [])
    host.reboot()
    host.settle()
    assert made(memory) == [0, 0]


def garble(pattern):
    def act(host, _monkeypatch):
        for path in host.sysfs.top.glob(f"devices/pci/{pattern}"):
            path.write_text("?")

    return act


def deny_listing(ending):
    def act(host, monkeypatch):
        entries = host.sysfs.entries
        monkeypatch.setattr(
            host.sysfs, "entries", lambda path: refuse(errno.EIO) if path.endswith(ending) else entries(path)
        )

    return act


def break_nvml(host, _monkeypatch):
    host.library.failure = pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH


def ignore_it(host, _monkeypatch):
    host.hardware.context.settings.cards.append(CardRule(match="*", ignore=True))


BLINDNESS = {
    "no type is readable": ("sriov", garble("*/mdev_supported_types/*/available_instances")),
    "its own type is not": ("sriov", garble("*/mdev_supported_types/nvidia-472/available_instances")),
    "its parent cannot be listed": ("sriov", deny_listing("0000:41:00.5")),
    "the parents cannot be listed": ("sriov", deny_listing("mdev_bus")),
    "NVML fails": ("sriov", break_nvml),
    "a rule ignores the card": ("sriov", ignore_it),
    "its function is unreadable": ("vendor", garble("0000:41:00.5/nvidia/current_vgpu_type")),
    "no function is readable": ("vendor", garble("*/nvidia/current_vgpu_type")),
    "NVML fails under vendor VFIO": ("vendor", break_nvml),
}


@pytest.mark.parametrize("blindness", BLINDNESS)
def test_on_a_placement_host_what_cannot_be_read_still_counts(new_host, memory, monkeypatch, blindness):
    host, (style, blind) = new_host(nvml="NVML" in blindness), BLINDNESS[blindness]
    gpu = host.sysfs.add_gpu("41", A100, style, vfs=2)
    host.sysfs.make(gpu, "A100-20C", gpu.vfs[1], str(uuid.uuid4()) if style == "sriov" else None)
    as_nova_left_it(memory, gpu)
    host.settle()
    with host.environment.locked_state() as state:
        state.types.clear()
    blind(host, monkeypatch)
    host.settle(1)
    assert made(memory) == [0, 1]


@pytest.mark.parametrize("style", ["classic", "sriov"])
def test_evidence_does_not_call_an_mdev_missing_because_its_card_was_skipped(with_card, style):
    host = with_card(A100, style, nvml=True)
    [device] = host.run("a", "A100-20C").devices
    break_nvml(host, None)
    [domain] = host.settle(1).admin.evidence("h1").domains
    assert domain.devices == (SeenDevice("mdev", device.uuid, device.card, device.address),)


def test_an_agent_for_evidence_only_registers_nothing(with_card, memory):
    host = with_card(T4, settings={"evidence_only": True})
    assert (host.admin.evidence("h1").host, memory.fleet.providers) == ("h1", {})


def test_a_silent_host_takes_nothing_new_and_keeps_its_claims(with_card, memory, tmp_path):
    async def at_once(work):
        return work()

    def pass_time(seconds, heard=()):
        for _ in range(int(seconds / ROLL_SECONDS)):
            memory.now += ROLL_SECONDS
            for host in heard:
                host.agent.step()
            asyncio.run(roll_of(memory).call(memory))

    memory.store = Store.open(str(tmp_path / "sightings.db"))
    memory.around = SimpleNamespace(
        stopwatch=memory.stopwatch, time_worked=memory.time_worked, now=lambda: memory.now, aside=at_once
    )
    quiet, lively = with_card(T4), with_card(T4, name="h2")
    quiet.admin.put_host("agentless", declared())
    quiet.run("a", "T4-4Q")

    pass_time(ROLL_SECONDS)
    memory.now += 3600  # The server was away, which says nothing of the hosts.
    pass_time(limits.SILENT_SECONDS, heard=[lively])
    assert not quiet.view.agent.silent
    pass_time(2 * ROLL_SECONDS, heard=[lively])
    assert [host.agent and host.agent.silent for host in quiet.admin.hosts()] == [None, True, False]
    with pytest.raises(NoFit, match="silent"):
        quiet.claim("b", "T4-4Q")
    assert quiet.admin.get_claim("a").state == "active"
    quiet.settle().run("b", "T4-4Q")
    memory.store.close()


def adopted(host, **options):
    return adopt(host.admin, host.hardware, {}, host.libvirt, **{"names": [], **options})


@pytest.fixture
def lived_in(new_host):
    """A host with VMs from before Earmark."""
    host, mdev = new_host(), str(uuid.uuid4())
    classic, vendor = host.sysfs.add_gpu("3b", T4), host.sysfs.add_gpu("41", A100, "vendor")
    host.sysfs.add_function("0000:81:00.0", "0x10de", "0x26b9", driver="vfio-pci")
    host.sysfs.add_function("0000:05:00.0", "0x8086", "0x1572", kind="0x020000")
    host.sysfs.make(classic, "T4-4Q", uuid=mdev)
    host.sysfs.make(vendor, "A100-20C", vendor.vfs[2])
    for xml in (
        definition("desk", mdev, "0000:05:00.0"),
        definition("train", vendor.vfs[2], "0000:81:00.0", memory_mib=300_000),
        definition("web"),
    ):
        host.libvirt.start(host.libvirt.define(xml))
    host.libvirt.define(definition("a copy", mdev))
    host.libvirt.define(definition("broken", str(uuid.uuid4())))
    return host.settle()


def test_existing_vms_become_claims_whether_or_not_they_fit(lived_in):
    host = lived_in
    room, devices = host.view.available, host.sysfs.devices()
    assert (len(host.remnants), room["L40S"]) == (3, 0)
    assert len(adopted(host, dry_run=True, names=["desk"]).claims) == 1
    assert list(host.admin.claims()) == []

    claims, skipped = adopted(host)
    assert {claim.name: [device.profile for device in claim.devices] for claim in claims} == {
        "desk": ["T4-4Q"], "train": ["A100-20C", "L40S"], "web": [],
    }  # fmt: skip
    assert ("already taken" in skipped["a copy"], "does not exist" in skipped["broken"]) == (True, True)
    assert (host.remnants, host.settle().remnants, host.view.available) == ([], [], room)
    assert (host.view.used, adopted(host).claims) == ({"VCPU": 6, "MEMORY_MB": 302_048}, [])

    host.reboot()
    host.sysfs.enable(host.sysfs.gpus["0000:41:00.0"])
    assert host.settle().sysfs.devices() == devices
    host.libvirt.start("train")
    with pytest.raises(StartFailed, match="belongs to the claim desk"):
        host.libvirt.start("a copy")


def test_an_adoption_that_was_cut_short_finishes_at_the_next_run(lived_in, monkeypatch):
    monkeypatch.setattr(lived_in.libvirt, "mark", lambda *_: None)
    [first] = adopted(lived_in, names=["train"]).claims
    monkeypatch.undo()
    assert [claim.uuid for claim in adopted(lived_in, names=["train"]).claims] == [first.uuid]


def test_adoption_names_what_is_in_its_way(lived_in, new_host):
    lived_in.admin.claim("web", {"resources": {"VCPU": 1}})
    assert "different claim named 'web'" in adopted(lived_in, names=["web"]).skipped["web"]
    assert adopted(lived_in, names=["web"], prefix="h1-").claims[0].name == "h1-web"
    with pytest.raises(NotFound, match="no domain named 'wbe'"):
        adopted(lived_in, names=["wbe"])
    with pytest.raises(Conflict, match="Start its agent first"):
        adopted(new_host("h2"))


def test_a_vm_whose_vf_has_lost_its_type_is_not_adopted_without_it(with_card):
    host = with_card(A100, "vendor")
    host.libvirt.define(definition("stopped", host.gpu.vfs[0]))
    adoption = adopted(host)
    assert adoption.claims == []
    assert f"{host.gpu.vfs[0]} does not exist now" in adoption.skipped["stopped"]


def lose_the_functions(host, _monkeypatch):
    host.sysfs.reboot()


@pytest.mark.parametrize(
    "blind",
    [break_nvml, garble("*/nvidia/current_vgpu_type"), lose_the_functions],
    ids=["NVML", "sysfs", "boot"],
)
def test_the_vf_of_a_skipped_card_is_not_taken_for_a_nics(with_card, monkeypatch, blind):
    host = with_card(A100, "vendor", nvml=True)
    host.sysfs.make(host.gpu, "A100-20C", host.gpu.vfs[0])
    host.libvirt.define(definition("train", host.gpu.vfs[0]))
    blind(host, monkeypatch)
    claims, skipped = adopted(host)
    assert claims == []
    assert host.gpu.vfs[0] in skipped["train"]


def test_a_whole_gpu_that_was_not_discovered_is_left_out_only_by_a_rule(with_card):
    host, address = with_card(T4), "0000:81:00.0"
    host.sysfs.add_function(address, "0x10de", "0x26b9", driver="nouveau")  # until libvirt starts the VM
    host.libvirt.define(definition("stopped", address))
    assert "did not discover" in adopted(host).skipped["stopped"]
    host.hardware.context.settings.cards.append(CardRule(match=address, ignore=True))
    assert [claim.devices for claim in adopted(host).claims] == [[]]


def test_a_nics_vf_is_left_out_unless_a_rule_offers_it(with_card, monkeypatch):
    host, nic, vf = with_card(T4, settings={"nics": False}), "0000:05:00.0", "0000:05:00.1"
    host.sysfs.add_function(nic, "0x8086", "0x1572", kind="0x020000")
    host.sysfs.add_function(vf, "0x8086", "0x154c", kind="0x020000", card=nic)
    host.libvirt.define(definition("router", vf))
    assert [claim.devices for claim in adopted(host, dry_run=True).claims] == [[]]
    host.hardware.context.settings.cards.append(CardRule(match=nic, mode="vf"))
    deny_listing(nic)(host, monkeypatch)
    assert "did not discover" in adopted(host).skipped["router"]
