"""Learning groups from Nova, and forgetting them."""

import pytest

from earmark import Forbidden, InvalidInput, limits
from earmark.core.model import Claim, Holding, Principal
from earmark.core.wire.nova import PUT_NOVA_INSTANCE
from earmark.errors import Conflict
from earmark.openstack.transfer.importing import adopt
from earmark.openstack.transfer.snapshot import snapshot_of
from tests.nova.conftest import uuid_of
from tests.support.fleets import host, vm

AN_HOUR, A_DAY = limits.NOVA_LIST_SECONDS + 1, limits.NOVA_MEMBERSHIP_SECONDS + 1


def test_asking_again_or_about_an_instance_with_no_group_writes_nothing(nova):
    group = nova.group("affinity", "a", "b")
    nova.boot("a", group, "h1")
    before = nova.fleet.records()
    nova.filter("a", group)
    nova.filter("other", None)
    assert nova.fleet.records() == before


def test_a_deleted_group_binds_nobody_once_one_member_says_it_has_none(nova):
    group = nova.group("anti-affinity", "a", "b")
    nova.boot("a", group, "h1")
    nova.boot("b", group, "h2")
    nova.hand_over("a", "move")
    assert nova.filter("a", None) == nova.hosts
    assert nova.claim("a", "h2") is None
    assert not nova.fleet.groups
    assert [claim.groups for claim in nova.fleet.claims.values()] == [(), (), ()]


def test_a_list_older_than_a_member_does_not_remove_it(nova):
    nova.boot("b", nova.group("anti-affinity", "a", "b"), "h1")
    assert nova.filter("a", nova.group("anti-affinity", "a")) == ["h2", "h3"]


def test_a_member_long_missing_from_the_list_stops_counting(nova, memory):
    nova.boot("leaked", nova.group("anti-affinity", "leaked"), "h1")
    memory.wait(AN_HOUR)
    assert nova.filter("a", nova.group("anti-affinity", "a")) == nova.hosts
    assert nova.uuid("leaked") in nova.fleet.claims


def test_groups_of_deleted_servers_are_swept_away_and_live_ones_stay(nova, memory):
    nova.add_host("large", vcpu=100)
    for n in range(40):
        nova.boot(f"live{n}", nova.group("affinity", f"live{n}", name=f"kept{n}"), "large")
        nova.boot(f"dead{n}", nova.group("affinity", f"dead{n}", name=f"gone{n}"), "h1")
        nova.delete(f"dead{n}")
    memory.wait(A_DAY)
    for _ in range(5):
        nova.filter("other", None)
    assert set(nova.fleet.groups) == {f"nova:{nova.uuid(f'kept{n}')}" for n in range(40)}
    assert set(nova.fleet.memberships) == {nova.uuid(f"live{n}") for n in range(40)}


def test_a_migration_is_remembered_for_as_long_as_it_is_open(nova, memory):
    nova.claim("a", "h1")
    nova.hand_over("a", "move")
    nova.claim("a", "h2")
    memory.wait(A_DAY)
    nova.filter("other", None)
    assert nova.filter("b", nova.group("anti-affinity", "a", "b")) == ["h3"]


def test_a_finished_migration_of_an_instance_with_no_group_leaves_nothing(nova, memory):
    nova.claim("a", "h1")
    nova.hand_over("a", "move")
    nova.claim("a", "h2")
    nova.delete("move")
    memory.wait(A_DAY)
    nova.filter("other", None)
    assert not nova.fleet.memberships


def test_loading_guards_the_first_forced_migration(nova, fleet):
    nova.claim("a", "h1")
    nova.claim("b", "h2")
    groups = [nova.group("anti-affinity", "a", "b", "shelved"), nova.group("affinity", name="empty")]
    assert fleet.load_nova_groups(groups, dry_run=True).members == 2
    assert not nova.fleet.groups
    loaded = fleet.load_nova_groups(groups)
    assert (loaded.groups, loaded.members, loaded.dropped, len(nova.fleet.groups)) == (1, 2, 0, 1)
    nova.hand_over("a", "move")
    assert "anti-affinity" in nova.claim("a", "h2")


@pytest.mark.parametrize("dry_run", [False, True])
def test_many_groups_are_loaded_and_pruned_a_few_at_a_turn(nova, fleet, memory, monkeypatch, dry_run):
    for n in range(10):
        nova.boot(f"old{n}", nova.group("soft-affinity", f"old{n}", name=f"old{n}"), "h1" if n < 8 else "h2")
        nova.claim(f"new{n}", "h3" if n < 8 else "h2")
    memory.wait(AN_HOUR)
    monkeypatch.setattr(limits, "NOVA_MEMBERS_IN_TURN", 4)
    groups = [nova.group("soft-affinity", f"new{n}", name=f"new{n}") for n in range(10)]
    before = set(nova.fleet.groups)
    changed = []
    settle = nova.fleet.settle

    def counting():
        changed.append(sum(change.kind == "group" for change in nova.fleet.changes()))
        settle()

    monkeypatch.setattr(nova.fleet, "settle", counting)
    loaded = fleet.load_nova_groups(groups, prune=True, dry_run=dry_run)
    assert (loaded.groups, loaded.members, loaded.dropped) == (10, 10, 10)
    assert set(nova.fleet.groups) == (before if dry_run else {f"nova:{group['uuid']}" for group in groups})
    assert max(changed) == (0 if dry_run else 2)


def test_pruning_is_asked_for_and_spares_new_and_native_groups(nova, fleet, memory):
    fleet.put_group("native", {"policy": "affinity"})
    nova.boot("a", nova.group("affinity", "a", name="old"), "h1")
    memory.wait(AN_HOUR)
    nova.boot("b", nova.group("affinity", "b", name="new"), "h1")
    assert fleet.load_nova_groups([]).dropped == 0
    assert fleet.load_nova_groups([], prune=True).dropped == 1
    assert set(nova.fleet.groups) == {"native", f"nova:{nova.uuid('new')}"}


@pytest.mark.parametrize("name", ["nova:mine", f"nova:{uuid_of('mine')}"])
@pytest.mark.parametrize("members", [0, 1])
def test_a_native_group_with_a_name_like_novas_is_not_pruned(nova, memory, fleet, name, members):
    fleet.put_host("native", host())
    fleet.put_group(name, {"policy": "anti-affinity"})
    for number in range(members):
        fleet.claim(f"vm{number}", vm(groups=[name]))
    memory.wait(AN_HOUR)
    assert fleet.load_nova_groups([], prune=True).dropped == 0
    assert fleet.load_nova_groups([nova.group("affinity", name="mine")], prune=True).dropped == 0
    assert nova.fleet.groups[name].policy == "anti-affinity"
    assert len(list(fleet.claims(group=name))) == members


def test_a_native_claim_that_joined_one_of_novas_groups_outlasts_it(nova, memory, fleet):
    name = f"nova:{nova.uuid('g')}"
    nova.boot("a", nova.group("anti-affinity", "a"), "h1")
    fleet.put_host("native", host())
    fleet.claim("vm", vm(groups=[name]))
    memory.wait(AN_HOUR)
    assert fleet.load_nova_groups([], prune=True).dropped == 1
    assert [claim.name for claim in fleet.claims(group=name)] == ["vm"]


def test_native_claims_are_out_of_novas_reach(nova, fleet):
    fleet.put_host("native", host())
    uuid = fleet.claim("vm", vm()).uuid
    nova.filter("a", {**nova.group("affinity"), "members": [uuid]})
    assert fleet.get_claim("vm").groups == []
    with pytest.raises(Conflict, match="native"):
        fleet._call(PUT_NOVA_INSTANCE, {"group": nova.group("affinity")}, uuid=uuid)


def test_the_role_service_may_call_and_a_reader_may_not(nova, memory):
    memory.actor = Principal("nova", "service")
    assert nova.filter("a", None) == nova.hosts
    memory.actor = Principal("someone", "reader")
    with pytest.raises(Forbidden):
        nova.filter("a", None)


def test_bad_input_names_its_field(nova, fleet):
    with pytest.raises(InvalidInput, match="uuid"):
        fleet._call(PUT_NOVA_INSTANCE, {"group": None}, uuid="vm")
    with pytest.raises(InvalidInput, match="group"):  # Leaving it out must not read as a deleted group.
        nova.ask("a")
    with pytest.raises(InvalidInput, match="policy"):
        nova.filter("a", nova.group("apart"))


def test_a_second_import_keeps_where_an_evacuated_member_lives(nova):
    group = nova.group("affinity", "a", "b")
    nova.boot("a", group, "h1")
    assert nova.claim("a", "h1", "h2") is None
    snapshot = snapshot_of(nova.fleet, "placement")
    snapshot.consumers = {
        uuid: Claim(uuid, c.holding, consumer_type=None) for uuid, c in snapshot.consumers.items()
    }
    nova.memory.run(lambda turn: adopt(turn, snapshot, replacing=True))
    assert nova.filter("b", group) == ["h2"]


def test_a_known_member_that_an_import_places_counts_for_its_group(nova):
    group, a = nova.group("anti-affinity", "a", "b"), nova.uuid("a")
    nova.filter("a", group)
    snapshot = snapshot_of(nova.fleet, "placement")
    snapshot.consumers[a] = Claim(a, Holding(None, {nova.uuid("h1"): {"VCPU": 1}}), consumer_type=None)
    nova.memory.run(lambda turn: adopt(turn, snapshot, replacing=True))
    assert nova.filter("b", group) == ["h2", "h3"]
