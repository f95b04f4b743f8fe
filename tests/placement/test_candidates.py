"""The order, limits and freshness of candidates. suites/openstack/placement holds the set against stock's."""

import json
import random
from functools import partial
from math import factorial

import pytest

from earmark import limits
from earmark.core.fit.budget import Budget
from earmark.core.model import SHARING_TRAIT
from earmark.openstack.candidates import notes
from earmark.openstack.candidates import search as candidates
from earmark.openstack.placement.routing import PlacementSettings
from tests.placement.face import Face, groups, uid

AVX, SSD = "HW_CPU_X86_AVX2", "STORAGE_DISK_SSD"


def wide(api, name, children):
    api.add(name, VCPU=64)
    for n in range(children):
        api.add(f"{name}.{n}", name, PGPU=1)


def distinct(found, key=None):
    return len({json.dumps(each[key] if key else each, sort_keys=True) for each in found})


def test_six_groups_on_eight_devices_give_every_mapping_c26(api):
    wide(api, "h", 8)
    found = api.candidates("group_policy=none" + groups(6))
    assert len(found) == distinct(found, "mappings") == factorial(8) // 2
    assert distinct(found[:28], "allocations") == 28


def test_eight_of_eight_is_solved_once_and_then_permuted_c26(api, steps):
    wide(api, "h", 8)
    found = api.candidates("limit=1000&group_policy=isolate" + groups(8))
    assert distinct(found) == 1000
    assert steps["all"] < 100


def test_groups_that_differ_only_in_tests_that_all_pass_are_alike(api, steps):
    wide(api, "h", 8)
    tests = "".join(f"&member_of_G{n}=!{uid(str(n))}" for n in range(8))
    assert distinct(api.candidates("limit=1000&group_policy=none" + groups(8) + tests)) == 1000
    assert steps["all"] < 100


def test_groups_that_share_providers_are_permuted_without_repeats(api):
    api.add("h")
    for name in "ab":
        api.add(name, "h", PGPU=3)
    found = api.candidates("group_policy=none" + groups(4))
    assert len(found) == distinct(found) == 2**4 - 2


def test_hosts_take_turns_and_allocations_come_before_permutations_c26(api):
    wide(api, "small", 2)
    wide(api, "large", 4)
    wide(api, "other", 4)
    hosts = [names[0].split(".")[0] for names in api.offered("limit=5&group_policy=none" + groups(2))]
    assert hosts == ["small", "large", "other", "large", "other"]
    assert distinct(api.candidates("limit=13&group_policy=none" + groups(2)), "allocations") == 1 + 6 + 6


def test_a_longer_answer_continues_a_shorter_one(api):
    wide(api, "one", 4)
    wide(api, "two", 3)
    answers = [api.candidates(f"limit={limit}&group_policy=none" + groups(2)) for limit in (1, 3, 11, 2, 100)]
    assert distinct(answers[-1]) == len(answers[-1]) == 12 + 6
    assert all(answer == answers[-1][: len(answer)] for answer in answers)


@pytest.mark.parametrize(
    "query",
    [
        groups(65),
        # Enough in all, and too few under either node.
        groups(33) + "&resources_C=VCPU:1&same_subtree=_C," + ",".join(f"_G{n}" for n in range(33)),
        groups(16) + f"&resources=VCPU:1,PGPU:1&required={AVX}",
        # Enough for each kind of group, and not for both.
        groups(33) + "".join(f"&required_G{n}={SSD}" for n in range(17))
        + "".join(f"&member_of_G{n}={uid('near')}" for n in range(17, 33))
        + "&resources_A=PGPU:1&resources_B=VCPU:1&same_subtree=_A,_B,_G0",
    ],
    ids=["too many", "no subtree", "no trait", "overlapping kinds"],
)  # fmt: skip
def test_an_impossible_request_on_a_wide_host_is_refused_in_few_steps_c26(api, steps, query):
    api.add("h")
    for node, marks in (("n0", {"traits": [SSD], "aggregates": ["near"]}), ("n1", {})):
        api.add(node, "h", VCPU=8)
        for n in range(32):
            api.add(f"{node}.{n}", node, PGPU=1, **marks)
    answer = api.call("GET", f"/allocation_candidates?group_policy=none{query}")
    assert (answer.status, answer.body["allocation_requests"]) == (200, [])
    assert "earmark-incomplete" not in answer.headers
    assert steps["all"] < 10_000


def test_before_nesting_a_wide_host_is_passed_over_in_few_steps(api, steps):
    wide(api, "h", 40)
    query = "group_policy=none" + groups(10).replace("_G", "1")
    assert api.candidates(query, version=28) == []
    assert steps["all"] < 1000


def test_a_search_that_runs_out_never_says_no_room_c26(api, monkeypatch):
    # Eleven unlike amounts for ten unlike providers, of which none holds two.
    api.add("h")
    for n in range(10):
        api.add(f"h.{n}", "h", VGPU=100 + 2 * n)
    query = "/allocation_candidates?group_policy=none"
    query += "".join(f"&resources{n + 1}=VGPU:{61 + 2 * n}" for n in range(11))
    monkeypatch.setattr(candidates, "Budget", lambda: Budget(1000))
    refusal = api.call("GET", query)
    assert refusal.status == 422
    assert "not known whether" in refusal.error["detail"]
    api.add("roomy", VGPU=1000)
    answer = api.call("GET", query)
    assert (len(answer.body["allocation_requests"]), answer.headers["earmark-incomplete"]) == (1, "true")


def test_the_more_groups_the_lower_the_cap(api, monkeypatch):
    monkeypatch.setattr(limits, "CANDIDATE_MAPPINGS", 12)
    wide(api, "h", 4)
    assert [len(api.candidates("group_policy=none" + groups(count))) for count in (2, 3, 4)] == [6, 4, 3]


def test_the_cap_is_announced_and_a_limit_is_not(api, monkeypatch):
    monkeypatch.setattr(limits, "CANDIDATES", 6)
    wide(api, "h", 4)

    def ask(query):
        answer = api.call("GET", f"/allocation_candidates?group_policy=none{query}")
        return len(answer.body["allocation_requests"]), "earmark-incomplete" in answer.headers

    assert ask(groups(2)) == ask(groups(2) + "&limit=" + "9" * 5000) == (6, True)
    assert ask(groups(2) + "&limit=6") == (6, False)
    assert ask(groups(1)) == (4, False)


@pytest.mark.parametrize(
    "test", [f"in_tree={uid('h20')}", f"member_of={uid('rack')}", f"root_required={AVX}"]
)
def test_the_limit_never_cuts_off_the_only_host_that_suits_c12(api, test):
    for n in range(1, 20):
        api.add(f"h{n}", VCPU=8)
    api.add("h20", VCPU=8, traits=[AVX], aggregates=["rack"])
    assert api.offered(f"resources=VCPU:1&limit=10&{test}") == [["h20"]]


def test_closed_hosts_use_up_none_of_the_limit_c12(api, fleet):
    for n in range(1, 21):
        api.add(f"h{n}", VCPU=8)
    assert len(api.offered("resources=VCPU:1&limit=10")) == 10
    for n in range(1, 20):
        fleet.update_host(f"h{n}", state="cordoned")
    assert api.offered("resources=VCPU:1&limit=10") == [["h20"]]
    assert api.offered(f"resources=VCPU:1&in_tree={uid('h1')}") == []
    assert api.claim("vm", {"h1": {"VCPU": 1}}).status == 409


def test_a_claim_that_leaves_room_costs_no_new_search_and_shows_in_the_summaries(api, steps):
    for n in range(30):
        api.add(f"h{n}", VCPU=4, aggregates=["pool"])
    api.add("disks", DISK_GB=1000, traits=[SHARING_TRAIT], aggregates=["pool"])
    api.candidates("resources=VCPU:2,DISK_GB:10")
    api.claim("vm", {"h7": {"VCPU": 1}, "disks": {"DISK_GB": 10}})
    steps.clear()
    summaries = api.must("GET", "/allocation_candidates?resources=VCPU:2,DISK_GB:10")["provider_summaries"]
    assert steps["all"] == 0
    assert summaries[uid("h7")]["resources"]["VCPU"]["used"] == 1
    assert summaries[uid("disks")]["resources"]["DISK_GB"]["used"] == 10


@pytest.mark.parametrize(
    "change",
    [
        lambda api: api.claim("vm", {"disks": {"DISK_GB": 95}}),
        lambda api: api.stock("disks", DISK_GB=5),
        lambda api: api.set("disks", "aggregates", []),
        lambda api: api.set("disks", "traits", []),
        lambda api: api.set("disks", "traits", [SHARING_TRAIT, SSD]),
        lambda api: api.must("DELETE", f"/resource_providers/{uid('disks')}"),
        lambda api: api.memory.client.update_host("disks", state="down"),
    ],
)
def test_a_change_to_a_sharing_provider_reaches_the_hosts_that_borrow(api, change):
    api.add("h", VCPU=4, aggregates=["pool"])
    api.add("disks", DISK_GB=100, traits=[SHARING_TRAIT], aggregates=["pool"])
    query = f"resources=VCPU:1,DISK_GB:10&required=!{SSD}"
    assert api.offered(query) == [["disks", "h"]]
    change(api)
    assert api.offered(query) == []


def test_a_sharing_provider_is_offered_once_however_many_hosts_reach_it(api):
    for name in ("h1", "h2"):
        api.add(name, VCPU=4, aggregates=["pool"])
    api.add("disks", DISK_GB=100, traits=[SHARING_TRAIT], aggregates=["pool"])
    assert api.offered("resources=DISK_GB:10") == [["disks"]]


def test_like_hosts_are_searched_once_and_each_gets_its_own_uuids(api, steps):
    for n in range(40):
        wide(api, f"h{n}", 2)
        api.claim(f"vm{n}", {f"h{n}": {"VCPU": n + 1}})
    api.claim("gpu", {"h7.0": {"PGPU": 1}})
    expected = [[f"h{n}", f"h{n}.{child}"] for n in range(34) for child in range(2) if (n, child) != (7, 0)]
    assert sorted(api.offered("resources=VCPU:30&resources_G=PGPU:1")) == sorted(expected)
    assert steps["all"] < 10
    for found in api.candidates("resources=VCPU:30&resources_G=PGPU:1"):
        assert sorted(uuid for (uuid,) in found["mappings"].values()) == sorted(found["allocations"])


def test_a_group_may_be_named_after_a_provider(api):
    for name in "abc":
        api.add(name, VCPU=1)
    found = api.candidates(f"resources{uid('a')}=VCPU:1")
    assert [each["mappings"] for each in found] == [{uid("a"): [uid(name)]} for name in "abc"]


@pytest.mark.parametrize("seed", range(8))
def test_what_is_kept_or_copied_is_what_a_search_of_that_host_finds(api, fleet, seed):
    """Hosts start alike and drift apart. A query that names its host uses nothing that is kept."""
    rng, hosts = random.Random(seed), [f"h{n}" for n in range(5)]
    for name in hosts:
        api.add(name, VCPU=3)
        for n in range(3):
            api.add(f"{name}.{n}", name, VGPU=2)
        providers = [{"name": f"{name}.{n}", "profile": "A100-10C"} for n in range(3)]
        if seed % 2:
            fleet.put_bound_cards(
                name, {"cards": [{"address": "0", "model": "A100-40GB", "providers": providers}]}
            )
    query = f"resources=VCPU:2&group_policy=none&required_G0=!{SSD}" + groups(2, "VGPU:1")
    for turn in range(25):
        name, consumer = rng.choice(hosts), f"vm{rng.randrange(8)}"
        child, other = (f"{name}.{n}" for n in rng.sample(range(3), 2))
        limited = {"total": 2, rng.choice(["max_unit", "min_unit", "step_size"]): rng.choice([1, 2])}
        rng.choice([
            partial(api.claim, consumer, {child: {"VGPU": rng.randint(1, 2)}, other: {"VGPU": 1}}),
            partial(api.claim, consumer, {name: {"VCPU": 1}}),
            partial(api.set, child, "traits", rng.choice([[], [SSD]])),
            partial(api.set, child, "inventories", {"VGPU": limited}),
        ])()  # fmt: skip
        api.candidates(f"{query}&limit={turn + 1}")
        searched = [each for host in hosts for each in api.candidates(f"{query}&in_tree={uid(host)}")]
        assert sorted(map(json.dumps, api.candidates(query))) == sorted(map(json.dumps, searched))


def test_a_write_that_was_undone_leaves_no_trace_in_later_answers(api, memory):
    api.add("h", VCPU=1)
    mark, settle = memory.fleet.mark(), memory.fleet.settle
    memory.fleet.settle = lambda: None
    api.claim("vm", {"h": {"VCPU": 1}})
    assert api.offered("resources=VCPU:1") == []
    memory.fleet.undo(mark)
    memory.fleet.settle = settle
    assert api.offered("resources=VCPU:1") == [["h"]]


def test_answers_are_right_when_none_can_be_kept(api, monkeypatch):
    monkeypatch.setattr(notes, "_KEPT_BYTES", 0)
    wide(api, "h", 3)
    assert [len(api.candidates("group_policy=none" + groups(2))) for _ in range(2)] == [6, 6]


def test_randomizing_lets_every_host_into_a_limited_answer(memory):
    api = Face(memory, PlacementSettings(randomize_allocation_candidates=True))
    for name in "abc":
        api.add(name, VCPU=1)
    assert {api.offered("resources=VCPU:1&limit=1")[0][0] for _ in range(200)} == set("abc")
