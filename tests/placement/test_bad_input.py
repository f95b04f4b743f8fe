"""Whatever is sent, the answer is never a 500, and a refusal changes nothing."""

import copy
import json

import pytest

from earmark.openstack.placement import routing
from earmark.openstack.placement.policy import RULES
from tests.placement.face import consumer_body, groups, uid

H = f"/resource_providers/{uid('h')}"
INVENTORY = {"total": 8, "reserved": 1, "allocation_ratio": 2.0, "min_unit": 1, "max_unit": 8, "step_size": 1}
GENERATION = {"resource_provider_generation": 1}
INVENTORIES = GENERATION | {"inventories": {"VCPU": INVENTORY}}
CONSUMER = consumer_body({"h": {"VCPU": 1}}) | {"mappings": {"_A": [uid("h")]}}
WRITES = [
    ("POST", "/resource_providers", {"name": "new", "uuid": uid("new"), "parent_provider_uuid": uid("h")}),
    ("PUT", H, {"name": "renamed", "parent_provider_uuid": None}),
    ("PUT", f"{H}/inventories", INVENTORIES),
    ("POST", f"{H}/inventories", INVENTORY | {"resource_class": "VGPU"}),
    ("PUT", f"{H}/inventories/VCPU", INVENTORY | GENERATION),
    ("PUT", f"{H}/traits", GENERATION | {"traits": ["HW_NUMA_ROOT"]}),
    ("PUT", f"{H}/aggregates", GENERATION | {"aggregates": [uid("rack")]}),
    ("POST", "/resource_classes", {"name": "CUSTOM_A"}),
    ("PUT", f"/allocations/{uid('vm')}", CONSUMER),
    ("POST", "/allocations", {uid("vm"): CONSUMER}),
    ("POST", "/reshaper", {"inventories": {uid("h"): INVENTORIES}, "allocations": {uid("vm"): CONSUMER}}),
]
STRANGE = [
    None, True, -1, 0, 2.0, 0.5, 2**63, 10**400, -1e308, float("nan"), "", "a\0b", "VCPU\n", "\ud800",
    "é" * 300, "-" * 36, [], [[]], {}, {"": {}},
]  # fmt: skip
WORDS = [
    "",
    ",",
    ":",
    "!",
    "in:",
    "!in:",
    "%00",
    "%ff",
    "%0A",
    "é",
    "VCPU:" + "9" * 5000,
    "VCPU:" + "9" * 400,
    "0",
    uid("x"),
]


@pytest.fixture(autouse=True)
def one_host(api):
    api.add("h", VCPU=8)


def damaged(value):
    """The value with each part, and each key, replaced in turn."""
    yield from STRANGE
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed
        if isinstance(value, dict):
            for other in ("", "a\0b", f"{key}\n", "-" * 36):
                yield {other if name == key else name: each for name, each in value.items()}


@pytest.mark.parametrize(("method", "path", "body"), WRITES, ids=[f"{w[0]} {w[1][-14:]}" for w in WRITES])
def test_a_damaged_body_is_served_or_cleanly_refused(api, memory, method, path, body):
    memory.fleet.settle = lambda: None
    for variant in (*damaged(body), b"\xff", b"[" * 100_000, b"[" * 400 + b"]" * 400, b""):
        answer = api.call(method, path, b"null" if variant is None else variant)
        assert answer.status < 500, variant
        if answer.status >= 400:
            assert answer.error["detail"] and not memory.fleet.changes(), variant
        else:
            api.must("GET", "/allocation_candidates?resources=VCPU:1")
            assert b"\\u0000" not in json.dumps(api.must("GET", "/resource_providers")).encode()
        memory.fleet.undo()
    assert api.call(method, path, body).status < 300


@pytest.mark.parametrize(
    ("path", "keys"),
    [
        ("/allocation_candidates?resources=VCPU:1", "resources resources_A required member_of in_tree limit"),
        ("/allocation_candidates?resources_A=VCPU:1", "group_policy root_required same_subtree required_B"),
        ("/resource_providers?", "name uuid in_tree member_of resources required"),
        ("/traits?", "name associated"),
        ("/usages?project_id=p", "project_id user_id consumer_type"),
    ],
)
def test_a_strange_query_is_served_or_cleanly_refused(api, path, keys):
    for key in keys.split():
        for word in WORDS:
            for query in (f"{key}={word}", f"{key}={word}&{key}=1", f"{key}{word}=1"):
                assert api.call("GET", f"{path}&{query}").status in (200, 400), query


def test_a_query_with_endless_groups_is_refused(api):
    api.stock("h", VCPU=10_000)
    assert len(api.candidates("group_policy=none" + groups(256, "VCPU:1"))) == 1
    assert (
        "at most 256"
        in api.call("GET", "/allocation_candidates?group_policy=none" + groups(257, "VCPU:1")).error["detail"]
    )


@pytest.mark.parametrize(
    ("header", "status", "served"),
    [
        ("placement latest", 200, "placement 1.39"),
        ("compute 2.1, Placement 1.7", 200, "placement 1.7"),
        ("compute 2.1", 200, "placement 1.0"),
        ("placement 1.40", 406, None),
        ("placement 1." + "9" * 5000, 400, None),
    ],
)
def test_the_version_is_negotiated(api, header, status, served):
    answer = api.call("GET", "/resource_providers", headers={"openstack-api-version": header})
    assert (answer.status, answer.headers.get("openstack-api-version")) == (status, served)
    assert status != 406 or answer.error["max_version"] == "1.39"


def test_an_error_page_shows_the_callers_text_as_text(api):
    page = api.call("DELETE", "/resource_providers/<script>", headers={"accept": "text/html"})
    assert page.status == 404
    assert "&lt;script&gt;" in page.body and "<script>" not in page.body


def test_links_and_locations_carry_the_prefix(api):
    answer = api.call(
        "POST", "/resource_providers", {"name": "n", "uuid": uid("n").upper()}, root_path="/placement"
    )
    path = f"/placement/resource_providers/{uid('n')}"
    assert (answer.headers["location"], answer.body["links"][0]["href"]) == (
        f"http://earmark.test{path}",
        path,
    )


def test_the_routes_name_exactly_the_policys_rules():
    assert {route.rule for methods in routing._ROUTES.values() for route in methods.values()} == RULES


def test_one_provider_under_two_spellings_loses_no_allocation(api, memory):
    api.add("twice", VCPU=8, MEMORY_MB=1024)
    body = consumer_body({"twice": {"VCPU": 1}})
    body["allocations"][uid("twice").upper()] = {"resources": {"MEMORY_MB": 512}}
    answer = api.call("PUT", f"/allocations/{uid('vm')}", body)
    assert (answer.status, memory.fleet.claims) == (400, {})
    assert "given twice" in answer.error["detail"]
