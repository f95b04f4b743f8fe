"""Hosts of one build share a search, and each must get just what a search of its own would give."""

import itertools
import json
import random
from types import SimpleNamespace

import numpy as np
import pytest

from earmark.core.index import HostIndex
from earmark.openstack.candidates import menus, search
from tests.placement.face import Face, groups, uid
from tests.support.memory import MemoryLedger

QUERIES = [
    ("resources=VCPU:3,MEMORY_MB:512,DISK_GB:20", 39),
    ("resources=DISK_GB:25", 39),
    ("resources=VCPU:2,DISK_GB:10&required=HW_NUMA_ROOT", 39),
    ("resources=VCPU:2&resources1=VCPU:4&resources2=VCPU:4&group_policy=none", 39),
    ("resources=DISK_GB:10&group_policy=isolate" + groups(2, "VGPU:1"), 39),
    ("resources_CPU=VCPU:2&same_subtree=_CPU,_G0,_G1&group_policy=none" + groups(2, "VGPU:1"), 39),
    ("required_N=HW_NUMA_ROOT&resources_G=VGPU:2&same_subtree=_N,_G&group_policy=none", 39),
    (f"resources=VCPU:1,VGPU:1&member_of={uid('zone')}", 39),
    ("resources=VCPU:99999&root_required=!HW_NUMA_ROOT", 39),
    ("resources=VCPU:2,MEMORY_MB:512", 12),
]


@pytest.fixture(scope="module")
def api():
    api, chance = Face(MemoryLedger()), random.Random(1)
    for n in range(60):
        api.add(f"h{n}", aggregates=["zone"] * (n % 3 == 0))
        disk = {"total": 100, "max_unit": chance.choice([15, 30, 100]), "step_size": 10 if n % 5 else 5}
        api.set(f"h{n}", "inventories", {"DISK_GB": disk})
        taken = {}
        for node in (f"h{n}n0", f"h{n}n1"):
            api.add(node, f"h{n}", traits=["HW_NUMA_ROOT"], VCPU=12, MEMORY_MB=chance.randint(256, 2048))
            taken[node] = {"VCPU": chance.randint(1, 12)}
            for card in (f"{node}g0", f"{node}g1"):
                api.add(card, node, VGPU=3)
                taken[card] = {"VGPU": chance.randint(1, 3)}
        assert api.claim(f"vm{n}", taken).status == 204
    return api


def asked_afresh(api, query, version):
    api.memory.index = HostIndex(api.memory.fleet)
    return api.candidates(query, version)


def in_any_order(candidates):
    for candidate in candidates:
        for uuids in candidate.get("mappings", {}).values():
            uuids.sort()
    return sorted(json.dumps(candidate, sort_keys=True) for candidate in candidates)


@pytest.mark.parametrize(("query", "version"), QUERIES)
def test_the_candidates_are_those_of_each_host_searched_alone(api, monkeypatch, query, version):
    monkeypatch.setattr(search, "_HOSTS_FOR_MENUS", 1000)
    alone = asked_afresh(api, query, version)
    monkeypatch.setattr(search, "_HOSTS_FOR_MENUS", 1)
    monkeypatch.setattr(search._Search, "_solve", lambda *_: pytest.fail("A host was searched alone."))
    assert in_any_order(asked_afresh(api, query, version)) == in_any_order(alone)
    assert alone or "99999" in query


def test_a_tree_with_very_many_candidates_is_searched_host_by_host(api):
    found = asked_afresh(api, "group_policy=none&limit=50&resources=VCPU:1" + groups(4, "VGPU:1"), 39)
    assert len(set(in_any_order(found))) == 50


def test_a_claim_takes_its_room_from_the_next_answer(api):
    query = "resources=DISK_GB:10"
    assert ["h1"] in api.offered(query)
    for n in range(10):
        assert api.claim(f"disk{n}", {"h1": {"DISK_GB": 10}}).status == 204
    assert ["h1"] not in api.offered(query)
    for n in range(10):
        api.release(f"disk{n}")


def test_a_menu_keeps_few_of_the_patterns_of_free_room_that_it_has_met():
    slots = 12
    menu = menus.Menu([object() for _ in range(slots)], np.eye(slots, dtype=int).tolist())
    for room in itertools.product((0, 1), repeat=slots):
        if any(room):
            (twins,) = menu.twins_of([SimpleNamespace(room=room)])
            assert len(twins.stencils) == sum(room)
    assert len(menu._twins) <= menus._CHOICES_KEPT + 1 < 2**slots / 2
