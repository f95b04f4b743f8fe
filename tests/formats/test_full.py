"""A database in full use, as each released format stored it. `fill.py` made it, once and for all."""

import gzip
import json
import os
import re
from pathlib import Path

import pytest

import earmark
from tests.formats.fill import PLACEMENT, WATCHED, uid
from tests.formats.sharing import check_sharing_goes_on
from tests.store.helpers import command
from tests.support.fleets import vm
from tests.support.servers import Server

STORED = sorted(Path(__file__).parent.glob("*-full"))


def unzipped(path):
    return gzip.decompress(path.read_bytes())


def as_then(now, then):
    """An answer less the keys that were added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_then(*pair) for pair in zip(now, then, strict=True)]
    return now


def without_wording(answer):
    """Sentences may improve, links name the server, the catalogue may grow, and providers have no order."""
    if isinstance(answer, list):
        return [without_wording(each) for each in answer]
    if not isinstance(answer, dict):
        return answer
    if "resource_providers" in answer:
        return {each["uuid"]: without_wording(each) for each in answer["resource_providers"]}
    free = {"links", "available"} | ({"detail"} if "hard" in answer else set())
    return {key: without_wording(value) for key, value in answer.items() if key not in free}


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
@pytest.mark.parametrize("kind", ["database", "backup"])
def test_it_opens_whole_and_work_goes_on(tmp_path, capsys, folder, kind):
    seen = json.loads(unzipped(folder / "seen.json.gz"))
    assert len(seen["kinds"]) >= 12
    database = tmp_path / "earmark.db"
    if kind == "database":
        database.write_bytes(unzipped(folder / "earmark.db.gz"))
    else:
        assert command(capsys, "restore", folder / "backup", "--db", database)[0] == 0
        watched = next(host for host in seen["answers"]["/v1/hosts"]["hosts"] if host["agent"])
        watched["agent"]["reconciling"] = True
    Path(f"{database}.token").write_text(seen["tokens"]["admin"])
    clock = os.environ | {"STOPPED_AT": str(seen["at"] + 1)}
    server = Server(database, auth="token", module="tests.formats.stopped_clock", env=clock)
    with server, server.http() as http, server.client() as client:
        check_answers(http, seen)
        check_claims_asked_again(http, seen)
        check_receipts(http, seen)
        check_answers(http, seen)
        if kind == "database":
            commits = http.get("/v1/changes", params={"after": seen["cursor"]}).json()["commits"]
            assert as_then(commits[: len(seen["changes"])], seen["changes"]) == seen["changes"]
            types = re.findall(r"^# TYPE (.*)", http.get("/metrics").text, re.MULTILINE)
            assert set(seen["metrics"]) - set(types) == set()
        if "project" in seen["kinds"]:
            with server.client(seen["tokens"]["member"]) as member:
                check_sharing_goes_on(client, member)
        check_claims_are_counted(client)
        check_rules_still_bind(client)
        check_openstack_goes_on(client, http)
        check_tokens(server, seen["tokens"])
        finish_the_work(client)
    code, found = command(capsys, "check", "--db", database)
    assert (code, found["damage"]) == (0, [])


def check_answers(http, seen):
    for path, answer in seen["answers"].items():
        then = without_wording(answer)
        now = without_wording(http.get(path, headers=PLACEMENT).json())
        assert as_then(now, then) == then, path


def check_claims_asked_again(http, seen):
    stored = {claim["name"]: claim for claim in seen["answers"]["/v1/claims"]["claims"]}
    for name, spec in seen["claims"].items():
        answer = http.put(f"/v1/claims/{name}", json=spec)
        assert (answer.status_code, as_then(answer.json(), stored[name])) == (200, stored[name])
    assert http.put("/v1/claims/plain", json=vm(2)).json()["code"] == "claim_exists"


def check_receipts(http, seen):
    for receipt in seen["receipts"]:
        answer = http.request(**receipt["request"])
        body = as_then(answer.json(), receipt["body"]) if answer.content else None
        assert (answer.status_code, body) == (receipt["status"], receipt["body"]), receipt["request"]


def check_claims_are_counted(client):
    assert all(client.put_project(name).used for name in ("p", "project"))


def check_rules_still_bind(client):
    refused = [
        vm(groups=["apart"]),
        vm(groups=["near"], host="h0"),
        vm(groups=["sets"], partitions={"sets": "left"}, host=client.get_claim("right").host),
        vm(groups=["fast"], host="cards"),
        vm(groups=["off"], host="h0"),
        vm(gpu="A100-20C"),
        vm(gpu="H100"),
        vm(gpu="T4-4Q", count=3, host="h4"),
        vm(gpu="T4-2Q", count=5, host="watched"),
        vm(host="closed"),
        vm(host="shrunk"),
    ]
    for spec in refused:
        with pytest.raises(earmark.NoFit):
            client.claim("new", spec)
    for profile in ("3g.20gb", "L40S-12Q", "CX6-VF", "half", "x2"):
        (old,) = client.get_claim(profile).devices
        (new,) = client.claim(f"{profile}-2", vm(gpu=profile)).devices
        assert new.card == old.card
        assert profile == "x2" or (new.address, new.start) != (old.address, old.start)


def check_openstack_goes_on(client, http):
    def allocate(consumer, provider, resource):
        body = {"allocations": {uid(provider): {"resources": {resource: 1}}}, "consumer_generation": None}
        body |= {"project_id": "project", "user_id": "user", "consumer_type": "INSTANCE"}
        return http.put(f"/allocations/{uid(consumer)}", json=body, headers=PLACEMENT).status_code

    assert [allocate(f"vm-{n}", f"nova-1_vf{n - 2}", "VGPU") for n in (3, 4)] == [204, 409]
    group = {"uuid": uid("group"), "policy": "anti-affinity"}
    http.put(f"/v1/nova/instances/{uid('vm-5')}", json={"group": group}).raise_for_status()
    assert allocate("vm-5", "nova-2", "VCPU") == 409
    assert http.delete(f"/allocations/{uid('hold')}", headers=PLACEMENT).status_code == 204
    assert allocate("vm-5", "nova-2", "VCPU") == 204
    assert client.get_bound_cards("nova-1").available["A100-20C"] == 0


def check_tokens(server, tokens):
    with server.client(tokens["reader"]) as reader, pytest.raises(earmark.Forbidden):
        reader.release("plain")
    with server.client(tokens["host"]) as agent:
        orders = agent.orders("watched")
        released = [each.device.uuid for each in orders.remnants if each.state != "foreign"]
        assert ([claim.name for claim in orders.claims], len(released)) == (["adopted"], 2)
        report = {"boot_id": "boot", "sequence": 5, "version": orders.version, "hardware": WATCHED}
        agent.report("watched", report | {"cleaned": released})
        assert agent.orders("watched").remnants == []


def finish_the_work(client):
    assert client.confirm("plain").state == "active"
    assert client.confirm_move("near-1").host == client.get_claim("near-0").host == "h3"
    assert client.revert_move("moving").host == "h0"
    assert client.confirm_move("resizing").resources == {"VCPU": 4}
    assert client.move("too-big").move.host != "shrunk"
    client.confirm_move("too-big")
    client.release("waived")
    assert [event.action for event in client.history("waived")] == ["claimed", "released"]
    assert client.violations() == []
