"""What format 2 added to the database that `fill.py` stores, and how it must go on.

Its hosts are kept for its projects, so that the rest of that fleet is as in format 1.
"""

import time

import pytest

import earmark
from tests.support.fleets import cards, host, vm
from tests.topology.boards import board, gpu, pinned

HOUR = 3600
PROJECTS = {
    "lab": {"guarantee": {"A10": 1}, "limit": {"A10": 3.5, "VCPU": 100}},
    "vision": {"parent": "lab", "weight": 2.5, "max_priority": 5},
}
FABRIC = {"strict": False, "sets": {"pair": [gpu(0), gpu(1)]}}
HOSTS = {
    "board": board(4, fabric=FABRIC, projects=["lab"]),
    "slices": host(cards=cards(4, "A10"), projects=["lab"]),
    "small": {"resources": {"CUSTOM_SEAT": 4}, "projects": ["lab"]},
}


def seats(count, **fields):
    return {"resources": {"CUSTOM_SEAT": count}, **fields}


CLAIMS = {
    "linked": vm(devices=[{"min_memory_mb": 80000, "count": 2, "linked": True}], project="vision"),
    "pinned": pinned(gpus=1, near_nic="switch", project="vision"),
    "either": vm(devices=[{"any_of": ["A10-8Q", "T4-8Q"]}], project="vision", tags={"job": "é"}),
    "timed": vm(gpu="A10-24Q", count=2, project="lab", user="ann", duration=2 * HOUR, grace=60),
    "borrower": seats(3, project="vision", preemptible=True, priority=-1),
    "parked": vm(gpu="A10-8Q", project="lab"),
}
REQUESTS = {
    "done": {"claims": [seats(1)], "user": "ann", "duration": HOUR},
    "running": {"claims": [vm(gpu="A10-8Q")], "preemptible": True, "requeue": True, "duration": HOUR},
    "booked": {"claims": [vm(gpu="A10-8Q")], "start": None, "duration": HOUR},
    "urgent": {"claims": [seats(2), seats(2)], "priority": 5},
    "limited": {"claims": [vm(gpu="A10-24Q")]},
}
PATHS = ["/v1/projects", "/v1/claims/parked/history", "/v1/claims/borrower/history"]


def fill_sharing(call):
    for kind, specs in {"projects": PROJECTS, "hosts": HOSTS, "claims": CLAIMS}.items():
        for name, spec in specs.items():
            call("PUT", f"/v1/{kind}/{name}", spec)
    for name in ("borrower", "parked"):
        call("POST", f"/v1/claims/{name}/confirm")
    call("POST", "/v1/claims/parked/park", {})
    for name, spec in REQUESTS.items():
        start = {"start": time.time() + 24 * HOUR} if "start" in spec else {}
        call("PUT", f"/v1/requests/{name}", spec | start | {"project": "vision"})
        if name == "done":
            call("DELETE", "/v1/claims/done")


def check_sharing_goes_on(client, member):
    def states():
        return [client.get_request(name).state for name in ("running", "booked", "urgent", "limited")]

    assert states() == ["granted", "booked", "preempting", "waiting"]
    assert {claim.project for claim in member.claims()} == {"vision"}
    for name, spec in CLAIMS.items():
        assert client.claim(name, spec).name == name
    with pytest.raises(earmark.OverQuota):
        member.claim("more", vm(gpu="A10-24Q"))
    with pytest.raises(earmark.NoFit):
        client.claim("stranger", vm(gpu="A10-8Q"))
    client.release("borrower")
    client.release("timed")
    for name in ("urgent", "limited"):
        client.wait_for(name, timeout=60)
    assert client.resume("parked").devices
    assert states() == ["granted", "booked", "granted", "granted"]
