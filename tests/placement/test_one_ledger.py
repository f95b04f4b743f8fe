"""What the two APIs see of each other, and writes on fleets that are over capacity."""

import pytest

from earmark import NoFit, NotFound
from tests.placement.face import consumer_body, uid
from tests.support.fleets import host, vm


def test_a_native_claim_is_a_consumer_that_placement_cannot_write(api, fleet):
    root = fleet.put_host("native", host()).uuid
    claim = fleet.claim("vm", vm(8))
    path = f"/allocations/{claim.uuid}"
    shown = api.must("GET", path)
    assert (shown["consumer_type"], shown["allocations"][root]["resources"]) == ("EARMARK", {"VCPU": 8})
    assert list(api.must("GET", f"/resource_providers/{root}/allocations")["allocations"]) == [claim.uuid]
    for call in (
        ("DELETE", path),
        ("PUT", path, shown),
        ("PUT", path, consumer_body({})),
        ("POST", "/allocations", {claim.uuid: shown}),
    ):
        refusal = api.call(*call)
        assert (refusal.status, refusal.error["code"]) == (409, "placement.undefined_code")
    assert api.must("GET", path) == shown


def test_both_apis_draw_on_one_capacity(api, fleet):
    root = fleet.put_host("native", host(vcpu=8)).uuid
    body = consumer_body({}) | {"allocations": {root: {"resources": {"VCPU": 6}}}}
    api.must("PUT", f"/allocations/{uid('one')}", body)
    with pytest.raises(NoFit):
        fleet.claim("vm", vm(3))
    fleet.claim("vm", vm(2))
    assert api.candidates("resources=VCPU:1") == []


def test_a_native_hosts_providers_cannot_be_edited(api, fleet):
    root = fleet.put_host("native", host()).uuid
    api.add("nova")
    path, before = f"/resource_providers/{root}", fleet.get_host("native")
    generation = {"resource_provider_generation": api.must("GET", path)["generation"]}
    for call in (
        ("PUT", path, {"name": "other"}),
        ("DELETE", path),
        ("PUT", f"{path}/inventories", generation | {"inventories": {}}),
        ("POST", f"{path}/inventories", {"resource_class": "VGPU", "total": 1}),
        ("DELETE", f"{path}/inventories/VCPU"),
        ("PUT", f"{path}/traits", generation | {"traits": []}),
        ("PUT", f"{path}/aggregates", generation | {"aggregates": []}),
        ("POST", "/resource_providers", {"name": "child", "parent_provider_uuid": root}),
        ("PUT", f"/resource_providers/{uid('nova')}", {"name": "nova", "parent_provider_uuid": root}),
    ):
        refusal = api.call(*call)
        assert (refusal.status, "native host" in refusal.error["detail"]) == (409, True), call
    assert fleet.get_host("native") == before


def test_labels_and_state_go_with_the_root_provider(api, fleet):
    api.add("h", VCPU=4)
    fleet.update_host("h", state="down")
    api.must("DELETE", f"/resource_providers/{uid('h')}")
    api.add("h", VCPU=4)
    assert fleet.get_host("h").state == "up"


def test_a_moved_provider_takes_its_subtree_along(api, fleet, memory):
    for name, parent in (("a", None), ("b", None), ("node", "a"), ("gpu", "node")):
        api.add(name, parent, **({"VGPU": 1} if name == "gpu" else {}))
    fleet.update_host("a", labels={"rack": "r1"})

    def move(name, parent):
        api.must(
            "PUT",
            f"/resource_providers/{uid(name)}",
            {"name": name, "parent_provider_uuid": parent and uid(parent)},
        )
        summaries = api.must("GET", "/allocation_candidates?resources=VGPU:1")["provider_summaries"]
        return {summary["root_provider_uuid"] for summary in summaries.values()}, len(summaries)

    assert move("node", "b") == ({uid("b")}, 3)
    assert move("node", None) == ({uid("node")}, 2)
    assert move("a", "gpu") == ({uid("node")}, 3)
    assert not memory.fleet.host_records
    with pytest.raises(NotFound):
        fleet.get_host("a")


def test_renaming_a_class_carries_its_inventories_and_allocations(api):
    api.must("PUT", "/resource_classes/CUSTOM_OLD")
    api.add("h", CUSTOM_OLD=2)
    api.claim("vm", {"h": {"CUSTOM_OLD": 2}})
    api.must("PUT", "/resource_classes/CUSTOM_OLD", {"name": "CUSTOM_NEW"}, version=6)
    assert api.must("GET", f"/resource_providers/{uid('h')}/usages")["usages"] == {"CUSTOM_NEW": 2}
    assert api.offered("resources=CUSTOM_NEW:1") == []


def test_an_over_capacity_host_can_be_drained_and_takes_no_more_c18(api):
    api.add("source", VCPU=16)
    api.add("target", VCPU=16)
    for n in range(8):
        api.claim(f"vm{n}", {"source": {"VCPU": 2}})
    api.stock("source", VCPU=8)
    swap = {uid("vm0"): consumer_body({}, 1), uid("migration"): consumer_body({"source": {"VCPU": 2}})}
    api.must("POST", "/allocations", swap)
    assert api.claim("vm0", {"target": {"VCPU": 2}}).status == 204
    api.release("migration")
    statuses = [
        api.claim(name, {"source": {"VCPU": n}}).status for name, n in (("vm1", 1), ("vm2", 3), ("new", 1))
    ]
    assert statuses == [204, 409, 409]
    assert api.offered("resources=VCPU:1") == [["target"]]


def test_a_held_amount_outlives_new_unit_limits_except_in_the_reshape_that_sets_them(api):
    api.add("h", VCPU=8)
    api.claim("vm", {"h": {"VCPU": 4}})
    narrower = {"VCPU": {"total": 8, "max_unit": 2}}
    body = {
        "inventories": {uid("h"): {"resource_provider_generation": 2, "inventories": narrower}},
        "allocations": {uid("vm"): consumer_body({"h": {"VCPU": 4}}, 1)},
    }
    assert "violate inventory constraints" in api.call("POST", "/reshaper", body).error["detail"]
    api.set("h", "inventories", narrower)
    assert [api.claim(name, {"h": {"VCPU": 4}}).status for name in ("vm", "new")] == [204, 409]


def test_a_refused_reshape_changes_nothing(api, memory):
    api.add("h", VGPU=4)
    api.add("gpu", "h")
    api.claim("vm", {"h": {"VGPU": 2}})
    before = set(map(repr, memory.fleet.records()))
    inventories = {
        uid("h"): {"resource_provider_generation": 2, "inventories": {}},
        uid("gpu"): {"resource_provider_generation": 1, "inventories": {"VGPU": {"total": 4}}},
    }
    refusal = api.call("POST", "/reshaper", {"inventories": inventories, "allocations": {}})
    assert (refusal.status, refusal.error["code"]) == (409, "placement.inventory.inuse")
    assert set(map(repr, memory.fleet.records())) == before
