import pytest

from earmark import InvalidInput, limits
from tests.plan.executing import hosts_of, place
from tests.support.fleets import add_hosts, cards, host, vm


def test_the_count_comes_with_what_limits_each_host(fleet):
    fleet.put_host("cpu", host(8, cards=cards(4)))
    add_hosts(fleet, 2, host(64, cards=cards(2, vfs=16)))
    fleet.put_host("closed", host(state="cordoned", cards=cards(1)))
    place(fleet, h1={"a": vm(gpu="A100-5C")})
    answer = fleet.capacity({"shape": vm(4, gpu="A100-20C")})
    assert (answer.count, answer.exact, answer.hosts) == (2 + 2 + 4, True, 3)
    assert {limit.cause: limit.hosts for limit in answer.limits} == {
        "device": ("h1", "h2"),
        "resource": ("cpu",),
        "closed": ("closed",),
    }


def test_groups_bound_the_count(fleet):
    for number, size in enumerate((4, 6, 8)):
        fleet.put_host(f"h{number}", host(size, labels={"rack": f"r{number // 2}"}))
    fleet.put_group("racks", {"policy": "anti-affinity", "scope": "rack", "max_per_domain": 2})
    fleet.put_group("together", {"policy": "affinity", "scope": "rack"})
    answer = fleet.capacity({"shape": vm(groups=["racks"])})
    assert (answer.count, [limit.cause for limit in answer.limits]) == (4, ["group"])
    assert fleet.capacity({"shape": vm(groups=["together"])}).count == 10


def test_hosts_can_be_added_and_removed_in_thought_alone(fleet):
    add_hosts(fleet, 2, host(8))
    place(fleet, h1={"a": 6}, h2={"b": 2})

    def count(**what_if):
        return fleet.capacity({"shape": vm(2), **what_if}).count

    assert (count(), count(remove=["h1"]), count(add_like={"h1": 2})) == (4, 0, 12)
    assert count(add=[{"name": "new", **host(20)}], remove=["h2"]) == 10
    assert [e.claim for e in fleet.capacity({"shape": vm(), "remove": ["h1", "h2"]}).displaced] == ["a", "b"]
    assert ([h.name for h in fleet.hosts()], hosts_of(fleet)) == (["h1", "h2"], {"a": "h1", "b": "h2"})


def test_n_plus_one_counts_gpus(fleet):
    fleet.put_host("gpu", host(cards=cards(1)))
    fleet.put_host("plain", host())
    place(fleet, gpu={"trainer": vm(gpu="A100-20C"), "web": 1}, plain={"db": 1})
    answer = fleet.resilience()
    assert (answer.survives, answer.checked, answer.domains) == (False, 2, 2)
    assert [(f.domain, [e.claim for e in f.stuck]) for f in answer.failures] == [("gpu", ["trainer"])]
    assert fleet.resilience({"add_like": {"gpu": 1}}).survives


def test_n_plus_one_counts_groups_and_racks(fleet):
    for number in range(4):
        fleet.put_host(f"h{number}", host(labels={"rack": f"r{number // 2}"}))
    fleet.put_group("db", {"policy": "anti-affinity"})
    place(fleet, **{f"h{n}": {f"db{n}": vm(groups=["db"])} for n in range(3)})
    assert fleet.resilience().survives
    assert [failure.domain for failure in fleet.resilience({"scope": "rack"}).failures] == ["r0", "r1"]
    assert fleet.resilience({"remove": ["h3"]}).survives is False
    with pytest.raises(InvalidInput, match="Did you mean 'rack'"):
        fleet.resilience({"scope": "racks"})


def test_n_plus_one_does_not_take_a_search_that_gave_up_for_no_room(fleet, monkeypatch):
    add_hosts(fleet, 2, host(4))
    place(fleet, h1={"a": 1, "b": 1}, h2={"c": 1, "d": 1})
    monkeypatch.setattr("earmark.core.place.search._STEPS_FOR_A_HOST", 0)
    answer = fleet.resilience()
    assert (answer.survives, answer.checked, answer.failures) == (None, 0, [])


def test_n_plus_one_does_not_guess_when_it_runs_out_of_steps(fleet, monkeypatch):
    add_hosts(fleet, 2)
    place(fleet, h1={"a": 1, "b": 1}, h2={"c": 1, "d": 1})
    monkeypatch.setattr(limits, "PLAN_TRIES", 3)
    answer = fleet.resilience()
    assert (answer.survives, answer.checked) == (None, 1)


def test_numa_hosts_that_all_differ_are_counted_exactly_and_without_placing(fleet, monkeypatch):
    monkeypatch.setattr(limits, "PLAN_TRIES", 0)
    for n in range(20):
        nodes = {"n0": {"resources": {"VCPU": 62}}, "n1": {"resources": {"VCPU": 40 + n}}}
        fleet.put_host(f"h{n}", {"resources": {"MEMORY_MB": 524288 - n}, "children": nodes})
    answer = fleet.capacity({"shape": vm(4, 8192)})
    assert (answer.count, answer.exact) == (sum(15 + (40 + n) // 4 for n in range(20)), True)


def test_a_count_that_depends_on_who_borrows_first_is_not_called_exact(fleet):
    pool = {"aggregates": ["00000000-0000-4000-8000-000000000001"]}
    fleet.put_host("pool", {"resources": {"DISK_GB": 4}, "traits": ["MISC_SHARES_VIA_AGGREGATE"], **pool})
    for n in range(4):
        fleet.put_host(f"h{n}", host(1, labels={"rack": f"r{n}"}, **pool))
    fleet.put_group("racks", {"policy": "anti-affinity", "scope": "rack"})
    shape = {"resources": {"VCPU": 1, "DISK_GB": 1}}
    alone, spread = (fleet.capacity({"shape": shape | {"groups": groups}}) for groups in ([], ["racks"]))
    assert (alone.count, alone.exact, spread.exact) == (4, True, False)
