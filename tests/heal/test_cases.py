"""Public bug reports, each with its right outcome."""

import pytest

from earmark.core.model import SeenDevice
from tests.heal.fake_cloud import BANDWIDTH, BASE, HOST, NODE, STATE, gpu
from tests.heal.running import doubts, kinds

VGPU = {"VGPU": 1}


@pytest.fixture
def nested(cloud):
    """Two servers of each kind that LP 1939020 names, each on the second of two providers."""
    cloud.host("h1", gpus=2)
    cloud.profiles["fpga"] = [{"resources:FPGA": "1"}]
    for number in (0, 1):
        cloud.provider(f"fpga{number}", "h1", FPGA=2)
        cloud.provider(f"bridge{number}", "h1", **{BANDWIDTH: 1000})
    servers = []
    for _ in range(2):
        servers.append(cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", 1): VGPU}))
        servers.append(cloud.boot("h1", {"resources1:VGPU": "1"}, on={gpu("h1", 1): VGPU}))
        servers.append(cloud.boot("h1", {"accel:device_profile": "fpga"}, on={"fpga1": {"FPGA": 1}}))
        cloud.bind(servers[-1], "fpga", "fpga1")
        servers.append(cloud.boot("h1", on={"bridge1": {BANDWIDTH: 100}}))
        cloud.port(servers[-1], {"resources": {BANDWIDTH: 100}}, "bridge1")
    return servers


def test_nested_allocations_return_on_the_provider_in_use_and_force_drops_none_f5(cloud, run, nested):
    right = cloud.books()
    for server in nested[:4]:
        cloud.hold(server, {})

    assert run.heal(cloud.evidence("h1")).code == 0
    assert cloud.books() == right
    assert {uuid for call in cloud.writes for uuid in call.body} == set(nested[:4])

    cloud.calls.clear()
    assert [run.heal(instance=server, force=True).code for server in nested] == [0] * 8
    assert cloud.writes == []


def test_a_gpu_is_never_guessed_and_the_report_names_the_host_f5(cloud, run, nested):
    for server in nested[:4]:
        cloud.hold(server, {})

    report = run.heal()

    assert report.code == 8
    assert list(doubts(report)) == nested[:2]
    assert all("`earmark agent evidence` on h1" in doubt for doubt in doubts(report).values())
    assert [bool(cloud.held(server)) for server in nested[:4]] == [False, False, True, True]
    assert run.heal(instance=nested[0], force=True).code == 8
    assert cloud.held(nested[0]) == {}


@pytest.mark.parametrize("service_deleted", [False, True])
def test_an_evacuation_leaves_nothing_on_the_dead_host_c14(cloud, run, service_deleted):
    cloud.host("h1", gpus=2)
    cloud.host("h2", gpus=2)
    server = cloud.boot("h2", {"resources:VGPU": "1"}, on={gpu("h2", 1): VGPU})
    right = cloud.held(server)
    cloud.hold(server, right | {"h1": BASE, gpu("h1", 0): VGPU})
    cloud.migration(server, "h1", "h2", "done", "evacuation")
    if service_deleted:
        del cloud.nodes["h1"]

    found = run.audit()
    assert (found.code, kinds(found), found.findings[0].host) == (3, ["leaked_by_evacuation"], "h1")
    assert run.audit(delete=True).code == 4
    assert cloud.held(server) == right


@pytest.mark.parametrize("books", ["reverted to the source", "kept by the migration", "at both ends"])
def test_the_books_follow_a_resize_that_failed_after_arrival_c15(cloud, run, books):
    cloud.host("h1")
    cloud.host("h2")
    larger = BASE | {"VCPU": 4}
    server = cloud.boot("h2", root=larger, vcpus=4)
    cloud.update(server, {STATE: "error"})
    migration = cloud.migration(server, "h1", "h2", "error", "resize")
    if books != "at both ends":
        cloud.hold(server, {"h1": BASE} if books == "reverted to the source" else {})
    if books != "reverted to the source":
        cloud.hold(migration, {"h1": BASE})

    assert run.heal().code == 0

    assert cloud.held(server) == {"h2": larger}
    assert list(cloud.consumers) == [server]


@pytest.mark.parametrize("moment", ["after the survey", "after the second look", "as the write is sent"])
def test_a_stale_repair_never_erases_a_server_that_has_just_landed_c16(cloud, run, moment):
    cloud.host("h1")
    cloud.host("h2", gpus=1, slots=1)
    server = cloud.boot("h1", {"resources:VGPU": "1"})
    cloud.update(server, {HOST: None, NODE: None, STATE: "shelved_offloaded"})
    landed = {"h2": BASE, gpu("h2", 0): VGPU}

    def unshelve(call):
        paths = [each.path for each in cloud.calls]
        if {
            "after the survey": call.path == "/os-server-groups",
            "after the second look": paths.count("/os-services") == 3,
            "as the write is sent": call.method == "POST",
        }[moment]:
            cloud.before = lambda call: None
            cloud.hold(server, landed)
            cloud.update(server, {HOST: "h2", NODE: "h2", STATE: "active"})

    cloud.before = unshelve
    report = run.audit(delete=True)

    assert cloud.held(server) == landed
    assert len(cloud.writes) == (0 if moment == "after the survey" else 1)
    assert report.code == 0


def test_only_the_orphan_is_listed_and_deleting_twice_changes_nothing_more_c17(cloud, run):
    cloud.host("h1", gpus=2)
    cloud.host("h2")
    cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", 0): VGPU})
    moving = cloud.boot("h2")
    cloud.hold(cloud.migration(moving, "h1", "h2", "post-migrating"), {"h1": BASE})
    right = cloud.books()
    orphan = cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", 1): VGPU})
    cloud.delete(orphan, leak=True)

    found = run.audit()
    assert [(f.kind, f.claim, f.host) for f in found.findings] == [("orphaned", orphan, "h1")]
    assert "404" in found.findings[0].proof
    assert (found.code, cloud.writes) == (3, [])

    assert [run.audit(delete=True).code for _ in range(2)] == [4, 0]
    assert cloud.books() == right
    assert len(cloud.writes) == 1


def test_a_card_lost_in_a_reboot_is_flagged_and_not_freed_c21(cloud, run):
    cloud.host("h1")
    card = cloud.provider("h1_0000:3b:00.0", "h1", PGPU=1)
    cloud.profiles["gpu"] = [{"resources:PGPU": "1"}]
    server = cloud.boot("h1", {"accel:device_profile": "gpu"}, on={card: {"PGPU": 1}})
    cloud.bind(server, "gpu", card, bus="3b")
    cloud.devices[server] = [SeenDevice("card", card="0000:3b:00.0", address="0000:3b:00.0")]
    assert kinds(run.audit(cloud.evidence("h1"))) == []

    cloud.devices[server] = []
    found = run.audit(cloud.evidence("h1"), delete=True)
    run.heal(cloud.evidence("h1"), instance=server, force=True)

    assert [(f.kind, f.claim) for f in found.findings] == [("not_attached", server)]
    assert card in found.findings[0].detail
    assert cloud.writes == []
