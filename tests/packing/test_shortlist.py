"""Requests of rare sizes, for which only some of the hosts that have room are scored."""

import random

import pytest

from bench import _varied
from earmark import NoFit
from earmark.core.ranking import shortlist
from earmark.core.ranking.packing import Pack
from tests.support.fleets import cards, host, vm
from tests.support.memory import MemoryLedger

HOSTS = 400


def varied(client, count=HOSTS, **fields):
    chance = random.Random(1)
    client.apply(
        {"hosts": [{"name": f"h{n}", **host(*_varied.host_size(chance), **fields)} for n in range(count)]}
    )
    return _varied.request_sizes(chance)


def test_a_size_that_was_never_seen_scores_few_hosts(fleet, monkeypatch):
    sizes = varied(fleet)
    scored, score = [], Pack.scores
    monkeypatch.setattr(Pack, "scores", lambda *given: scored.append(len(given[2])) or score(*given))
    for n, size in enumerate(sizes[:100]):
        fleet.claim(f"vm{n}", vm(*size))
    assert len(scored) == 100
    assert max(scored) <= 128


def test_the_only_host_with_room_is_found(fleet):
    varied(fleet)
    fleet.put_host("large", host(200, 4096))
    assert fleet.claim("fits", vm(193, 1024)).host == "large"
    with pytest.raises(NoFit):
        fleet.claim("next", vm(194, 1024))


def test_hosts_that_fail_the_exact_search_do_not_hide_the_one_that_passes(fleet):
    def two_nodes(first, second):
        return {"children": {f"numa{n}": host(vcpu) for n, vcpu in enumerate((first, second))}}

    fleet.apply({"hosts": [{"name": f"h{n}", **two_nodes(8, 8 + n % 4)} for n in range(HOSTS)]})
    fleet.put_host("wide", two_nodes(64, 64))
    assert fleet.claim("whole", vm(12)).host == "wide"


def test_a_soft_rule_counts_for_more_than_any_score(fleet):
    sizes = varied(fleet, labels={"rack": "many"})
    fleet.put_host("alone", host(192, 1 << 20, labels={"rack": "few"}))
    fleet.put_group("apart", {"policy": "anti-affinity", "scope": "rack", "hard": False})
    fleet.claim("first", vm(host="h0", groups=["apart"]))
    assert fleet.claim("second", vm(*sizes[0], groups=["apart"])).host == "alone"


def test_a_soft_rule_is_broken_where_no_host_keeps_it(fleet):
    sizes = varied(fleet, labels={"rack": "many"})
    fleet.put_host("tiny", host(1, 1, labels={"rack": "few"}))
    fleet.put_group("apart", {"policy": "anti-affinity", "scope": "rack", "hard": False})
    fleet.claim("first", vm(host="h0", groups=["apart"]))
    assert fleet.claim("second", vm(*sizes[0], groups=["apart"])).host.startswith("h")


def test_the_one_plain_host_among_many_with_cards_takes_a_vm_with_no_device(fleet):
    sizes = varied(fleet, cards=cards(1))
    fleet.put_host("plain", host(192, 1 << 20))
    assert {fleet.claim(f"vm{n}", vm(*size)).host for n, size in enumerate(sizes[:8])} == {"plain"}


@pytest.mark.parametrize("policy", ["best-fit", "spread"])
def test_the_simple_policies_still_find_the_best_of_all_hosts(fleet, policy):
    varied(fleet)
    fleet.put_host("best-fit", host(17, 65536))
    fleet.put_host("spread", host(1000, 1 << 22))
    assert fleet.claim("vm", vm(3, 3072, policy=policy)).host == policy


def test_a_dry_run_names_the_host_that_the_claim_then_gets(fleet, memory):
    sizes = varied(fleet)
    for n, size in enumerate(sizes[:140]):
        version = memory.index.companion(Pack).version
        foreseen = fleet.claim(f"vm{n}", vm(*size), dry_run=True).host
        granted = fleet.claim(f"vm{n}", vm(*size)).host
        assert foreseen == granted or version != memory.index.companion(Pack).version


def test_a_shortlist_packs_as_well_as_all_hosts_do(monkeypatch):
    def cpus_of_the_hosts_used():
        fleet = MemoryLedger().client
        used = {fleet.claim(f"vm{n}", vm(*size)).host for n, size in enumerate(varied(fleet))}
        return sum(fleet.get_host(name).capacity["VCPU"] for name in used)

    by_shortlist = cpus_of_the_hosts_used()
    monkeypatch.setattr(shortlist, "_FEW", HOSTS)
    assert by_shortlist <= 1.05 * cpus_of_the_hosts_used()
