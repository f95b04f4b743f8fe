"""Findings about hosts and groups, the matching of evidence to hosts, and what an audit costs."""

import pytest
from msgspec.structs import replace

from earmark.core.model import SeenDevice
from tests.heal.fake_cloud import BANDWIDTH, BASE, FakeCloud, gpu
from tests.heal.running import Operator, kinds


def vgpu_server(cloud, host="h1", number=0):
    return cloud.boot(host, {"resources:VGPU": "1"}, on={gpu(host, number): {"VGPU": 1}})


def test_one_mdev_in_two_domains(cloud, run):
    cloud.host("h1", gpus=1)
    first, second = vgpu_server(cloud), vgpu_server(cloud)
    cloud.devices[second] = cloud.devices[first]
    (finding,) = run.audit(cloud.evidence("h1")).findings
    assert finding.kind == "shared_device"
    assert first in finding.proof
    assert second in finding.proof


def test_a_vgpu_that_the_host_no_longer_has_is_not_attached(cloud, run):
    cloud.host("h1", gpus=2)
    cloud.devices[vgpu_server(cloud)] = [SeenDevice("mdev", cloud.uuid())]
    assert (kinds(run.heal(cloud.evidence("h1"))), cloud.writes) == (["not_attached"], [])


@pytest.mark.parametrize("known_to_nova", [True, False])
def test_a_device_that_nothing_claims(cloud, run, known_to_nova):
    cloud.host("h1", gpus=1)
    uuid = cloud.boot("h1") if known_to_nova else cloud.uuid()
    cloud.devices[uuid] = [SeenDevice("mdev", cloud.uuid(), "0000:81:00.0")]
    report = run.audit(cloud.evidence("h1", also=[] if known_to_nova else [uuid]))
    assert [(finding.kind, finding.claim) for finding in report.findings] == [("not_claimed", uuid)]


def test_an_mdev_on_a_vf_is_charged_to_that_vf(cloud, run):
    cloud.host("h1")
    vfs = [cloud.provider(f"h1_pci_0000_81_00_{number}", "h1", VGPU=1) for number in (4, 5)]
    server = cloud.boot("h1", {"resources:VGPU": "1"}, on={vfs[0]: {"VGPU": 1}})
    cloud.devices[server] = [SeenDevice("mdev", cloud.uuid(), "0000:81:00.0", "0000:81:00.5")]
    assert kinds(run.heal(cloud.evidence("h1"))) == ["wrong_provider"]
    assert cloud.held(server) == {"h1": BASE, vfs[1]: {"VGPU": 1}}


def test_a_provider_over_capacity(cloud, run):
    cloud.host("h1", gpus=1, slots=1)
    vgpu_server(cloud), vgpu_server(cloud)
    assert [(finding.kind, finding.host) for finding in run.audit().findings] == [("over_capacity", "h1")]


@pytest.mark.parametrize(
    ("policy", "rules", "hosts", "broken"),
    [
        ("anti-affinity", {}, "aa", True),
        ("anti-affinity", {}, "ab", False),
        ("anti-affinity", {"max_server_per_host": "2"}, "aab", False),
        ("soft-anti-affinity", {}, "aa", False),
        ("affinity", {}, "ab", True),
        ("affinity", {}, "aa", False),
    ],
)
def test_server_groups(cloud, run, policy, rules, hosts, broken):
    cloud.host("a"), cloud.host("b")
    members = [cloud.boot(host) for host in hosts]
    cloud.groups.append({"id": "g1", "name": "db", "policy": policy, "rules": rules, "members": members})
    assert kinds(run.audit()) == (["broken_group"] if broken else [])


@pytest.mark.parametrize(
    ("nodes", "reported", "used"),
    [
        (["h1.a.example"], "h1", True),
        (["h1"], "h1.a.example", True),
        (["h1.a.example"], "h1.b.example", False),
        (["h1.a.example", "h1.b.example"], "h1", False),
    ],
)
def test_evidence_is_matched_by_a_short_name_only_if_that_is_unique(cloud, run, nodes, reported, used):
    for node in nodes:
        cloud.host(node, gpus=2)
    cloud.hold(vgpu_server(cloud, nodes[0]), {})
    report = run.heal(replace(cloud.evidence(nodes[0]), host=reported))
    assert (report.code, len(report.warnings)) == ((0, 0) if used else (8, 1))


def test_an_audit_makes_no_more_calls_for_more_servers_even_if_all_are_damaged(tmp_path):
    counts = []
    for servers in (5, 100):
        cloud = FakeCloud()
        cloud.provider("bridge", cloud.host("h1", gpus=2), **{BANDWIDTH: 1000})
        for _ in range(servers):
            server = cloud.boot("h1", {"resources:VGPU": "1"}, root={})
            cloud.port(server, {"resources": {BANDWIDTH: 1}}, "bridge")
        assert kinds(Operator(cloud, tmp_path).audit()) == ["missing"] * servers
        counts.append(len(cloud.calls))
    assert counts[0] == counts[1]
