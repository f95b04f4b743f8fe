"""Plans, capacity and drains that go by what Nova knows. suites/openstack has them on real Nova."""

import os
import signal
from types import SimpleNamespace

import pytest

from earmark.openstack.compute import draining
from earmark.openstack.compute.calls import Compute
from tests.nova.conftest import uuid_of
from tests.nova.fake_compute import TASK, FakeCompute

SCOPED = "aggregate_instance_extra_specs:"


@pytest.fixture
def cloud(nova, monkeypatch):
    cloud = FakeCompute(nova)
    clock = SimpleNamespace(now=0)

    def sleep(seconds):
        clock.now += seconds
        cloud.step()

    monkeypatch.setattr(Compute, "connect", lambda _: Compute(cloud))
    monkeypatch.setattr(draining, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: clock.now))
    return cloud


def only_in_its_zone(cloud, other):
    cloud.service(other, zone="west")
    cloud.boot("vm", "h1")


def only_where_nova_schedules(cloud, other):
    cloud.service(other, status="disabled")
    cloud.boot("vm", "h1")


def only_on_a_service_that_is_up(cloud, other):
    cloud.service(other, state="down")
    cloud.boot("vm", "h1")


def only_on_a_node_that_nova_has(cloud, other):
    del cloud.services[other]
    cloud.boot("vm", "h1")


def with_the_trait_of_its_flavor(cloud, other):
    for host in cloud.services.keys() - {other}:
        cloud.traits(host, "CUSTOM_FAST")
    cloud.boot("vm", "h1", {"trait:CUSTOM_FAST": "required"})


def with_the_trait_of_its_image(cloud, other):
    for host in cloud.services.keys() - {other}:
        cloud.traits(host, "HW_CPU_X86_AVX2")
    cloud.boot("vm", "h1", image={"trait:HW_CPU_X86_AVX2": "required"})


def without_a_forbidden_trait(cloud, other):
    cloud.traits(other, "CUSTOM_LICENSED")
    cloud.boot("vm", "h1", {"trait:CUSTOM_LICENSED": "forbidden"})


def with_the_trait_of_its_gpu(cloud, other):
    for host in cloud.services:
        cloud.gpu(host, f"{host}_gpu", *["HW_GPU_API_VULKAN"] * (host != other))
    cloud.boot("vm", "h1", {"resources1:VGPU": "1", "trait1:HW_GPU_API_VULKAN": "required"}, gpu="h1_gpu")


def in_an_aggregate_that_meets_its_extra_spec(cloud, other):
    cloud.aggregate(*cloud.services.keys() - {other}, speed="40")
    cloud.aggregate(other, speed="10")
    cloud.boot("vm", "h1", {f"{SCOPED}speed": ">= 25"})


def out_of_an_isolated_aggregate(cloud, other):
    cloud.aggregate(other, **{"trait:CUSTOM_WINDOWS": "required"})
    cloud.boot("vm", "h1")


def out_of_another_projects_aggregate(cloud, other):
    cloud.aggregate(other, filter_tenant_id="q, r")
    cloud.boot("vm", "h1")


def in_its_own_projects_aggregate(cloud, other):
    cloud.aggregate(*cloud.services.keys() - {other}, filter_tenant_id_2="p")
    cloud.boot("vm", "h1")


def away_from_its_group(cloud, other):
    cloud.boot("vm", "h1")
    cloud.boot("peer", other)
    members = [uuid_of("vm"), uuid_of("peer")]
    cloud.groups.append({"id": uuid_of("g"), "name": "g", "policy": "anti-affinity", "members": members})


RULES = [
    only_in_its_zone,
    only_where_nova_schedules,
    only_on_a_service_that_is_up,
    only_on_a_node_that_nova_has,
    with_the_trait_of_its_flavor,
    with_the_trait_of_its_image,
    without_a_forbidden_trait,
    with_the_trait_of_its_gpu,
    in_an_aggregate_that_meets_its_extra_spec,
    out_of_an_isolated_aggregate,
    out_of_another_projects_aggregate,
    in_its_own_projects_aggregate,
    away_from_its_group,
]


@pytest.mark.parametrize(("wrong", "right"), [("h2", "h3"), ("h3", "h2")])
@pytest.mark.parametrize("rule", RULES)
def test_a_server_is_planned_only_where_nova_would_put_it(cloud, command, rule, wrong, right):
    rule(cloud, wrong)
    before = cloud.nova.fleet.records()
    moves = command("drain h1 --nova --json")["moves"]
    assert [(move["claim"], move["uuid"], move["to"]) for move in moves] == [("vm", uuid_of("vm"), right)]
    cloud.service(right, status="disabled")
    (stuck,) = command("drain h1 --nova --json", 1)["stuck"]
    assert (stuck["claim"], stuck["code"]) == (f"vm ({uuid_of('vm')})", "no_fit")
    assert (cloud.nova.fleet.records(), cloud.writes) == (before, [])


def test_what_nova_would_not_move_stays_and_the_plan_says_why(cloud, command):
    for name in ("busy", "affine", "unallocated"):
        cloud.boot(name, "h1")
    cloud.boot("asleep", "h1", state="suspended")
    cloud.servers[uuid_of("busy")][TASK] = "rebuilding"
    cloud.groups.append(
        {"id": uuid_of("g"), "name": "g", "policy": "affinity", "members": [uuid_of("affine")]}
    )
    cloud.nova.delete("unallocated")
    cloud.nova.claim("leak", "h1")
    cloud.ironic.add("h2")
    cloud.boot("metal", "h2")
    plan = command("drain h1 h2 --nova --json", 1)
    why = {entry["claim"].split()[0]: entry["detail"] for entry in plan["stuck"]}
    words = {
        "busy": "rebuilding",
        "asleep": "suspended",
        "affine": "affinity group",
        "unallocated": "earmark heal",
        uuid_of("leak"): "earmark audit",
        "metal": "bare-metal",
    }
    assert (plan["moves"], why.keys()) == ([], words.keys())
    assert all(words[name] in why[name] for name in words)


def test_what_only_novas_scheduler_sees_is_said(cloud, command):
    cloud.boot("vm", "h1", {"hw:mem_page_size": "large", "pci_passthrough:alias": "nic:1"})
    (note,) = command("drain h1 --nova --json")["notes"]
    assert "NUMA cells and huge pages, PCI aliases" in note


def test_capacity_for_a_flavor_follows_its_extra_specs_and_the_zones(cloud, command):
    cloud.aggregate("h1", "h2", ssd="true")
    cloud.aggregate("h2", filter_tenant_id="q")
    cloud.service("h2", zone="west")
    cloud.gpu("h1", "t4", "CUSTOM_T4", total=3)
    cloud.gpu("h1", "a10", "CUSTOM_A10", total=2)
    cloud.flavor("plain", {}, vcpus=2)
    cloud.flavor("ssd", {"ssd": "true"}, vcpus=2)
    cloud.flavor("t4", {"resources1:VGPU": "1", "trait1:CUSTOM_T4": "required"})
    questions = {
        "plain": 8,
        "plain --for-project q": 12,
        "plain --for-project q --label availability_zone=west": 4,
        "ssd": 4,
        "t4": 3,
    }
    assert {asked: command(f"capacity --json --flavor {asked}")["count"] for asked in questions} == questions
    assert "Did you mean 'plain'" in command("capacity --json --flavor plane", 3)["detail"]
    assert "--nova" in command("capacity --json --vcpu 1")["notes"][0]


def test_native_hosts_beside_novas_do_not_count_for_a_flavor(cloud, command, fleet):
    fleet.put_host("native", {"resources": {"VCPU": 100}})
    fleet.claim("mine", {"resources": {"VCPU": 1}})
    cloud.flavor("plain", {}, vcpus=2)
    assert command("capacity --json --flavor plain")["count"] == 12
    assert command("capacity --json --survive host --nova")["survives"]


def test_a_zone_with_one_host_does_not_survive_its_loss(cloud, command):
    cloud.boot("vm", "h1")
    assert command("capacity --json --survive host --nova")["survives"]
    cloud.service("h1", zone="west")
    (failure,) = command("capacity --json --survive host --nova", 1)["failures"]
    assert failure["stuck"][0]["claim"].startswith("vm (")


def outcomes(report):
    return [(migration["claim"], migration["outcome"]) for migration in report["migrations"]]


def test_a_drain_disables_the_service_and_migrates_without_force(cloud, command):
    cloud.boot("running", "h1")
    cloud.boot("stopped", "h1", state="stopped")
    report = command("drain h1 --migrate --json")
    assert sorted(outcomes(report)) == [("running", "moved"), ("stopped", "moved")]
    hosts = cloud.hosts()
    disabling, *actions = cloud.writes
    assert disabling["status"] == "disabled"
    assert sorted(actions, key=str) == [
        {"confirmResize": None},
        {"migrate": {"host": hosts["stopped"]}},
        {"os-migrateLive": {"host": hosts["running"], "block_migration": "auto"}},
    ]
    assert list(cloud.nova.memory.client.claims(host="h1")) == []


@pytest.mark.parametrize(
    ("how", "outcome"), [(409, "failed"), ("error", "failed"), (500, "unknown"), ("hangs", "unknown")]
)
def test_a_drain_stops_at_the_first_failure_and_is_resumed(cloud, command, how, outcome):
    for name in "ab":
        cloud.boot(name, "h1")
        cloud.outcomes[name] = how
    report = command("drain h1 --migrate --timeout 5 --json", 1)
    assert ([each for _, each in outcomes(report)], len(cloud.writes)) == ([outcome], 2)
    cloud.outcomes.clear()
    assert sorted(outcomes(command("drain h1 --migrate --json"))) == [("a", "moved"), ("b", "moved")]
    assert "h1" not in cloud.hosts().values()


@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_server_that_arrives_in_error_fails_the_drain(cloud, command, names):
    for name in names:
        cloud.boot(name, "h1")
        cloud.outcomes[name] = "breaks"
    (migration,) = command("drain h1 --migrate --json", 1)["migrations"]
    assert (migration["outcome"], "is in error" in migration["detail"]) == ("failed", True)


def test_a_paused_server_moves_live_even_in_a_cold_drain(cloud, command):
    cloud.boot("vm", "h1", state="paused")
    command("drain h1 --migrate --cold --json")
    assert list(cloud.writes[-1]) == ["os-migrateLive"]


def test_an_interrupt_lets_the_migration_end_and_starts_no_other(cloud, command):
    for name in "ab":
        cloud.boot(name, "h1")

    def interrupt_once():
        del cloud.step
        os.kill(os.getpid(), signal.SIGINT)

    cloud.step = interrupt_once
    report = command("drain h1 --migrate --cold --json", 130)
    assert ([each for _, each in outcomes(report)], len(report["moves"])) == (["moved"], 1)
    assert cloud.writes[-1] == {"confirmResize": None}


def test_a_tenants_resize_is_not_confirmed(cloud, command):
    cloud.boot("vm", "h1")
    cloud.begin(uuid_of("vm"), "h3", "migration")
    cloud.migrations[0]["status"] = "finished"  # Nova never closed it.
    cloud.begin(uuid_of("vm"), "h2", "resize")
    cloud.step()
    report = command("drain h1 --migrate --json", 1)
    assert ([entry["code"] for entry in report["stuck"]], len(cloud.writes)) == (["move_in_progress"], 1)


@pytest.mark.parametrize("words", ["h1 h9", "h1 --keep nobody"])
def test_a_mistyped_name_stops_a_drain_before_any_change(cloud, command, words):
    cloud.boot("vm", "h1")
    command(f"drain {words} --migrate --json", 3)
    assert cloud.writes == []


def test_the_service_of_a_bare_metal_node_is_not_disabled(cloud, command):
    cloud.ironic.add("h1")
    assert "bare-metal" in command("drain h1 --migrate --json", 2)["detail"]
    assert cloud.writes == []


def test_a_command_moves_no_server_of_novas_and_says_what_does(cloud, command):
    cloud.boot("vm", "h1")
    report = command("drain h1 --exec true --json", 1)
    assert (report["migrations"], "--migrate" in report["notes"][-1]) == ([], True)
