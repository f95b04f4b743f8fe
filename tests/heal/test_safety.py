"""What must never be lost, whatever fails or changes during a run."""

import pytest

from earmark.core.model import SeenDevice
from earmark.errors import InvalidInput
from earmark.openstack.heal.api import CloudError
from earmark.openstack.heal.journal import changes_in
from tests.heal.fake_cloud import BANDWIDTH, BASE, HOST, NODE, STATE, TASK, Refusal, gpu
from tests.heal.running import doubts, kinds

VGPU = {"VGPU": 1}
WANTS_VGPU = {"resources:VGPU": "1"}


def orphan_on(cloud, host, **fields):
    uuid = cloud.uuid()
    cloud.hold(uuid, {host: BASE}, **fields)
    return uuid


def failing(cloud, test, status=500):
    def before(call):
        if test(call):
            raise Refusal(status, "It broke")

    cloud.before = before


def once(cloud, test, action):
    def before(call):
        if test(call):
            cloud.before = lambda call: None
            action()

    cloud.before = before


def is_write(call):
    return (call.method, call.service) == ("POST", "placement")


def test_what_nothing_accounts_for_survives_a_forced_repair(cloud, run):
    cloud.host("h1", gpus=1)
    others = {
        cloud.provider("h1_0000:05:00.0", "h1", CUSTOM_PCI_8086_1572=2): {"CUSTOM_PCI_8086_1572": 1},
        cloud.provider("bridge", "h1", **{BANDWIDTH: 100}): {BANDWIDTH: 10},
        cloud.provider("licences", CUSTOM_SEAT=5): {"CUSTOM_SEAT": 1},
        gpu("h1", 0): VGPU,
    }
    server = cloud.boot("h1", {"pci_passthrough:alias": "nic:1"}, root=BASE | {"VCPU": 1}, on=others)
    assert run.heal(instance=server, force=True).code == 0
    assert cloud.held(server) == {"h1": BASE} | others


def test_the_bandwidth_of_a_port_that_is_being_attached_is_kept(cloud, run):
    cloud.provider("bridge", cloud.host("h1"), **{BANDWIDTH: 100})
    server = cloud.boot("h1", on={"bridge": {BANDWIDTH: 30}})
    cloud.port(server, {"resources": {BANDWIDTH: 10}}, "bridge")
    report = run.heal(instance=server, force=True)
    assert (kinds(report), cloud.writes) == (["wrong_amount"], [])
    assert kinds(run.heal(skip_ports=True)) == []


@pytest.mark.parametrize("busy", [{TASK: "rebuilding"}, {STATE: "resized"}, {STATE: "building"}, "queued"])
def test_a_server_in_a_task_or_a_move_is_skipped(cloud, run, busy):
    server = cloud.boot(cloud.host("h1"), root={})
    if busy == "queued":
        cloud.migration(server, "h1", None, busy, "live-migration")
    else:
        cloud.update(server, busy)
    report = run.heal(instance=server, force=True)
    assert ([each.status for each in report.outcomes], report.code, cloud.writes) == (["skipped"], 4, [])


def test_only_untyped_consumers_and_novas_types_are_deleted(cloud, run):
    cloud.host("h1", CUSTOM_LEASE=5)
    for kind in ("unknown", "INSTANCE", "MIGRATION"):
        orphan_on(cloud, "h1", consumer_type=kind)
    others = [orphan_on(cloud, "h1", consumer_type=kind) for kind in ("EARMARK", "CONTAINER")]
    others.append(cloud.uuid())
    cloud.hold(others[-1], {"h1": {"CUSTOM_LEASE": 1}})
    right = cloud.books()

    assert run.audit(delete=True).code == 4
    assert list(cloud.consumers) == others
    assert run.undo().code == 0
    assert cloud.books() == right


def test_a_soft_deleted_server_keeps_its_allocation(cloud, run):
    cloud.update(cloud.boot(cloud.host("h1")), {STATE: "soft-delete"})
    assert (run.audit(delete=True).code, cloud.writes) == (0, [])


def hide_extra_specs(cloud):
    for server in cloud.servers.values():
        del server["flavor"]["extra_specs"]


BLINDNESS = {
    "a cell is down": lambda cloud: cloud.down_cell.add("h2"),
    "a cell goes down after the survey": lambda cloud: once(
        cloud, lambda call: [each.path for each in cloud.calls].count("/os-services") == 3,
        lambda: cloud.down_cell.add("h2"),
    ),
    "a page of servers fails": lambda cloud: failing(
        cloud, lambda call: call.path == "/servers/detail" and "marker" in call.query
    ),
    "migrations fail": lambda cloud: failing(cloud, lambda call: call.path == "/os-migrations"),
    "a provider fails": lambda cloud: failing(cloud, lambda call: cloud.uuids["h2"] in call.path),
    "the token sees one project": lambda cloud: failing(cloud, lambda call: "/detail" in call.path, 403),
    "the token sees no specs": hide_extra_specs,
    "nova is too old to show cells": lambda cloud: cloud.versions.update(compute=(2, 60)),
    "it is another nova": lambda cloud: (cloud.nodes.clear(), cloud.servers.clear()),
}  # fmt: skip


@pytest.mark.parametrize("blindness", BLINDNESS)
def test_nothing_is_deleted_without_a_full_view(cloud, run, blindness):
    cloud.page = 2
    for host in ("h1", "h2"):
        cloud.host(host)
        cloud.boot(host)
        cloud.boot(host)
    orphan_on(cloud, "h1")
    BLINDNESS[blindness](cloud)

    report = run.audit(delete=True)

    assert cloud.writes == []
    assert report.code in (1, 3)
    assert "missing" not in kinds(report)


def test_servers_in_the_cells_that_are_up_are_still_healed(cloud, run):
    server = cloud.boot(cloud.host("h1"), root={})
    cloud.boot(cloud.host("h2"))
    cloud.down_cell.add("h2")
    assert run.heal().code == 255
    assert cloud.held(server) == {"h1": BASE}


def test_an_orphan_whose_domain_still_runs_is_kept(cloud, run):
    ghost = cloud.boot(cloud.host("h1", gpus=1), WANTS_VGPU, on={gpu("h1", 0): VGPU})
    cloud.delete(ghost, leak=True)
    report = run.audit(cloud.evidence("h1", also=[ghost]), delete=True)
    assert (report.code, cloud.writes) == (3, [])
    assert "running" in doubts(report)[ghost]


def test_a_failed_live_migration_frees_the_other_end_only_on_evidence(cloud, run):
    server = cloud.boot(cloud.host("h1"), root={})
    cloud.hold(server, {cloud.host("h2"): BASE})
    cloud.hold(cloud.migration(server, "h1", "h2", "error", "live-migration"), {"h1": BASE})
    assert "either end" in doubts(run.heal())[server]
    assert cloud.writes == []
    assert run.heal(cloud.evidence("h1")).code == 0
    assert cloud.books().keys() == {server}
    assert cloud.held(server) == {"h1": BASE}


def test_a_migration_that_holds_the_servers_only_allocation_hands_it_back(cloud, run):
    server = cloud.boot(cloud.host("h1", gpus=2, slots=1), WANTS_VGPU, root={})
    right = {"h1": BASE, gpu("h1", 1): VGPU}
    cloud.hold(cloud.migration(server, "h1", None, "error"), right)
    assert (run.audit(delete=True).code, cloud.writes) == (3, [])
    assert run.heal().code == 0
    assert (list(cloud.consumers), cloud.held(server)) == ([server], right)


def test_two_servers_that_have_each_others_gpu_swap_in_one_write(cloud, run):
    cloud.host("h1", gpus=2, slots=1)
    servers = [cloud.boot("h1", WANTS_VGPU, on={gpu("h1", n): VGPU}) for n in (0, 1)]
    right = cloud.books()
    for number, server in enumerate(servers):
        cloud.hold(server, {"h1": BASE, gpu("h1", 1 - number): VGPU})
    assert [each.status for each in run.heal(cloud.evidence("h1"), dry_run=True).outcomes] == ["repaired"] * 2
    assert cloud.writes == []
    assert run.heal(cloud.evidence("h1")).code == 0
    assert cloud.books() == right


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_repair_that_does_not_fit_fails_and_the_others_go_on(cloud, run, dry_run):
    crowded = cloud.boot(cloud.host("h1", VCPU=2), root={})
    orphan_on(cloud, "h1")
    other = cloud.boot(cloud.host("h2"), root={})
    report = run.heal(dry_run=dry_run)
    assert {each.verdict.uuid: each.status for each in report.outcomes} == {
        crowded: "failed",
        other: "repaired",
    }
    assert report.code == 3


def test_a_server_deleted_during_its_repair_leaves_no_orphan(cloud, run):
    server = cloud.boot(cloud.host("h1"), root={})
    once(cloud, is_write, lambda: cloud.delete(server))
    assert run.heal().code == 4
    assert cloud.consumers == {}


def test_what_changes_during_an_audit_is_no_finding(cloud, run):
    leaving, moving = cloud.boot(cloud.host("h1")), cloud.boot("h1")
    cloud.host("h2")

    def change():
        cloud.delete(leaving)
        cloud.boot("h1")
        cloud.hold(moving, {"h2": BASE})
        cloud.update(moving, {HOST: "h2", NODE: "h2"})

    once(cloud, lambda call: call.service == "placement", change)
    assert kinds(run.audit()) == []


@pytest.fixture
def unbound(cloud):
    """A server with two ports that have lost their allocations and their bindings."""
    cloud.provider("bridge", cloud.host("h1"), **{BANDWIDTH: 100})
    server = cloud.boot("h1")
    return [cloud.port(server, {"resources": {BANDWIDTH: 10}}, None) for _ in range(2)]


def test_ports_roll_back_when_the_allocation_is_refused(cloud, run, unbound):
    before = cloud.books()
    failing(cloud, is_write, 403)
    assert run.heal().code == 3
    assert len(cloud.writes) == 5
    assert cloud.books() == before
    assert changes_in(run.journal) == []


def test_a_token_that_may_not_write_ports_stops_the_run_before_its_first_change(cloud, run, unbound):
    cloud.boot(cloud.host("h2"), root={})
    cloud.token_roles = frozenset({"admin"})
    before = cloud.books()
    report = run.heal()
    assert (report.code, "role `service`" in report.warnings[0]) == (6, True)
    assert (cloud.books(), run.journal.exists()) == (before, False)
    assert run.heal(skip_ports=True).code == 0


def test_an_older_neutron_lets_an_administrator_write_ports(cloud, run, unbound):
    cloud.token_roles = frozenset({"admin"})
    cloud.port_writers = "admin"
    assert run.heal().code == 0
    assert kinds(run.audit()) == []
    healed = cloud.books()
    cloud.port_writers = "service"
    assert (run.undo().code, cloud.books()) == (6, healed)


def test_the_first_port_rolls_back_when_the_second_fails(cloud, run, unbound):
    before = cloud.books()
    failing(cloud, lambda call: call.method == "PUT" and unbound[1] in call.path)
    assert run.heal().code == 6
    assert cloud.books() == before


def test_a_rollback_that_fails_says_so_and_undo_finishes_it(cloud, run, unbound):
    before = cloud.books()
    failing(cloud, lambda call: call.method != "GET" and len(cloud.writes) > 2)
    assert run.heal().code == 7
    cloud.before = lambda call: None
    assert run.undo().code == 0
    assert cloud.books() == before


@pytest.mark.parametrize("how", ["fails", "is not in the catalogue", "hides bindings"])
def test_no_server_is_healed_without_its_ports_unless_asked(cloud, run, unbound, how):
    (server,) = cloud.servers
    cloud.hold(server, {})
    if how == "fails":
        failing(cloud, lambda call: call.service == "network")
    elif how == "hides bindings":
        cloud.ports = {uuid: {"id": uuid, "device_id": server} for uuid in unbound}
    else:
        cloud.lacks = {"network"}
    assert (run.heal().code, cloud.writes) == (5, [])
    assert run.heal(skip_ports=True).code == 0
    assert cloud.held(server) == {"h1": BASE}


def test_nothing_is_lowered_while_cyborg_cannot_be_read(cloud, run):
    cloud.host("h1", gpus=1)
    cloud.boot("h1", WANTS_VGPU | {"accel:device_profile": "vgpu"}, on={gpu("h1", 0): {"VGPU": 2}})
    failing(cloud, lambda call: call.service == "accelerator")
    assert (run.heal().code, cloud.writes) == (8, [])


def test_a_write_whose_answer_is_lost_keeps_its_ports(cloud, run, unbound):
    send = cloud.send

    def lose_the_answer(call):
        reply = send(call)
        if is_write(call):
            raise CloudError("placement", "The connection was reset.")
        return reply

    cloud.send = lose_the_answer
    assert run.heal().code == 0
    assert kinds(run.audit()) == []


def test_the_journal_is_on_disk_before_any_change_and_a_crash_can_be_undone(cloud, run, unbound):
    before = cloud.books()

    def crash():
        raise KeyboardInterrupt

    once(cloud, is_write, crash)
    with pytest.raises(KeyboardInterrupt):
        run.heal()
    assert cloud.books() != before
    with run.journal.open("ab") as file:
        file.write(b'{"record":"res')

    assert [run.undo().code for _ in range(2)] == [0, 4]
    assert cloud.books() == before


def test_nothing_is_written_without_a_journal(cloud, run, unbound, tmp_path):
    run.journal = tmp_path / "no such folder" / "journal"
    with pytest.raises(InvalidInput, match="cannot be written"):
        run.heal()
    assert cloud.writes == []


def test_undo_keeps_what_has_changed_since(cloud, run):
    moved, still = cloud.boot(cloud.host("h1"), root={}), cloud.boot("h1", root={})
    run.heal()
    cloud.hold(moved, {cloud.host("h2"): BASE})
    assert run.undo().code == 3
    assert (cloud.held(moved), cloud.held(still)) == ({"h2": BASE}, {})


def test_undo_leaves_an_equal_allocation_that_nova_wrote_first(cloud, run):
    server = cloud.boot(cloud.host("h1"), root={})
    once(cloud, is_write, lambda: cloud.hold(server, {"h1": BASE}))
    assert run.heal().code == 4
    assert run.undo().code == 4
    assert cloud.held(server) == {"h1": BASE}


def test_an_mdev_whose_parent_has_no_provider_is_not_charged_to_another(cloud, run):
    server = cloud.boot(cloud.host("h1", gpus=1), WANTS_VGPU, root={})
    cloud.devices[server] = [SeenDevice("mdev", cloud.uuid(), "0000:c1:00.0")]
    assert (run.heal(cloud.evidence("h1")).code, cloud.writes) == (8, [])


def test_a_listed_server_that_answers_404_is_no_orphan(cloud, run):
    server = cloud.boot(cloud.host("h1"), root=BASE | {"VCPU": 1})
    failing(cloud, lambda call: call.path == f"/servers/{server}", 404)
    assert (run.heal().code, cloud.writes) == (4, [])


def test_undo_waits_for_a_server_in_a_task(cloud, run):
    server = cloud.boot(cloud.host("h1"), root={})
    run.heal()
    cloud.update(server, {TASK: "migrating"})
    assert (run.undo().code, cloud.held(server)) == (3, {"h1": BASE})


def test_a_port_that_someone_has_just_bound_keeps_that_binding(cloud, run, unbound):
    other = cloud.uuids[cloud.provider("other", "h1", **{BANDWIDTH: 100})]
    profile = cloud.ports[unbound[0]]["binding:profile"]
    once(cloud, lambda call: call.path == f"/ports/{unbound[0]}", lambda: profile.update(allocation=other))
    del cloud.ports[unbound[1]]
    assert run.heal(preferred=["bridge"]).code == 0
    assert cloud.ports[unbound[0]]["binding:profile"]["allocation"] == other
    assert cloud.held(*cloud.servers) == {"h1": BASE, "other": {BANDWIDTH: 10}}


def test_a_failed_retry_does_not_settle_where_a_failed_live_migration_left_the_guest(cloud, run):
    server = cloud.boot(cloud.host("h1"), on={cloud.host("h2"): BASE})
    cloud.migration(server, "h1", "h2", "error", "live-migration")
    cloud.migration(server, "h1", None, "error", "live-migration")
    assert "either end" in doubts(run.audit(delete=True))[server]
    assert cloud.writes == []


def test_what_a_failed_move_holds_is_handed_back_after_a_failed_retry_too(cloud, run):
    right = {"h1": BASE, cloud.provider("h1_0000:05:00.0", cloud.host("h1"), CUSTOM_NIC=2): {"CUSTOM_NIC": 1}}
    server = cloud.boot("h1", {"pci_passthrough:alias": "nic:1"}, root={})
    cloud.hold(cloud.migration(server, "h1", None, "error"), right)
    cloud.migration(server, "h1", None, "error")
    assert run.heal().code == 0
    assert (cloud.held(server), list(cloud.consumers)) == (right, [server])


def test_a_server_in_error_on_a_host_with_no_node_is_no_orphan(cloud, run):
    cloud.update(cloud.boot(cloud.host("h1")), {STATE: "error", NODE: None})
    assert (run.audit(delete=True).code, cloud.writes) == (0, [])


def test_an_mdev_whose_parent_has_another_class_is_not_charged_to_the_only_other_gpu(cloud, run):
    cloud.provider(gpu("h1", 1), cloud.host("h1", gpus=1), CUSTOM_VGPU_LARGE=1)
    server = cloud.boot("h1", WANTS_VGPU)
    cloud.devices[server].append(SeenDevice("mdev", cloud.uuid(), "0000:82:00.0"))
    assert (run.heal(cloud.evidence("h1")).code, cloud.writes) == (8, [])


def test_a_gpu_that_gets_its_inventory_during_the_run_is_not_ruled_out(cloud, run):
    late = cloud.uuids[cloud.provider(gpu("h1", 1), cloud.host("h1", gpus=1))]
    cloud.boot("h1", WANTS_VGPU)
    once(
        cloud,
        lambda call: call.path == "/os-server-groups",
        lambda: cloud.providers[late].update(inventories={"VGPU": {"total": 4}}),
    )
    assert (run.heal().code, cloud.writes) == (8, [])


def test_a_migration_that_one_listing_missed_keeps_its_source(cloud, run):
    cloud.host("h1")
    server = cloud.boot(cloud.host("h2"))
    cloud.hold(cloud.migration(server, "h1", "h2", "running", "live-migration"), {"h1": BASE})
    # Nova leaves out in silence a cell that times out.
    missed, cloud.migrations = cloud.migrations, []

    def recover(call):
        if "in_tree" in (call.query or {}):
            cloud.migrations = missed

    cloud.before = recover
    run.audit(delete=True, provider="h1")
    assert cloud.writes == []
