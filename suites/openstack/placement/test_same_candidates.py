"""On random fleets, Earmark offers what stock Placement offers, mappings and summaries included."""

import json
import os
from collections import Counter
from urllib.parse import parse_qsl

import pytest

from earmark.model import SHARING_TRAIT
from suites.openstack.placement.random_cloud import RandomCloud
from suites.openstack.placement.service import canonical

FULL = bool(os.environ.get("FULL"))
QUERIES = 60


def build(both, cloud):
    for call in cloud.calls():
        for service in both:
            service.must(*call)


def claim(both, cloud, candidate, version):
    """What is offered can be claimed, and later queries must see that it was."""
    body = {"allocations": candidate["allocations"], "project_id": "p", "user_id": "u"}
    path = f"/allocations/{cloud.uuid()}"
    for service in both:
        service.must("PUT", path, body, min(version, 12))


def unnamed_group_is_borrowed(cloud, query, candidate):
    """Stock keeps such a choice for only one of the hosts that could make it."""
    given = dict(parse_qsl(query))
    if "resources" not in given or not any(
        key.startswith("resources") for key in given.keys() - {"resources"}
    ):
        return False
    sharers = {uuid for uuid, provider in cloud.providers.items() if SHARING_TRAIT in provider["traits"]}
    if "mappings" in candidate:
        return sharers.issuperset(candidate["mappings"][""])
    lent = {
        name
        for uuid, entry in candidate["allocations"].items()
        if uuid in sharers
        for name in entry["resources"]
    }
    return all(amount.split(":")[0] in lent for amount in given["resources"].split(","))


def beyond_stock(got, expected, about):
    """The candidates that only Earmark has. It must have all of stock's, and the same summaries for them."""
    ours, theirs = (Counter(map(json.dumps, each["allocation_requests"])) for each in (got, expected))
    assert not theirs - ours, about
    summaries = got["provider_summaries"]
    if ours != theirs:
        summaries = {uuid: summaries.get(uuid) for uuid in expected["provider_summaries"]}
    assert summaries == expected["provider_summaries"], about
    return [json.loads(text) for text in ours - theirs]


def compare(both, cloud):
    """Returns how many queries each had the same candidates, more, none at all, or a failure in stock."""
    stock, earmark = both
    tally, asked = Counter(), []
    for _ in range(QUERIES):
        # Some are asked again after the fleet has changed, so that a stale answer would show.
        version, query = (
            cloud.random.choice(asked) if asked and cloud.random.random() < 0.2 else cloud.query()
        )
        path = f"/allocation_candidates?{query}"
        expected, answer = (service.send("GET", path, version=version) for service in (stock, earmark))
        if expected.status_code == 500 and cloud.nested_sharing:
            assert answer.status_code == 200
            tally["stock failed"] += 1
            continue
        assert answer.status_code == expected.status_code, (version, query, answer.text, expected.text)
        if expected.status_code != 200:
            continue
        got = canonical(answer.json())
        more = beyond_stock(got, canonical(expected.json()), (version, query))
        assert [each for each in more if not unnamed_group_is_borrowed(cloud, query, each)] == [], (
            version,
            query,
        )
        tally["more" if more else "same" if got["allocation_requests"] else "none"] += 1
        if got["allocation_requests"]:
            asked.append((version, query))
            if cloud.random.random() < 0.3:
                claim(both, cloud, cloud.random.choice(more or got["allocation_requests"]), version)
    return tally


@pytest.mark.parametrize("seed", range(150 if FULL else 6))
def test_the_candidates_are_stocks(both, seed):
    cloud = RandomCloud(seed)
    build(both, cloud)
    tally = compare(both, cloud)
    assert tally["same"] + tally["more"] >= 3, tally


@pytest.mark.parametrize("seed", range(1000, 1050 if FULL else 1002))
def test_with_nested_sharing_providers_too_wherever_stock_answers(both, seed):
    cloud = RandomCloud(seed, nested_sharing=True)
    build(both, cloud)
    tally = compare(both, cloud)
    assert tally["same"] + tally["more"] >= 3, tally
