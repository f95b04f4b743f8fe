"""What a server should hold. Each test removes a right allocation, and sees whether it comes back."""

import pytest

from tests.heal.fake_cloud import BANDWIDTH, BASE, PLACEHOLDER, VOLUMES, gpu
from tests.heal.running import doubts, kinds

VGPU = {"VGPU": 1}
NO_CPU = {"MEMORY_MB": 2048, "DISK_GB": 20}
MIXED = {"hw:cpu_policy": "mixed"}
REALTIME = MIXED | {"hw:cpu_realtime": "Yes", "hw:cpu_realtime_mask": "^0"}
RATE = "NET_PACKET_RATE_KILOPACKET_PER_SEC"


def assert_restored(cloud, run, server, *evidence, **options):
    right = cloud.books()
    assert kinds(run.audit(*evidence)) == []
    cloud.hold(server, {})
    assert kinds(run.audit(*evidence)) == ["missing"]
    report = run.heal(*evidence, **options)
    assert (report.code, doubts(report)) == (0, {})
    assert cloud.books() == right


def assert_in_doubt(cloud, run, server, words, *evidence, code=8):
    cloud.hold(server, {})
    report = run.heal(*evidence)
    assert words in doubts(report)[server]
    assert (report.code, cloud.writes) == (code, [])


@pytest.mark.parametrize(
    ("specs", "image", "sizes", "expected"),
    [
        ({}, {}, {"ephemeral": 5, "swap": 1025}, BASE | {"DISK_GB": 27}),
        ({}, {}, {"disk": 0, "swap": ""}, {"VCPU": 2, "MEMORY_MB": 2048}),
        ({"resources:VCPU": "5"}, {}, {}, BASE | {"VCPU": 5}),
        ({"resources1:VCPU": "1", "resources_x:VCPU": "3"}, {}, {}, BASE | {"VCPU": 4}),
        ({"resources:PCPU": "2"}, {}, {}, NO_CPU | {"PCPU": 2}),
        (
            {f"resources:{r}": "0" for r in BASE} | {"resources:CUSTOM_METAL": "1"},
            {},
            {},
            {"CUSTOM_METAL": 1},
        ),
        ({"resources:VCPU": "many", "resources:NOPE": "1", "resources:DISK_GB": "-1"}, {}, {}, BASE),
        ({"trait:CUSTOM_SINCE_REMOVED": "required"}, {}, {}, BASE),
        ({"hw:cpu_policy": "dedicated"}, {}, {}, NO_CPU | {"PCPU": 2}),
        ({}, {"hw_cpu_policy": "dedicated"}, {}, NO_CPU | {"PCPU": 2}),
        (
            {"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "isolate"},
            {},
            {},
            NO_CPU | {"PCPU": 3},
        ),
        ({"hw:emulator_threads_policy": "isolate"}, {}, {}, BASE),
        (MIXED | {"hw:cpu_dedicated_mask": "0-4, ^2"}, {}, {"vcpus": 7}, NO_CPU | {"VCPU": 3, "PCPU": 4}),
        (MIXED | {"hw:cpu_dedicated_mask": "^0-1"}, {}, {"vcpus": 7}, NO_CPU | {"VCPU": 2, "PCPU": 5}),
        (REALTIME, {}, {"vcpus": 4}, NO_CPU | {"VCPU": 1, "PCPU": 3}),
        (REALTIME, {"hw_cpu_realtime_mask": "3"}, {"vcpus": 4}, NO_CPU | {"VCPU": 3, "PCPU": 1}),
        ({}, {"hw_mem_encryption": "True"}, {}, BASE | {"MEM_ENCRYPTION_CONTEXT": 1}),
        ({"hw:pmem": "4GB, 4GB"}, {}, {}, BASE | {"CUSTOM_PMEM_NAMESPACE_4GB": 2}),
    ],
)
def test_flavor_and_image_arithmetic(cloud, run, specs, image, sizes, expected):
    cloud.host("h1", PCPU=16, CUSTOM_METAL=1, MEM_ENCRYPTION_CONTEXT=4, CUSTOM_PMEM_NAMESPACE_4GB=2)
    assert_restored(cloud, run, cloud.boot("h1", specs, root=expected, image=image, **sizes))


def test_a_pinned_server_on_a_host_without_pcpu_holds_vcpu(cloud, run):
    assert_restored(cloud, run, cloud.boot(cloud.host("h1"), {"hw:cpu_policy": "dedicated"}))


def test_pinning_that_was_healed_as_vcpu_is_put_right(cloud, run):
    server = cloud.boot(cloud.host("h1", PCPU=8), image={"hw_cpu_policy": "dedicated"})
    assert run.heal().code == 0
    assert cloud.held(server) == {"h1": NO_CPU | {"PCPU": 2}}


def test_an_older_nova_has_the_image_read_from_glance(cloud, run):
    cloud.versions["compute"] = (2, 87)
    cloud.images["image-1"] = {"hw_cpu_policy": "dedicated"}
    assert_restored(cloud, run, cloud.boot(cloud.host("h1", PCPU=8), root=NO_CPU | {"PCPU": 2}))


def test_an_image_edited_since_the_boot_does_not_overrule_the_books(cloud, run):
    cloud.versions["compute"] = (2, 87)
    cloud.images["image-1"] = {"hw_cpu_policy": "dedicated"}
    server = cloud.boot(cloud.host("h1", PCPU=8))
    assert "may have been edited" in doubts(run.heal())[server]
    assert cloud.writes == []


def test_a_deleted_image_matters_only_where_the_host_can_pin(cloud, run):
    cloud.versions["compute"] = (2, 87)
    pinned = cloud.boot(cloud.host("h1", PCPU=8), root=NO_CPU | {"PCPU": 2})
    assert_restored(cloud, run, cloud.boot(cloud.host("h2")))
    cloud.calls.clear()
    assert_in_doubt(cloud, run, pinned, "properties of its image", code=3)


def attach(cloud, server, device, properties=None):
    uuid = cloud.uuid()
    attachments = [{"server_id": server, "device": device}]
    cloud.volumes[uuid] = {"id": uuid, "attachments": attachments, "volume_image_metadata": properties}
    cloud.servers[server][VOLUMES].append({"id": uuid})


def test_boot_from_volume_has_no_root_disk_and_takes_the_volumes_properties(cloud, run):
    cloud.host("h1", PCPU=8)
    server = cloud.boot("h1", root={"PCPU": 2, "MEMORY_MB": 2048, "DISK_GB": 3}, ephemeral=3)
    cloud.servers[server]["image"] = ""
    attach(cloud, server, "/dev/vda", {"hw_cpu_policy": "dedicated"})
    assert_restored(cloud, run, server)


@pytest.mark.parametrize("lacks", [set(), {"block_storage"}])
@pytest.mark.parametrize(
    ("device", "root"), [("/dev/vda", {"VCPU": 2, "MEMORY_MB": 2048}), ("/dev/vdb", BASE)]
)
def test_a_server_with_an_image_and_a_volume_goes_by_its_root_device(cloud, run, device, root, lacks):
    cloud.lacks = lacks
    server = cloud.boot(cloud.host("h1"), root=root)
    attach(cloud, server, device)
    assert_restored(cloud, run, server)


def share_disk(cloud, local):
    cloud.provider("ceph", traits=["MISC_SHARES_VIA_AGGREGATE"], aggregates=["a1"], DISK_GB=1000)
    cloud.host("h1", DISK_GB=local, aggregates=["a1"])
    return cloud.boot("h1", root={"VCPU": 2, "MEMORY_MB": 2048}, on={"ceph": {"DISK_GB": 20}})


def test_disk_goes_to_the_sharing_provider(cloud, run):
    assert_restored(cloud, run, share_disk(cloud, local=0))


def test_local_and_shared_disk_need_the_operators_word(cloud, run):
    server = share_disk(cloud, local=100)
    assert_restored(cloud, run, server, preferred=["ceph"])
    cloud.calls.clear()
    assert_in_doubt(cloud, run, server, "--provider", code=3)


def test_shared_disk_stays_when_the_host_has_left_the_aggregate(cloud, run):
    share_disk(cloud, local=100)
    cloud.providers[cloud.uuids["h1"]]["aggregates"] = []
    assert (run.heal().code, cloud.writes) == (4, [])


def test_one_gpu_needs_no_evidence(cloud, run):
    cloud.host("h1", gpus=1)
    assert_restored(cloud, run, cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", 0): VGPU}))


@pytest.mark.parametrize("suffix", ["", "1", "_gpu-A"])
@pytest.mark.parametrize(("how", "number"), [("required", 1), ("forbidden", 0)])
def test_traits_tell_gpus_apart(cloud, run, suffix, how, number):
    cloud.host("h1", gpus=2)
    cloud.providers[cloud.uuids[gpu("h1", 1)]]["traits"] = ["CUSTOM_BIG"]
    specs = {f"resources{suffix}:VGPU": "1", f"trait{suffix}:CUSTOM_BIG": how}
    assert_restored(cloud, run, cloud.boot("h1", specs, on={gpu("h1", number): VGPU}))


def test_a_trait_that_moved_does_not_overrule_the_books_but_evidence_settles_it(cloud, run):
    cloud.host("h1", gpus=2)
    cloud.providers[cloud.uuids[gpu("h1", 1)]]["traits"] = ["CUSTOM_BIG"]
    server = cloud.boot(
        "h1", {"resources:VGPU": "1", "trait:CUSTOM_BIG": "required"}, on={gpu("h1", 0): VGPU}
    )
    report = run.heal()
    assert (kinds(report), list(doubts(report)), cloud.writes) == (["wrong_provider"], [server], [])
    assert kinds(run.audit(cloud.evidence("h1"))) == []


def test_group_policy_decides_whether_two_groups_have_one_answer(cloud, run):
    cloud.host("h1", gpus=2)
    both = {gpu("h1", 0): VGPU, gpu("h1", 1): VGPU}
    specs = {"resources1:VGPU": "1", "resources2:VGPU": "1"}
    assert_restored(cloud, run, cloud.boot("h1", specs | {"group_policy": "isolate"}, on=both))
    cloud.calls.clear()
    assert_in_doubt(
        cloud, run, cloud.boot("h1", specs | {"group_policy": "none"}, on=both), "could be on any of"
    )


def test_half_of_an_allocation_is_not_completed_by_a_guess(cloud, run):
    cloud.host("h1", gpus=2)
    server = cloud.boot("h1", {"resources1:VGPU": "1", "resources2:VGPU": "1"}, on={gpu("h1", 0): VGPU})
    assert (list(doubts(run.heal())), cloud.writes) == ([server], [])


def holding(*amounts):
    return {"h1": BASE} | {gpu("h1", n): {"VGPU": amount} for n, amount in enumerate(amounts) if amount}


@pytest.mark.parametrize(
    ("specs", "uses", "holds"),
    [
        ({"resources:VGPU": "2"}, (0, 2), (2, 1)),
        ({"resources:VGPU": "4"}, (0, 4), (2, 1)),
        ({"resources1:VGPU": "3", "resources2:VGPU": "1", "group_policy": "isolate"}, (1, 3), (3, 2)),
        # The trait has since moved to the first GPU.
        ({"resources:VGPU": "1", "trait:CUSTOM_BIG": "required"}, (0, 1), (1, 1)),
        ({"resources:VGPU": "1", "trait:CUSTOM_BIG": "required"}, (0, 1), (0, 2)),
        ({"resources:VGPU": "2", "trait:CUSTOM_BIG": "required"}, (0, 2), (0, 1)),
    ],
)
def test_wrong_amounts_never_decide_which_gpu_a_server_uses(cloud, run, specs, uses, holds):
    cloud.host("h1", gpus=2)
    cloud.providers[cloud.uuids[gpu("h1", 0)]]["traits"] = ["CUSTOM_BIG"]
    server = cloud.boot("h1", specs, on=holding(*uses))
    cloud.hold(server, holding(*holds))
    report = run.heal()
    assert (report.code, cloud.writes) == (8, [])
    assert "`earmark agent evidence` on h1" in doubts(report)[server]
    assert (run.heal(cloud.evidence("h1")).code, cloud.held(server)) == (0, holding(*uses))


@pytest.mark.parametrize(("holds", "named"), [((0, 3), []), ((0, 1), []), ((2, 1), [gpu("h1", 1)])])
def test_a_wrong_amount_is_mended_on_the_one_gpu_that_is_held_or_named(cloud, run, holds, named):
    server = cloud.boot(cloud.host("h1", gpus=2), {"resources:VGPU": "2"})
    cloud.hold(server, holding(*holds))
    assert (run.heal(preferred=named).code, cloud.held(server)) == (0, holding(0, 2))


def test_a_full_gpu_is_not_ruled_out(cloud, run):
    cloud.host("h1", gpus=2, slots=1)
    servers = [cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", n): VGPU}) for n in (0, 1)]
    assert_in_doubt(cloud, run, servers[0], "evidence")


def test_many_vfs_are_a_doubt_and_evidence_finds_the_one_of_a_custom_class(cloud, run):
    cloud.host("h1")
    for number in range(32):
        cloud.provider(gpu("h1", number), "h1", CUSTOM_MDEV=1)
    specs = {f"resources{n}:CUSTOM_MDEV": "1" for n in range(4)}
    server = cloud.boot("h1", specs, on={gpu("h1", n): {"CUSTOM_MDEV": 1} for n in (3, 9, 20, 31)})
    assert_restored(cloud, run, server, cloud.evidence("h1"))
    cloud.calls.clear()
    assert_in_doubt(cloud, run, server, "evidence")


def test_evidence_from_before_the_servers_last_change_is_not_used(cloud, run):
    cloud.host("h1", gpus=2)
    server = cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", 0): VGPU})
    old = cloud.evidence("h1")
    cloud.update(server, {})
    cloud.hold(server, {"h1": BASE, gpu("h1", 1): VGPU})
    assert (run.heal(old).code, cloud.writes) == (4, [])


def test_a_device_profile_follows_its_bound_requests(cloud, run):
    cloud.host("h1")
    for number in range(3):
        cloud.provider(f"fpga{number}", "h1", FPGA=4)
    cloud.profiles["two"] = [{"resources:FPGA": 2, "accel:bitstream_id": "x"}, {"resources:FPGA": "1"}]
    server = cloud.boot(
        "h1", {"accel:device_profile": "two"}, on={"fpga2": {"FPGA": 2}, "fpga0": {"FPGA": 1}}
    )
    for provider, group in (("fpga2", 0), ("fpga2", 0), ("fpga0", 1)):
        cloud.bind(server, "two", provider, group)
    assert_restored(cloud, run, server)


def test_a_port_can_carry_a_device_profile(cloud, run):
    cloud.host("h1")
    cloud.provider("nic0", "h1", CUSTOM_NIC=4)
    cloud.provider("nic1", "h1", CUSTOM_NIC=4)
    cloud.profiles["nic"] = [{"resources:CUSTOM_NIC": "1"}]
    server = cloud.boot("h1", on={"nic1": {"CUSTOM_NIC": 2}})
    for _ in range(2):
        cloud.ports[cloud.port(server, None, None)]["device_profile"] = "nic"
        cloud.bind(server, "nic", "nic1")
    assert_restored(cloud, run, server)


def switches(cloud):
    cloud.host("h1")
    for name in ("a", "b"):
        cloud.provider(f"agent-{name}", "h1", **{RATE: 100})
        cloud.provider(
            f"bridge-{name}", f"agent-{name}", traits=[f"CUSTOM_NET_{name.upper()}"], **{BANDWIDTH: 1000}
        )


@pytest.mark.parametrize("grouped", [False, True])
def test_a_port_that_lost_its_binding_gets_it_back(cloud, run, grouped):
    switches(cloud)
    request = {"resources": {BANDWIDTH: 10}, "required": ["CUSTOM_NET_B"]}
    on, binding = {"bridge-b": {BANDWIDTH: 10}}, "bridge-b"
    if grouped:
        groups = [request | {"id": "g1"}, {"id": "g2", "resources": {RATE: 5}, "required": []}]
        request = {"request_groups": groups, "same_subtree": ["g1", "g2"]}
        on, binding = on | {"agent-b": {RATE: 5}}, {"g1": "bridge-b", "g2": "agent-b"}
    server = cloud.boot("h1", on=on)
    port = cloud.port(server, request, binding)
    assert_restored(cloud, run, server)

    right = cloud.books()
    cloud.hold(server, {"h1": BASE})
    del cloud.ports[port]["binding:profile"]["allocation"]
    assert run.heal().code == 0
    assert cloud.books() == right


def test_two_like_ports_on_two_bridges_are_not_bound_by_a_guess(cloud, run):
    switches(cloud)
    server = cloud.boot("h1", on={"bridge-a": {BANDWIDTH: 10}, "bridge-b": {BANDWIDTH: 10}})
    for _ in range(2):
        cloud.port(server, {"resources": {BANDWIDTH: 10}}, None)
    report = run.heal()
    assert (report.code, list(doubts(report)), cloud.writes) == (3, [server], [])


@pytest.mark.parametrize("project", [PLACEHOLDER, "a-placeholder-of-the-sites-own"])
def test_a_placeholder_owner_is_replaced(cloud, run, project):
    cloud.host("h1", gpus=2)
    server = cloud.boot("h1", {"resources:VGPU": "1"}, on={gpu("h1", 1): VGPU})
    right = cloud.books()
    cloud.hold(server, cloud.held(server), project_id=project, user_id=project)
    assert kinds(run.audit()) == (["wrong_owner"] if project == PLACEHOLDER else [])
    assert run.heal().code == 0
    assert cloud.books() == right
