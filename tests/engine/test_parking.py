import pytest

from earmark import Conflict, NoFit
from tests.support.fleets import cards, vm

CARD = "A100-40C"


@pytest.fixture
def client(memory):
    client = memory.client
    for name in ("h1", "h2"):
        client.put_host(
            name, {"resources": {"VCPU": 8, "MEMORY_MB": 8192, "DISK_GB": 100}, "cards": cards(1)}
        )
    client.put_group("apart", {"policy": "anti-affinity"})
    return client


def running(client, name, disk=0, **fields):
    spec = vm(8, 8192, CARD, host="h1", **fields)
    spec["resources"]["DISK_GB"] = disk
    client.claim(name, spec)
    return client.confirm(name), spec


def test_a_parked_vm_gives_back_all_but_its_disk_and_keeps_who_it_is(client):
    before, spec = running(client, "desk", disk=80, groups=["apart"])
    parked = client.park("desk")
    assert (parked.uuid, parked.state, parked.host, parked.groups) == (before.uuid, "active", "h1", ["apart"])
    assert (parked.resources, parked.devices) == ({"DISK_GB": 80}, [])
    assert client.park("desk") == client.claim("desk", spec) == parked
    assert client.get_host("h1").available[CARD] == 1
    with pytest.raises(NoFit):
        client.claim("peer", vm(1, host="h1", groups=["apart"]))

    resumed = client.resume("desk")
    assert (resumed.uuid, resumed.resources, resumed.parked_at) == (before.uuid, before.resources, None)
    assert [device.profile for device in resumed.devices] == [CARD]
    assert client.resume("desk") == resumed


def test_a_resume_that_does_not_fit_leaves_it_parked(client):
    running(client, "desk")
    parked = client.park("desk")
    client.claim("other", vm(1, gpu=CARD, host="h1"))
    with pytest.raises(NoFit, match="h1 has less than 8 VCPU"):
        client.resume("desk")
    assert client.get_claim("desk") == parked
    assert client.resume("desk", anywhere=True).host == "h2"


def test_a_parked_vm_neither_starts_nor_is_resized_and_a_failed_start_does_not_release_it(client):
    running(client, "desk")
    parked = client.park("desk")
    for refused in (lambda: client.start("desk"), lambda: client.move("desk", {"resources": {"VCPU": 1}})):
        with pytest.raises(Conflict, match="is parked"):
            refused()
    client.abort("desk")
    assert client.get_claim("desk") == parked


def test_only_a_vm_that_has_run_and_is_not_moving_is_parked(client):
    client.claim("new", vm(1))
    with pytest.raises(Conflict, match="has run"):
        client.park("new")
    client.confirm("new")
    client.move("new")
    with pytest.raises(Conflict, match="being moved"):
        client.park("new")


@pytest.mark.parametrize("disk", [0, 80])
def test_a_drain_takes_a_parked_vm_along(client, disk):
    running(client, "desk", disk)
    client.park("desk")
    plan = client.plan({"goal": "drain", "hosts": ["h1"]})
    assert [move.claim for move in plan.moves] == ["desk"]
    client.move("desk")
    assert client.confirm_move("desk").parked_at is not None
    assert client.resume("desk").host == "h2"
    assert client.violations() == []


def test_a_parked_vm_waits_in_line_and_resumes_in_the_commit_that_grants_its_request(client):
    before, _ = running(client, "desk", disk=80, groups=["apart"])
    client.park("desk")
    client.claim("other", vm(1, gpu=CARD, host="h1"))
    request = client.queue_resume("desk")
    assert (request.state, client.queue_resume("desk").created_at) == ("waiting", request.created_at)
    client.release("other")
    assert client.get_request(request.name).state == "finished"
    [resumed] = client.claims()
    assert (resumed.uuid, resumed.parked_at, resumed.groups) == (before.uuid, None, ["apart"])
    assert (resumed.resources, resumed.asked, len(resumed.devices)) == (before.resources, before.asked, 1)
    assert client.violations() == []


def test_no_one_is_evicted_for_a_parked_vm_that_is_gone(client):
    running(client, "desk", priority=1)
    client.park("desk")
    running(client, "low", preemptible=True)
    request = client.queue_resume("desk")
    assert [victim.name for victim in request.victims] == ["low"]
    client.release("desk")
    assert client.get_request(request.name).state == "failed"
    assert client.get_claim("low").eviction is None


def test_a_parked_vm_is_no_victim_for_what_it_has_given_back(client):
    running(client, "desk", preemptible=True)
    client.park("desk")
    running(client, "low", preemptible=True)
    request = client.request("urgent", {"claims": [vm(8, gpu=CARD, host="h1")], "priority": 1})
    assert [victim.name for victim in request.victims] == ["low"]


def test_a_victim_that_parks_has_made_way_and_keeps_its_claim(client):
    running(client, "desk", preemptible=True)
    client.request("urgent", {"claims": [vm(8, gpu=CARD, host="h1")], "priority": 1})
    client.park("desk")
    assert client.get_request("urgent").state == "granted"
    assert client.get_claim("desk").eviction is None
