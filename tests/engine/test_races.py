"""Public bugs that are races, raced: over HTTP on one server, and across processes on one database."""

import itertools
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

import earmark
from tests.support.fleets import add_hosts, card, cards, host, race, vm
from tests.support.servers import Server


@pytest.fixture(scope="module", params=["http", "processes"])
def doors(request, tmp_path_factory):
    """Clients on one fleet: of one server, or of two servers and an embedded ledger that share a file."""
    database = tmp_path_factory.mktemp("races") / "earmark.db"
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(database)) for _ in range(1 if request.param == "http" else 2)]
        clients = [stack.enter_context(server.client()) for server in servers]
        yield (
            clients if request.param == "http" else [*clients, stack.enter_context(earmark.connect(database))]
        )


@pytest.fixture
def client(doors):
    first = doors[0]
    yield first
    assert first.violations() == []
    for claim in list(first.claims()):
        first.release(claim.name)
    for each in list(first.hosts()):
        first.delete_host(each.name)


def claims_at_once(doors, count, spec):
    return race(
        [partial(door.claim, f"vm{n}", spec) for n, door in zip(range(count), itertools.cycle(doors))]
    )


def test_two_vms_never_get_one_vgpu_f1(doors, client):
    client.put_host("h1", host(cards=[card("T4")]))

    def boot(door, name):
        claim = door.claim(name, vm(gpu="T4-4Q"))
        door.start(name)
        time.sleep(0.2)  # The domain does not exist yet, which is when the original bug struck.
        return claim

    started, refused = race(
        [partial(boot, door, f"vm{n}") for n, door in zip(range(16), itertools.cycle(doors))]
    )
    assert (len(started), len(refused)) == (4, 12)
    assert len({claim.devices[0].uuid for claim in started}) == 4
    assert sorted(claim.devices[0].start for claim in started) == [0, 4, 8, 12]

    failed, *running = started
    for claim in running:
        client.confirm(claim.name)
    client.abort(failed.name)
    assert doors[-1].claim("next", vm(gpu="T4-4Q")).devices[0].start == failed.devices[0].start


def test_a_new_affinity_group_lands_on_one_host_f2(doors, client):
    add_hosts(client, 4)
    client.put_group("together", {"policy": "affinity"})
    granted, refused = claims_at_once(doors, 8, vm(groups=["together"], policy="spread"))
    assert (len(granted), refused) == (8, [])
    assert len({claim.host for claim in granted}) == 1


def test_a_new_anti_affinity_group_is_granted_at_the_first_try_f2(doors, client):
    add_hosts(client, 4)
    client.put_group("apart", {"policy": "anti-affinity"})
    granted, _ = claims_at_once(doors, 4, vm(groups=["apart"]))
    assert sorted(claim.host for claim in granted) == ["h1", "h2", "h3", "h4"]


def test_a_starting_vm_is_visible_to_affinity_f3(doors, client):
    add_hosts(client, 2, host(memory=16384))
    client.put_group("together", {"policy": "affinity"})
    (granted,), (refusal,) = claims_at_once(doors, 2, vm(memory=15000, groups=["together"]))
    causes = {reason.cause: reason for reason in refusal.reasons}
    assert causes["resource"].hosts == (granted.host,)
    assert "MEMORY_MB" in causes["resource"].detail
    assert "'together'" in causes["group"].detail


def test_vfs_never_promise_more_than_their_card_f4(doors, client):
    client.put_host("h1", host(cards=cards(2, vfs=16)))
    granted, refused = claims_at_once(doors, 12, vm(gpu="A100-20C"))
    assert (len(granted), len(refused)) == (4, 8)
    assert len({claim.devices[0].address for claim in granted}) == 4
    assert set(Counter(claim.devices[0].card for claim in granted).values()) == {2}


def test_a_hundred_claims_on_eighty_devices_c1(doors, client):
    add_hosts(client, 10, host(cards=cards(8, "T4", mode="passthrough")))
    granted, refused = claims_at_once(doors, 100, vm(gpu="T4"))
    assert (len(granted), len(refused)) == (80, 20)
    assert len({(claim.host, claim.devices[0].address) for claim in granted}) == 80


def test_a_host_that_another_process_took_is_passed_over_c3(doors, client):
    add_hosts(client, 3, host(cards=[card("T4", mode="passthrough")]))
    for door in doors:
        assert door.claim("look", vm(gpu="T4", host="h1"), dry_run=True).host == "h1"
    doors[-1].claim("first", vm(gpu="T4", host="h1"))
    granted, _ = claims_at_once(doors[:2], 2, vm(gpu="T4"))
    assert sorted(claim.host for claim in granted) == ["h2", "h3"]


def test_parallel_claims_on_one_provider_see_no_conflict_c4(doors, client):
    client.put_host("h1", host(vcpu=1000))
    granted, _ = claims_at_once(doors, 200, vm())
    assert len(granted) == 200
    assert [door.get_host("h1").used["VCPU"] for door in doors] == [200] * len(doors)


@pytest.mark.parametrize(("policy", "running", "hosts"), [("anti-affinity", 2, 2), ("affinity", 3, 1)])
def test_parallel_starts_keep_their_group_c6(doors, client, policy, running, hosts):
    add_hosts(client, 2)
    client.put_group("g", {"policy": policy})
    granted, _ = claims_at_once(doors, 3, vm(groups=["g"], policy="spread"))
    assert (len(granted), len({claim.host for claim in granted})) == (running, hosts)


def test_simultaneous_migrations_stay_apart_c7(doors, client):
    add_hosts(client, 3)
    client.put_group("apart", {"policy": "anti-affinity"})
    for name, where in (("a", "h1"), ("b", "h2")):
        client.claim(name, vm(groups=["apart"], host=where))
    (moving,), (_,) = race([partial(doors[0].move, "a"), partial(doors[-1].move, "b")])
    assert moving.move.host == "h3"
    with pytest.raises(earmark.NoFit):
        client.claim("c", vm(groups=["apart"]))
    assert client.revert_move(moving.name).host == moving.host


def test_one_name_asked_for_at_once_is_granted_once(doors, client):
    add_hosts(client, 3)
    granted, _ = race([partial(door.claim, "vm", vm(8)) for door in doors * 8])
    assert len({claim.uuid for claim in granted}) == 1
    assert sum(each.used["VCPU"] for each in client.hosts()) == 8
