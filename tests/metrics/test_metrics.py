import re
import threading
import uuid
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from earmark import NoFit, Unavailable, limits
from earmark.api.web import metrics
from earmark.core.actions import SYSTEM
from earmark.core.model import Agent
from earmark.ledger.store import StoreError
from tests.need.boards import H100, board
from tests.support.faces import Faces
from tests.support.fleets import add_hosts, cards, host, vm

ROOT = Path(__file__).parents[2]


def scrape(faces):
    """Values by (name without its prefix, label values in the order of their keys)."""
    response = faces.get("/metrics")
    assert response.status_code == 200
    samples = [s for family in text_string_to_metric_families(response.text) for s in family.samples]
    assert all(sample.name.startswith("earmark_") for sample in samples)
    return {(s.name[8:], *(s.labels[key] for key in sorted(s.labels))): s.value for s in samples}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(metrics, "_SURVEY_SECONDS", 300)


def test_decisions_are_counted_by_outcome_and_cause_without_dry_runs_or_repeats(faces):
    client = faces.client
    add_hosts(client, 1)
    client.put_group("db", {"policy": "anti-affinity"})
    for _ in range(2):
        client.claim("a", vm(groups=["db"]))
    client.claim("dry", vm(), dry_run=True)
    for spec, dry_run in ((vm(groups=["db"]), False), (vm(65), False), (vm(65), True)):
        with pytest.raises(NoFit):
            client.claim("b", spec, dry_run=dry_run)
    client.apply({"claims": [vm(65, name="c"), vm(name="d")]})
    client.release("d")
    seen = scrape(faces)
    assert {key[1:]: value for key, value in seen.items() if key[0] == "decisions_total"} == {
        ("", "granted"): 2, ("group", "refused"): 1, ("resource", "refused"): 2,
    }  # fmt: skip
    assert seen["claim_events_total", "released"] == 1
    assert seen["batch_operations_sum",] >= 10
    assert all(seen["stage_seconds_sum", stage] > 0 for stage in ("queue", "decide", "confirm"))


def test_placements_allocations_are_decisions_too(faces):
    def call(method, path, body):
        version = {"OpenStack-API-Version": "placement 1.28"}
        return faces.begin(method, path, headers=version, json=body).result().status_code

    node = str(uuid.uuid4())
    call("POST", "/resource_providers", {"name": "n", "uuid": node})
    inventories = {"resource_provider_generation": 0, "inventories": {"VCPU": {"total": 3}}}
    call("PUT", f"/resource_providers/{node}/inventories", inventories)
    body = {"allocations": {node: {"resources": {"VCPU": 2}}}, "project_id": "p", "user_id": "u"}
    answers = [
        call("PUT", f"/allocations/{uuid.uuid4()}", body | {"consumer_generation": None}) for _ in "ab"
    ]
    assert answers == [204, 409]
    seen = scrape(faces)
    assert (seen["decisions_total", "", "granted"], seen["decisions_total", "capacity", "refused"]) == (1, 1)
    assert (seen["resource_used", "VCPU"], seen["claims", "active"]) == (2, 1)
    assert seen["http_requests_total", "PUT", "placement:allocations:update", "409"] == 1


def test_capacity_and_what_is_stranded_by_geometry_by_a_full_host_and_by_a_closed_one(faces):
    client = faces.client
    add_hosts(client, 4, host(8, cards=cards(1)))
    client.claim("locks-its-card", vm(1, gpu="A100-10C", host="h1"))
    client.claim("takes-every-cpu", vm(8, host="h2"))
    client.update_host("h3", state="cordoned")
    seen = scrape(faces)
    assert (seen["devices_available", "A100-20C"], seen["devices_available", "A100-10C"]) == (2, 7)
    stranded = [
        seen["devices_stranded", cause, "A100-20C"] for cause in ("geometry", "host_full", "host_closed")
    ]
    assert stranded == [1, 2, 2]
    assert (seen["devices_used", "A100-10C"], seen["hosts", "up"], seen["hosts", "cordoned"]) == (1, 3, 1)
    assert (seen["resource_capacity", "VCPU"], seen["resource_used", "VCPU"]) == (32, 9)
    client.put_host("h2", host(4))
    assert scrape(faces)["violations", "capacity", "hard"] == 1


def test_a_silent_agent(faces):
    root = faces.client.put_host("h", host()).uuid
    assert scrape(faces)["agents_silent",] == 0
    faces.run(faces.ledger.submit(lambda turn: turn.fleet.put(Agent(root, silent=True)), SYSTEM))
    assert scrape(faces)["agents_silent",] == 1


def test_a_replica_counts_what_it_catches_up_with(faces, tmp_path):
    with Faces(tmp_path / "earmark.db") as other:
        add_hosts(other.client, 3)
        seen = scrape(faces)
        assert seen["revision",] == other.ledger.head.revision
    # The other replica's token, and its three hosts.
    assert (seen["commits_caught_up_total",], seen["hosts", "up"]) == (4, 3)


def test_it_answers_with_its_last_figures_while_the_database_fails_or_hangs(faces, monkeypatch):
    add_hosts(faces.client, 1)
    assert scrape(faces)["database_up",] == 1
    released = threading.Event()
    released.set()

    def fail(*_, **__):
        released.wait()
        raise StoreError("It is away.")

    monkeypatch.setattr(faces.ledger.store, "confirm", fail)
    with pytest.raises(Unavailable):
        faces.client.claim("a", vm())
    failing = scrape(faces)
    assert (failing["database_up",], failing["hosts", "up"], failing["claims", "held"]) == (0, 1, 0)
    assert failing["decisions_total", "", "granted"] == 0
    released.clear()
    monkeypatch.setattr(metrics, "_SURVEY_SECONDS", 0.01)
    try:
        assert scrape(faces)["replica_lag_seconds",] > failing["replica_lag_seconds",]
    finally:
        released.set()


def test_no_caller_can_make_labels_grow(faces, monkeypatch):
    monkeypatch.setattr(limits, "METRIC_LABEL_VALUES", 3)
    faces.client.put_host("secret", {"resources": {"VCPU": 1, **{f"CUSTOM_{n}": 1 for n in range(20)}}})

    def series_after_asking(word):
        for path in (f"/{word}", f"/v1/{word}", f"/v1/claims/{word}", f"/ui/{word}", f"/allocations/{word}"):
            faces.get(path)
        faces.begin(word.upper(), "/v1/claims").result()
        scrape(faces)
        return set(scrape(faces))

    first = series_after_asking("secret")
    assert series_after_asking("another") == first
    assert "secret" not in str(first).lower()
    assert {key[1] for key in first if key[0] == "resource_used"} == {"VCPU", "CUSTOM_0", "CUSTOM_1"}


def test_only_those_who_may_read_the_fleet_may_scrape(faces):
    tokens = ["", faces.client.create_token("h", "host", host="h").secret]
    tokens.append(faces.client.create_token("r", "reader").secret)
    assert [faces.get("/metrics", token).status_code for token in tokens] == [401, 403, 200]


def test_the_manual_lists_every_metric_and_the_alerts_use_no_other(faces):
    served = set(re.findall(r"# TYPE (earmark_(?!process_)\w+)", faces.get("/metrics").text))
    manual = (ROOT / "docs/observability.md").read_text()
    assert set(re.findall(r"^\| `(earmark_\w+)`", manual, re.MULTILINE)) == served
    (group,) = yaml.safe_load((ROOT / "examples/alerts.yml").read_text())["groups"]
    used = {name for rule in group["rules"] for name in re.findall(r"earmark_\w+", rule["expr"])}
    assert used and {name.removesuffix("_bucket") for name in used} <= served


def test_free_sets_are_counted_by_size(faces):
    faces.client.put_host("hgx", board())
    faces.client.claim("one", vm(gpu=H100))
    values = scrape(faces)
    assert [values["fabric_sets_free", size] for size in "1248"] == [7, 3, 1, 0]
