"""On random fleets, Earmark offers what stock Placement offers, mappings and summaries included."""

import json
import os
from collections import Counter
from urllib.parse import parse_qsl

import pytest

from suites.openstack.placement.random_cloud import CLASSES, RandomCloud
from suites.openstack.placement.service import canonical

FULL = bool(os.environ.get("FULL"))
QUERIES = 60


def claim(both, cloud, candidate, version):
    """What is offered can be claimed, and later queries must see that it was."""
    body = {"allocations": candidate["allocations"], "project_id": "p", "user_id": "u"}
    path = f"/allocations/{cloud.uuid()}"
    for service in both:
        service.must("PUT", path, body, min(version, 12))


def restock(both, cloud):
    """Other amounts and limits, which may leave a provider over its capacity."""
    uuid = cloud.random.choice(list(cloud.providers))
    inventories = {name: cloud.inventory() for name in cloud.providers[uuid]["inventories"]}
    for service in both:
        service.replace(uuid, "inventories", inventories)


def faults_within_reach(cloud, query):
    """Those of stock's faults that docs/placement-api.md lists for such a query on such a fleet."""
    given = dict(parse_qsl(query))
    unsuffixed = given.pop("resources", "")
    suffixed = [key for key in given if key.startswith(("resources", "required_", "member_of_"))]
    amounts = "".join(given[key] for key in suffixed if key.startswith("resources"))
    share_a_class = any(name in unsuffixed and name in amounts for name in CLASSES)
    reached = {
        "sums": share_a_class and given.get("group_policy") != "none",
        "borrowers": unsuffixed and suffixed and cloud.sharers(),
        "parents": unsuffixed and any(provider["parent"] for provider in cloud.sharers()),
    }
    return [fault for fault, is_reached in reached.items() if is_reached]


def essence(response):
    body = response.json()
    return response.status_code, body["errors"][0].get("code") if response.is_error else canonical(body)


def check_limit(earmark, path, version, whole, limit):
    """Which candidates a limit leaves out is each service's own choice."""
    part = canonical(earmark.must("GET", f"{path}&limit={limit}", version=version))
    some, every = (Counter(map(json.dumps, each["allocation_requests"])) for each in (part, whole))
    assert (some.total(), some - every) == (min(limit, every.total()), Counter()), (version, path)
    summaries = part["provider_summaries"]
    assert all(whole["provider_summaries"][uuid] == summary for uuid, summary in summaries.items())
    assert all(each["allocations"].keys() <= summaries.keys() for each in part["allocation_requests"])


def compare(both, cloud):
    """Returns how many queries had candidates."""
    stock, earmark = both
    for call in cloud.calls():
        for service in both:
            service.must(*call)
    rng, answered = cloud.random, []
    for _ in range(QUERIES):
        # Some are asked again after the fleet has changed, so that a stale answer would show.
        version, query = rng.choice(answered) if answered and rng.random() < 0.2 else cloud.query()
        path = f"/allocation_candidates?{query}"
        got, expected = (essence(service.send("GET", path, version=version)) for service in (earmark, stock))
        if got != expected and (faults := faults_within_reach(cloud, query)):
            expected = essence(stock.send("GET", path, version=version, mend=faults))
        assert got == expected, (version, query)
        status, body = got
        if status == 200 and body["allocation_requests"]:
            answered.append((version, query))
            if version >= 16:
                check_limit(earmark, path, version, body, rng.choice([1, 2, 5, 30]))
            if rng.random() < 0.3:
                claim(both, cloud, rng.choice(body["allocation_requests"]), version)
        if rng.random() < 0.05:
            restock(both, cloud)
    return len(answered)


@pytest.mark.parametrize("seed", range(150 if FULL else 6))
def test_the_candidates_are_stocks(both, seed):
    assert compare(both, RandomCloud(seed)) >= 3


@pytest.mark.parametrize("seed", range(1000, 1050 if FULL else 1002))
def test_with_sharing_providers_anywhere_in_a_tree_too(both, seed):
    assert compare(both, RandomCloud(seed, nested_sharing=True)) >= 3
