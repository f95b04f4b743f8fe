"""Stores a database with every kind of record, its backup, and what the release answered about them.

Run it once for each release that brings a new format, with that release's Python:
PYTHONPATH=. RELEASE/.venv/bin/python tests/formats/fill.py tests/formats/FORMAT-full
"""

import gzip
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

from earmark.ledger.store import Store
from tests.formats import sharing
from tests.support.fleets import card, host, vm
from tests.support.servers import Server

PLACEMENT = {"OpenStack-API-Version": "placement 1.39"}


def uid(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def node(*traits):
    return {"resources": {"PCPU": 8}, "traits": list(traits), "children": {}}


HOSTS = {
    **{
        f"h{n}": host(labels={"rack": f"r{n // 2}", "zone": "é"}, cards=[card("T4")], traits=["CUSTOM_FAST"])
        for n in range(6)
    },
    "numa": {
        "resources": {"VCPU": {"total": 34, "reserved": 2, "allocation_ratio": 1.5, "max_unit": 16}},
        "aggregates": [uid("aggregate")],
        "children": {"n0": node("CUSTOM_NEAR"), "n1": node() | {"children": {"nic": node()}}},
        "cards": [card("L4", provider="n1")],
    },
    "cards": host(
        cards=[
            card("A100-40GB", 0x41, vfs=4, caps={"A100-20C": 1}),
            card("A100-40GB", 0x42, mode="mig"),
            card("L40S", 0x43, mode="mixed", attach="pci", vfs=4),
            card("H100", 0x44, mode="passthrough"),
            card("CX6", 0x45, mode="vf", vfs=2),
            card("X1", 0x46, mode="mixed"),
            card("X2", 0x47, layout={"slots": 2, "profiles": {"x2": {"size": 1}}, "pooled": True}),
        ]
    ),
    "shrunk": host(),
    "closed": host(state="cordoned"),
    "dead": host(state="down"),
}
WATCHED = host(cards=[card("T4")])
GROUPS = {
    "apart": {"policy": "anti-affinity", "scope": "rack"},
    "pairs": {"policy": "anti-affinity", "max_per_domain": 2, "hard": False},
    "near": {"policy": "affinity", "expect": {"members": 3}},
    "rack": {"policy": "affinity", "scope": "rack", "expect": {"resources": {"VCPU": 8}}},
    "sets": {"policy": "partition"},
    "fast": {"policy": "host-affinity", "traits": ["CUSTOM_FAST"]},
    "off": {"policy": "host-anti-affinity", "labels": {"rack": "r0"}},
}
CLAIMS = {
    "plain": {"resources": {"VCPU": 1}},
    "größe 1": vm(2, 512, project="p", user="u", policy="spread", ttl=600),
    "filtered": vm(traits=["CUSTOM_FAST|CUSTOM_X", "!CUSTOM_SLOW"], labels={"zone": "é"}, policy="best-fit"),
    **{f"apart-{n}": vm(groups=["apart"], host=f"h{2 * n}") for n in range(3)},
    "waived": vm(groups=["apart"], host="h1", override={"groups": ["apart"], "reason": "a rack is out"}),
    **{f"near-{n}": vm(gpu="T4-2Q", groups=["near"], host="h2") for n in range(2)},
    **{side: vm(groups=["sets", "pairs"], partitions={"sets": side}) for side in ("left", "right")},
    "ruled": vm(groups=["fast", "off", "rack"]),
    "parts": {
        "aggregates": [uid("aggregate")],
        "parts": {
            "a": {"resources": {"PCPU": 2}, "traits": ["CUSTOM_NEAR"]},
            "b": {"resources": {"PCPU": 2}, "devices": [{"profile": "L4-4Q"}]},
            "c": {"resources": {"PCPU": 1}},
        },
        "isolate": True,
        "same_subtree": [["b", "c"]],
    },
    **{
        profile: vm(gpu=profile)
        for profile in ("A100-20C", "3g.20gb", "L40S-12Q", "H100", "CX6-VF", "half", "x2")
    },
    "moving": vm(gpu="T4-4Q", count=2, host="h0"),
    "resizing": vm(host="h1"),
    "moved": vm(host="h1"),
    "joined": vm(host="h5"),
    "too-big": vm(32, host="shrunk"),
}


class Recorder:
    """Makes each native write under an Idempotency-Key, and keeps the call with its answer."""

    def __init__(self, http):
        self.http = http
        self.receipts = []

    def __call__(self, method, path, body=None, refused=False):
        content = "" if body is None else json.dumps(body)
        headers = {"Idempotency-Key": f"key-{len(self.receipts)}", "Content-Type": "application/json"}
        if refused:
            # Only the refusal of a repeat is kept.
            headers["Idempotency-Repeat"] = "true"
        answer = self.http.request(method, path, content=content, headers=headers)
        assert answer.is_success != refused, answer.text
        data = answer.json() if answer.content else None
        request = {"method": method, "url": path, "content": content, "headers": headers}
        self.receipts.append({"request": request, "status": answer.status_code, "body": data})
        return data


def fill_native(call):
    modes = {"mixed": {"slots": 4, "profiles": {"half": {"size": 2, "starts": [0, 2], "max": 2}}}}
    call("PUT", "/v1/models/X1", {"modes": modes})
    for kind, specs in {"hosts": HOSTS, "groups": GROUPS, "claims": CLAIMS}.items():
        for name, spec in specs.items():
            call("PUT", f"/v1/{kind}/{name}", spec)
    call("PUT", "/v1/claims/refused", vm(9999), refused=True)
    call("PUT", "/v1/hosts/shrunk", host(16))
    call("POST", "/v1/claims/plain/start")
    for name in ("near-0", "near-1", "moving", "resizing", "moved"):
        call("POST", f"/v1/claims/{name}/confirm")
    call("POST", "/v1/claims/near-0/move", {"host": "h3"})
    call("POST", "/v1/claims/moving/move", {"host": "h4"})
    call("POST", "/v1/claims/resizing/move", {"resources": {"VCPU": 4}})
    call("POST", "/v1/claims/moved/move", {"host": "h0"})
    call("POST", "/v1/claims/moved/move/confirm")
    call("PUT", "/v1/claims/joined/groups/pairs", {})
    call("PUT", "/v1/claims/gone", vm())
    call("DELETE", "/v1/claims/gone")


def fill_agent(call, http):
    address = "0000:41:00.0"

    def report(sequence, **more):
        version = http.get("/v1/hosts/watched/orders").json()["version"]
        body = {"boot_id": "boot", "sequence": sequence, "version": version, "hardware": WATCHED, **more}
        call("POST", "/v1/hosts/watched/report", body)

    def device(name):
        return {"profile": "T4-2Q", "card": address, "uuid": uid(name)}

    report(1)
    report(2)
    adopted = {"name": "adopted", "domain": uid("old"), "resources": {"VCPU": 2}, "devices": [device("old")]}
    adopted["devices"][0]["start"] = 0
    call("POST", "/v1/hosts/watched/adopt", {"claims": [adopted]})
    report(3)
    released = call("PUT", "/v1/claims/dirty", vm(gpu="T4-2Q", count=2, host="watched"))["devices"]
    call("POST", "/v1/claims/dirty/confirm")
    call("DELETE", "/v1/claims/dirty")
    domain = {"uuid": uid("old"), "name": "adopted", "running": True}
    domain["devices"] = [{"kind": "mdev", **device("old")}]
    evidence = {"host": "watched", "boot_id": "boot", "sequence": 4, "taken_at": time.time()}
    evidence |= {"domains": [domain], "idle": [{"kind": "mdev", **device("foreign")}]}
    report(4, evidence=evidence, foreign=[device("foreign")], quarantined={released[0]["uuid"]: "busy"})


def fill_openstack(call, http):
    def place(method, path, body=None):
        http.request(method, path, json=body, headers=PLACEMENT).raise_for_status()

    def provider(name, parent, **totals):
        place(
            "POST", "/resource_providers", {"name": name, "uuid": uid(name), "parent_provider_uuid": parent}
        )
        inventories = {resource: {"total": total} for resource, total in totals.items()}
        body = {"inventories": inventories, "resource_provider_generation": 0}
        place("PUT", f"/resource_providers/{uid(name)}/inventories", body)

    def consumer(taken, generation=None, kind="INSTANCE"):
        allocations = {uid(name): {"resources": amounts} for name, amounts in taken.items()}
        owners = {"project_id": "project", "user_id": "user", "consumer_type": kind}
        return {"allocations": allocations, "consumer_generation": generation, **owners}

    place("PUT", "/traits/CUSTOM_DECLARED")
    place("PUT", "/resource_classes/CUSTOM_LICENCE")
    for name in ("nova-1", "nova-2", "nova-3"):
        provider(name, None, VCPU=8, CUSTOM_LICENCE=1)
    functions = [f"nova-1_vf{n}" for n in range(4)]
    for name in functions:
        provider(name, uid("nova-1"), VGPU=1)
    bindings = [{"name": name, "profile": "A100-20C"} for name in functions]
    call("PUT", "/v1/hosts/nova-1/bound-cards", {"cards": [card(providers=bindings)]})
    group = {"uuid": uid("group"), "policy": "anti-affinity", "members": [uid("vm-1"), uid("vm-2")]}
    for name in ("vm-1", "vm-2"):
        call("PUT", f"/v1/nova/instances/{uid(name)}", {"group": group})
    place("PUT", f"/allocations/{uid('vm-1')}", consumer({"nova-1": {"VCPU": 2}, functions[0]: {"VGPU": 1}}))
    place("PUT", f"/allocations/{uid('vm-2')}", consumer({"nova-2": {"VCPU": 2}}))
    hold = {uid("vm-2"): consumer({}, 1), uid("hold"): consumer({"nova-2": {"VCPU": 2}}, kind="MIGRATION")}
    place("POST", "/allocations", hold)
    place("PUT", f"/allocations/{uid('vm-2')}", consumer({"nova-3": {"VCPU": 2}}))
    candidates = [{uid("nova-1"): {"VCPU": 1}, uid(name): {"VGPU": 1}} for name in functions[1:]]
    call("PUT", f"/v1/nova/instances/{uid('vm-3')}", {"group": None, "hosts": {uid("nova-1"): candidates}})


def read_all(http):
    paths = [f"/v1/{kind}" for kind in ("hosts", "claims", "groups", "tokens", "violations")]
    paths += ["/v1/models/X1", "/v1/hosts/nova-1/bound-cards", "/v1/hosts/watched/evidence"]
    paths += [f"/v1/claims/{name}/history" for name in (*CLAIMS, "gone", "dirty", "adopted")]
    paths += ["/resource_providers", "/traits?name=startswith:CUSTOM", "/resource_classes/CUSTOM_LICENCE"]
    paths += [f"/allocations/{uid(name)}" for name in ("vm-1", "vm-2", "hold")]
    paths += [f"/resource_providers/{uid('nova-1')}/{part}" for part in ("inventories", "usages")]
    paths += sharing.PATHS
    return {path: http.get(path, headers=PLACEMENT).raise_for_status().json() for path in paths}


def main(folder, scratch):
    database = scratch / "earmark.db"
    with Server(database, auth="token") as server, server.http() as http:
        call = Recorder(http)
        cursor = http.get("/v1/changes").json()["cursor"]
        tokens = {"admin": server.token}
        with server.client() as client:
            tokens["reader"] = client.create_token("viewer", "reader").secret
            tokens["host"] = client.create_token("watched", "host", host="watched").secret
        fill_native(call)
        fill_agent(call, http)
        fill_openstack(call, http)
        sharing.fill_sharing(call)
        with server.client() as client:
            tokens["member"] = client.create_token("ann", "member", project="vision", ttl=600).secret
        seen = {"at": time.time(), "tokens": tokens, "cursor": cursor, "claims": CLAIMS}
        seen["answers"] = read_all(http)
        seen["receipts"] = call.receipts
        seen["changes"] = http.get("/v1/changes", params={"after": cursor}).json()["commits"]
        seen["metrics"] = re.findall(r"^# TYPE (earmark\S+ \w+)", http.get("/metrics").text, re.MULTILINE)
    with closing(Store.open(str(database))) as store:
        # So that the accounts have merged days too.
        store.archive.accounts.trim(seen["at"], sharing.HOUR, most_spans=2)
    folder.mkdir()
    subprocess.run(
        [sys.executable, "-m", "earmark", "backup", "--db", database, folder / "backup"], check=True
    )
    with closing(sqlite3.connect(database)) as connection:
        seen["kinds"] = [kind for (kind,) in connection.execute("SELECT DISTINCT kind FROM earmark_records")]
    (folder / "earmark.db.gz").write_bytes(gzip.compress(database.read_bytes()))
    (folder / "seen.json.gz").write_bytes(gzip.compress(json.dumps(seen).encode()))
    print(*seen["kinds"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
