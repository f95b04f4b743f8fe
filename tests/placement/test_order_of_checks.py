"""A call with several faults gets the answer that stock Placement gives: that of its first check."""

import pytest

from tests.placement.face import consumer_body, groups, uid

CANDIDATES, PROVIDERS = "/allocation_candidates?", "/resource_providers?"
NOWHERE, ABSENT = uid("nowhere"), "HW_NUMA_ROOT"
# For one host with VCPU and another with MEMORY_MB. suites/openstack/placement asks stock these too.
UNKNOWN_NAMES = [
    (CANDIDATES + "resources=VCPU:1&resources1=COWS:1", 400),
    (CANDIDATES + "resources=VCPU:9&resources1=COWS:1", 200),
    (CANDIDATES + "resources1=COWS:1&resources=VCPU:9", 400),
    (CANDIDATES + "resources1=VCPU:9&resources=COWS:1", 200),
    (CANDIDATES + "resources=VCPU:9,COWS:1", 400),
    (CANDIDATES + "resources=VCPU:9&required=COWS", 400),
    (CANDIDATES + "resources=VCPU:1,MEMORY_MB:1&resources1=VCPU:1&required1=!COWS", 200),
    (CANDIDATES + "resources1=VCPU:8&resources2=VCPU:8&resources3=COWS:1&group_policy=none", 400),
    (CANDIDATES + f"resources=VCPU:1&required=COWS&member_of={NOWHERE}", 200),
    (CANDIDATES + f"resources=COWS:1&member_of={NOWHERE}", 400),
    (CANDIDATES + f"resources=VCPU:1&required=COWS&in_tree={NOWHERE}", 400),
    (CANDIDATES + f"resources=VCPU:1&in_tree={NOWHERE}&resources1=COWS:1", 200),
    (CANDIDATES + f"resources=COWS:1&root_required={ABSENT}", 200),
    (CANDIDATES + f"resources=COWS:1&root_required=!{ABSENT}", 400),
    (CANDIDATES + "resources=VCPU:9&root_required=COWS", 400),
    (CANDIDATES + f"required1={ABSENT}&same_subtree=1&resources=COWS:1", 200),
    (CANDIDATES + "resources=VCPU&resources=VCPU:1", 400),
    (CANDIDATES + f"resources=VCPU:1&in_tree=cows&in_tree={NOWHERE}", 400),
    (CANDIDATES + "resources=COWS:1&resources=VCPU:1", 200),
    (PROVIDERS + f"required=COWS&in_tree={NOWHERE}", 200),
    (PROVIDERS + f"required=COWS&member_of={NOWHERE}", 400),
    (PROVIDERS + f"required={ABSENT},!COWS", 200),
    (PROVIDERS + f"required=!COWS&member_of={NOWHERE}", 400),
    (PROVIDERS + f"resources=COWS:1&required={ABSENT}", 200),
    (PROVIDERS + f"resources=COWS:1&member_of={NOWHERE}", 200),
    (PROVIDERS + f"resources=VCPU:9,COWS:1&uuid={NOWHERE}", 400),
]
STALE = consumer_body({"host": {"VCPU": 1}}, 7)
NO_PROVIDER = consumer_body({"nowhere": {"VCPU": 1}})
NO_CLASS = consumer_body({"host": {"COWS": 1}})
NO_ROOM = consumer_body({"host": {"VCPU": 9}})


@pytest.fixture(autouse=True)
def two_hosts(api):
    api.add("host", VCPU=8)
    api.add("other", MEMORY_MB=8)


@pytest.mark.parametrize(("query", "status"), UNKNOWN_NAMES)
def test_an_unknown_name_is_an_error_unless_an_earlier_test_leaves_nothing(api, query, status):
    assert api.call("GET", query).status == status


def test_like_groups_before_an_unknown_name_cost_one_search(api, steps):
    query = f"{CANDIDATES}group_policy=none{groups(200, 'VCPU:1')}&resources=COWS:1"
    assert (api.call("GET", query).status, steps["all"]) == (400, 1)


@pytest.mark.parametrize("path", ["/allocations", "/reshaper"])
@pytest.mark.parametrize(
    ("first", "second", "status", "words"),
    [
        (NO_CLASS, STALE, 409, "consumer generation conflict"),
        (NO_PROVIDER, STALE, 409, "consumer generation conflict"),
        (NO_CLASS, NO_PROVIDER, 400, "that does not exist"),
        (NO_ROOM, NO_CLASS, 400, "No such resource class"),
    ],
)
def test_all_consumers_pass_one_check_before_any_meets_the_next(api, path, first, second, status, words):
    body = {uid("first"): first, uid("second"): second}
    if path == "/reshaper":
        emptied = {"resource_provider_generation": 1, "inventories": {}}
        body = {"inventories": {uid("other"): emptied}, "allocations": body}
    answer = api.call("POST", path, body)
    assert (answer.status, words in answer.error["detail"]) == (status, True)
