"""A large read takes several short turns, and gives the answer that one long turn would."""

import pytest
from msgspec.structs import replace

from earmark import limits
from earmark.core.model import Inventory
from earmark.openstack.candidates import search
from earmark.openstack.placement import candidates, providers, shapes
from tests.placement.face import Face, groups, uid
from tests.support.memory import MemoryLedger

QUERY = "/allocation_candidates?resources=VCPU:1&group_policy=none" + groups(3)


def cloud():
    api = Face(MemoryLedger())
    for host in range(4):
        api.add(f"h{host}", VCPU=8)
        for card in range(4 + host // 2):
            api.add(f"h{host}g{card}", f"h{host}", PGPU=1)
    return api


def between_turns(api, act):
    """Calls `act` with the number of each turn of a call, before that turn."""
    submit = api.memory.submit
    turns = []

    async def counting(action, actor):
        turns.append(action)
        api.memory.submit = submit
        act(len(turns))
        api.memory.submit = counting
        return await submit(action, actor)

    api.memory.submit = counting
    return turns


@pytest.mark.parametrize("version", [25, 39])
def test_candidates_are_the_same_in_many_turns_and_pieces(monkeypatch, version):
    query = QUERY.replace("_G", "1") if version > 28 else "/allocation_candidates?resources=PGPU:1"
    whole = cloud().must("GET", query, version=version)
    monkeypatch.setattr(limits, "CANDIDATE_WORK", 10)
    monkeypatch.setattr(candidates, "PIECE_ITEMS", 2)
    api = cloud()
    turns = between_turns(api, lambda _: None)
    answer = api.call("GET", query, version=version)
    assert answer.body == whole and len(whole["allocation_requests"]) > 2
    assert len(turns) > 3


def test_no_turn_finds_more_than_its_share(monkeypatch):
    monkeypatch.setattr(limits, "CANDIDATE_WORK", 10)
    api = cloud()
    added = []
    add = search._Search._add
    monkeypatch.setattr(search._Search, "_add", lambda *args: added.append(len(turns)) or add(*args))
    turns = between_turns(api, lambda _: None)
    api.must("GET", QUERY)
    assert len(added) > 168 and max(map(added.count, added)) <= 10


@pytest.mark.parametrize("host", ["h0", "h1", "h2"])
def test_a_claim_between_two_turns_is_in_the_answer(monkeypatch, host):
    after = cloud()
    after.claim("vm", {f"{host}g0": {"PGPU": 1}})
    whole = after.must("GET", QUERY)
    monkeypatch.setattr(limits, "CANDIDATE_WORK", 20)
    api = cloud()
    turns = between_turns(api, lambda turn: turn == 6 and api.claim("vm", {f"{host}g0": {"PGPU": 1}}))
    assert api.must("GET", QUERY) == whole
    assert len(turns) > 6


def test_a_search_that_never_catches_up_ends(monkeypatch):
    monkeypatch.setattr(limits, "CANDIDATE_WORK", 10)
    monkeypatch.setattr(limits, "CANDIDATE_TURNS", 3)
    answer = cloud().call("GET", QUERY)
    assert answer.status == 422 and "Send a lower `limit`" in answer.error["detail"]


def test_providers_are_sifted_in_turns_and_written_in_pieces(monkeypatch):
    api = cloud()
    whole = api.must("GET", "/resource_providers?resources=PGPU:1")
    monkeypatch.setattr(limits, "PAGE_WORK", 8)
    monkeypatch.setattr(providers, "PIECE_ITEMS", 2)
    turns = between_turns(api, lambda _: None)
    assert api.must("GET", "/resource_providers?resources=PGPU:1") == whole
    assert (len(whole["resource_providers"]), len(turns)) == (18, 5)


def test_a_provider_is_not_judged_by_an_old_inventory_and_a_new_usage(api, monkeypatch):
    for name in ("a", "b"):
        api.add(name, VCPU=4)
    api.claim("vm", {"b": {"VCPU": 4}})

    def shrink_and_empty(turn):
        if turn == 2:
            fleet = api.memory.fleet
            fleet.put(replace(fleet.providers[uid("b")], inventories={"VCPU": Inventory(1)}))
            fleet.remove(fleet.claims[uid("vm")])

    monkeypatch.setattr(limits, "PAGE_WORK", 1)
    between_turns(api, shrink_and_empty)
    listed = api.must("GET", "/resource_providers?resources=VCPU:4")["resource_providers"]
    assert [provider["name"] for provider in listed] == ["a"]


@pytest.mark.parametrize(("most", "status", "name"), [(3, 409, "CUSTOM_OLD"), (4, 200, "CUSTOM_NEW")])
def test_a_class_is_renamed_only_if_that_rewrites_few_records(api, monkeypatch, most, status, name):
    api.must("PUT", "/resource_classes/CUSTOM_OLD")
    api.add("a", CUSTOM_OLD=4)
    api.add("b", "a", CUSTOM_OLD=4)
    api.claim("vm", {"a": {"CUSTOM_OLD": 1}, "b": {"CUSTOM_OLD": 2}})
    monkeypatch.setattr(limits, "RENAMED_RECORDS", most)
    assert api.call("PUT", "/resource_classes/CUSTOM_OLD", {"name": "CUSTOM_NEW"}, version=6).status == status
    assert api.must("GET", f"/resource_providers/{uid('b')}/usages")["usages"] == {name: 2}


def test_a_write_of_too_many_values_takes_no_turn(api):
    turns = between_turns(api, lambda _: None)
    answer = api.call(
        "POST", "/allocations", {uid(str(n)): {} for n in range(limits.PLACEMENT_VALUES // 2 + 1)}
    )
    assert (answer.status, turns) == (413, [])


def test_a_bad_body_is_put_into_words_after_its_turn_and_as_stock_lays_them_out(api, monkeypatch):
    order = []
    objection = shapes.Shape._objection

    async def aside(work):
        order.append("aside")
        return work()

    monkeypatch.setattr(shapes.Shape, "_objection", lambda *args: order.append("words") or objection(*args))
    monkeypatch.setattr(api.memory, "aside", aside)
    opening, blank, cause = api.call("POST", "/resource_classes", {"name": "low"}).error["detail"].split("\n")
    assert order == ["aside", "words"]
    assert opening.startswith("The server could not comply") and not blank
    assert cause.startswith(" JSON does not validate: 'low' does not match")


def test_an_inventory_in_use_is_refused_in_the_words_that_novas_tests_match(api):
    api.add("h", VCPU=1)
    api.claim("vm", {"h": {"VCPU": 1}})
    body = {"inventories": {}, "resource_provider_generation": 2}
    assert api.call("PUT", f"/resource_providers/{uid('h')}/inventories", body).error["detail"] == (
        "There was a conflict when trying to complete your request.\n\n "
        f"update conflict: Inventory for 'VCPU' on resource provider '{uid('h')}' in use.  "
    )


def test_a_host_that_is_too_hard_for_a_turn_is_searched_on_a_copy(monkeypatch, steps):
    whole = cloud().must("GET", QUERY)
    monkeypatch.setattr(search, "_STEPS_AT_A_STRETCH", 2)
    api = cloud()
    steps.clear()
    in_turns = []
    run = api.memory.searches.run
    api.memory.searches.run = lambda *args: in_turns.append(steps["all"]) or run(*args)
    assert api.must("GET", QUERY) == whole
    assert len(in_turns) == 1 and in_turns[0] < steps["all"] / 10


@pytest.mark.parametrize(
    ("version", "usages"), [(9, {"VCPU": 10}), (39, {"INSTANCE": {"VCPU": 10, "consumer_count": 5}})]
)
def test_a_large_project_is_added_up_in_turns(api, monkeypatch, version, usages):
    api.add("h", VCPU=16)
    for n in range(5):
        api.claim(f"vm{n}", {"h": {"VCPU": 2}})
    monkeypatch.setattr(limits, "PAGE_WORK", 2)
    turns = between_turns(api, lambda _: None)
    assert api.must("GET", "/usages?project_id=project", version=version) == {"usages": usages}
    assert len(turns) == 3
    assert api.must("GET", "/usages?project_id=other", version=version) == {"usages": {}}
