"""Each difference that docs/placement-api.md lists, shown on both services."""

import pytest

from earmark.core.model import SHARING_TRAIT
from suites.openstack.placement.service import canonical
from tests.placement.face import consumer_body, uid
from tests.placement.test_order_of_checks import UNKNOWN_NAMES

VM = f"/allocations/{uid('vm')}"


@pytest.fixture
def add(both):
    def add(name, parent=None, *, pool=False, shares=False, **totals):
        for service in both:
            body = {"name": name, "uuid": uid(name), "parent_provider_uuid": parent and uid(parent)}
            service.must("POST", "/resource_providers", body)
            service.replace(uid(name), "inventories", {c: {"total": total} for c, total in totals.items()})
            service.replace(uid(name), "aggregates", [uid("pool")] * (pool or shares))
            service.replace(uid(name), "traits", [SHARING_TRAIT] * shares)

    return add


def statuses(both, *call):
    """Stock's, then Earmark's."""
    return [service.send(*call).status_code for service in both]


def offered(both, query):
    return [service.must("GET", f"/allocation_candidates?{query}")["allocation_requests"] for service in both]


def test_every_host_is_offered_with_a_borrowed_unsuffixed_group(both, add):
    add("disks", shares=True, DISK_GB=100)
    for name in ("one", "other"):
        add(name, pool=True, VCPU=4)
    stock, earmark = offered(both, "resources=DISK_GB:1&resources1=VCPU:1")
    assert len(stock) < len(earmark) == 2


def test_a_sharing_provider_may_have_a_parent(both, add):
    add("shelf")
    add("disks", "shelf", shares=True, DISK_GB=100)
    add("host", pool=True, VCPU=4)
    query = "/allocation_candidates?resources=VCPU:1,DISK_GB:1"
    assert statuses(both, "GET", query) == [500, 200]
    assert len(both[1].must("GET", query)["allocation_requests"]) == 1


def vcpus(found):
    """What each candidate takes in all."""
    return sorted(sum(entry["resources"]["VCPU"] for entry in each["allocations"].values()) for each in found)


@pytest.mark.parametrize("policy", ["", "&group_policy=isolate"])
def test_amounts_are_those_asked_for_when_two_groups_share_a_class(both, add, policy):
    add("host", VCPU=100)
    add("node", "host", VCPU=100)
    stock, earmark = offered(both, f"resources=VCPU:1&resources1=VCPU:2{policy}")
    assert max(vcpus(stock)) > 3 and vcpus(earmark) == [3] * 4
    # With one suffixed group, neither the policy nor the order of the groups has any meaning.
    swapped = offered(both, f"resources1=VCPU:2&resources=VCPU:1{policy}")
    assert vcpus(swapped[0]) != vcpus(stock) and swapped[1] == earmark
    unharmed, _ = offered(both, "resources=VCPU:1&resources1=VCPU:2&group_policy=none")
    assert canonical(unharmed) == canonical(earmark)


def test_no_candidate_is_lost_or_too_large_when_two_groups_share_a_class(both, add):
    add("host", VCPU=1)
    add("node", "host", VCPU=1)
    stock, earmark = offered(both, "resources=VCPU:1&resources1=VCPU:1")
    assert vcpus(earmark) == [2, 2]
    assert vcpus(stock).count(2) < 2
    for each in stock:
        body = consumer_body({}) | {"allocations": each["allocations"]}
        assert vcpus([each]) == [2] or statuses(both, "PUT", VM, body) == [409, 409]


@pytest.mark.parametrize(("query", "status"), UNKNOWN_NAMES)
def test_an_unknown_name_has_the_same_status_in_both(both, add, query, status):
    add("host", VCPU=8)
    add("other", MEMORY_MB=8)
    assert statuses(both, "GET", query) == [status, status]


def test_an_amount_that_is_held_may_be_written_again_after_the_limits_change(both, add):
    add("host", VCPU=8)
    assert statuses(both, "PUT", VM, consumer_body({"host": {"VCPU": 4}})) == [204, 204]
    for service in both:
        service.replace(uid("host"), "inventories", {"VCPU": {"total": 8, "max_unit": 2}})
    assert statuses(both, "PUT", VM, consumer_body({"host": {"VCPU": 4}}, 1)) == [409, 204]


@pytest.mark.parametrize(("taken", "status"), [({}, 204), ({"unknown": {"VCPU": 1}}, 400)])
def test_a_consumer_that_got_nothing_is_not_kept(both, add, taken, status):
    add("host", VCPU=8)
    path = f"/allocations/{uid(str(status))}"
    assert statuses(both, "PUT", path, consumer_body(taken)) == [status, status]
    assert statuses(both, "PUT", path, consumer_body({"host": {"VCPU": 1}})) == [409, 204]


def test_a_uuid_in_capitals_is_the_same_provider(both, add):
    add("host")
    assert statuses(both, "GET", f"/resource_providers/{uid('host').upper()}") == [404, 200]


def test_a_group_with_no_resources_and_no_requirement_matches_nothing_in_either(both, add):
    add("host", VCPU=8)
    query = "group_policy=none&resources_A=VCPU:1&required_B=!HW_NUMA_ROOT&same_subtree=_A,_B"
    assert offered(both, query) == [[], []]
