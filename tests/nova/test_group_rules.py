"""Server groups through each of Nova's flows."""

import pytest

from earmark.core.model import Inventory, Provider

TAKEN, AWAY = "already has a member of anti-affinity group", "is not the host where affinity group"


@pytest.fixture
def apart(nova):
    """a on h1 and b on h2."""
    group = nova.group("anti-affinity", "a", "b", "c")
    nova.boot("a", group, "h1")
    nova.boot("b", group, "h2")
    return group


@pytest.mark.parametrize(
    ("policy", "wrong", "right", "why"),
    [("anti-affinity", "h1", "h2", TAKEN), ("affinity", "h2", "h1", AWAY)],
)
def test_racers_that_both_saw_an_empty_group_are_parted_at_the_claim_f2(nova, policy, wrong, right, why):
    assert nova.filter("a", nova.group(policy, "a")) == ["h1", "h2", "h3"]
    assert nova.filter("b", nova.group(policy, "b")) == ["h1", "h2", "h3"]
    assert nova.claim("a", "h1") is None
    assert why in nova.claim("b", wrong)
    assert nova.claim("b", right) is None


def test_the_filter_prunes_hosts_and_says_why(nova, apart):
    advice = nova.ask("c", group=apart, hosts={nova.uuid(host): [] for host in (*nova.hosts, "unknown")})
    assert advice.hosts == {nova.uuid("h3"): []}
    assert [(reason.hosts, TAKEN in reason.detail) for reason in advice.reasons] == [(("h1", "h2"), True)]


def test_max_server_per_host(nova):
    group = nova.group("anti-affinity", "a", "b", "c", max_server_per_host=2)
    nova.boot("a", group, "h1")
    nova.boot("b", group, "h1")
    assert nova.filter("c", group) == ["h2", "h3"]
    assert "already has 2 members" in nova.claim("c", "h1")


@pytest.mark.parametrize("policy", ["soft-affinity", "soft-anti-affinity"])
def test_soft_policies_refuse_nothing(nova, policy):
    group = nova.group(policy, "a", "b", "c")
    nova.boot("a", group, "h1")
    assert nova.filter("b", group) == nova.hosts
    nova.boot("b", group, "h1")
    nova.boot("c", group, "h2")


def test_only_one_of_two_migrations_gets_the_free_host_c7(nova, apart):
    for instance in "ab":
        nova.hand_over(instance, f"move_{instance}")
        assert "h3" in nova.filter(instance, apart)
    assert nova.claim("a", "h3") is None
    assert TAKEN in nova.claim("b", "h3")
    assert TAKEN in nova.claim("b", "h1")  # a may yet be reverted
    nova.delete("move_a")
    assert nova.claim("b", "h1") is None


def test_a_forced_migration_is_judged_though_no_filter_runs(nova, apart):
    nova.hand_over("a", "move")
    assert TAKEN in nova.claim("a", "h2")
    nova.hand_over("move", "a")
    assert nova.filter("c", apart) == ["h3"]


def test_a_revert_frees_the_destination_and_keeps_the_source(nova, apart):
    nova.hand_over("a", "move")
    nova.boot("a", apart, "h3")
    assert nova.filter("c", apart) == []
    nova.hand_over("move", "a")
    assert nova.filter("c", apart) == ["h3"]
    assert nova.fleet.claims[nova.uuid("a")].stands_for is None


def test_a_migration_starts_and_reverts_on_a_cordoned_host(nova, apart, fleet):
    fleet.update_host("h1", state="cordoned")
    on_h1 = {nova.uuid("h1"): {"VCPU": 1}}
    nova.hand_over("a", "move")
    assert nova.fleet.claims[nova.uuid("move")].holding.allocations == on_h1
    assert nova.uuid("a") not in nova.fleet.claims
    nova.hand_over("move", "a")
    assert nova.fleet.claims[nova.uuid("a")].holding.allocations == on_h1
    assert nova.uuid("move") not in nova.fleet.claims
    assert "cordoned" in nova.claim("other", "h1")


def test_a_hold_made_before_the_group_was_known_joins_it(nova):
    nova.claim("a", "h1")
    nova.hand_over("a", "move")
    group = nova.group("anti-affinity", "a", "b")
    nova.boot("a", group, "h2")
    assert nova.filter("b", group) == ["h3"]


def test_a_hold_that_was_imported_is_reverted_to_its_instance(nova):
    nova.claim("move", "h1")
    nova.hand_over("move", "a")  # Nothing tells this from the start of a migration.
    group = nova.group("anti-affinity", "a")
    assert nova.filter("a", group) == nova.hosts
    assert nova.fleet.claims[nova.uuid("a")].member == nova.uuid("a")


def test_a_revert_is_not_refused_though_a_member_has_taken_the_source(nova):
    group = nova.group("anti-affinity", "a", "b")
    nova.claim("move", "h1")  # Imported, so nothing says whose it is.
    nova.boot("a", group, "h2")
    nova.boot("b", group, "h1")
    nova.hand_over("move", "a")
    assert [violation.group for violation in nova.memory.client.violations()] == [f"nova:{group['uuid']}"]


@pytest.mark.parametrize(("policy", "other"), [("anti-affinity", "h1"), ("affinity", "h2")])
def test_earlier_members_that_break_the_rule_are_listed_and_can_resize_in_place(nova, fleet, policy, other):
    nova.claim("a", "h1")
    nova.claim("b", other)
    group = nova.group(policy, "a", "b")
    nova.hand_over("a", "move")
    assert "h1" in nova.filter("a", group)
    assert nova.claim("a", "h1") is None
    assert [violation.group for violation in fleet.violations()] == [f"nova:{group['uuid']}"]


def test_joining_leaves_the_consumer_generation_alone(nova):
    nova.claim("a", "h1")
    before = nova.fleet.claims[nova.uuid("a")]
    nova.filter("b", nova.group("affinity", "a", "b"))
    after = nova.fleet.claims[nova.uuid("a")]
    assert (bool(after.groups), after.generation) == (True, before.generation)


def test_a_lone_affine_member_moves_and_newcomers_wait(nova):
    group = nova.group("affinity", "a", "b")
    nova.boot("a", group, "h1")
    nova.hand_over("a", "move")
    nova.boot("a", group, "h2")
    assert nova.filter("b", group) == []
    assert nova.claim("b", "h1") is not None
    nova.delete("move")
    assert nova.filter("b", group) == ["h2"]


def test_two_affine_members_cannot_leave_each_other(nova):
    group = nova.group("affinity", "a", "b")
    for instance in "ab":
        nova.boot(instance, group, "h1")
    for instance in "ab":
        nova.hand_over(instance, f"move_{instance}")
    assert AWAY in nova.claim("a", "h2")


def test_an_evacuation_is_judged_only_for_the_host_that_it_adds(nova, apart):
    assert TAKEN in nova.claim("a", "h1", "h2")
    assert nova.claim("a", "h1", "h3") is None


def test_an_affinity_group_is_evacuated_together_once_its_host_is_down(nova, fleet):
    group = nova.group("affinity", "a", "b")
    for instance in "ab":
        nova.boot(instance, group, "h1")
    assert AWAY in nova.claim("a", "h1", "h2")
    fleet.update_host("h1", state="down")
    assert nova.claim("a", "h1", "h2") is None
    assert AWAY in nova.claim("b", "h1", "h3")
    assert nova.claim("b", "h1", "h2") is None


def test_an_evacuated_host_is_no_home_even_after_a_later_migration(nova):
    group = nova.group("affinity", "a", "b")
    nova.boot("a", group, "h1")
    assert nova.claim("a", "h1", "h2") is None
    assert nova.filter("b", group) == ["h2"]
    nova.hand_over("a", "move")
    assert nova.filter("b", group) == ["h2"]
    nova.hand_over("move", "a")
    assert nova.filter("b", group) == ["h2"]


def test_a_failed_evacuation_leaves_the_home_where_it_was(nova):
    group = nova.group("affinity", "a", "b")
    nova.boot("a", group, "h1")
    for hosts, home in (("h1 h2", "h2"), ("h1 h2 h3", "h3"), ("h1 h2", "h2"), ("h1", "h1")):
        assert nova.claim("a", *hosts.split()) is None
        assert nova.filter("b", group) == [home]


def test_a_reschedule_is_judged_though_its_allocation_was_deleted(nova, apart):
    nova.delete("a")
    assert TAKEN in nova.claim("a", "h2")
    assert nova.claim("a", "h3") is None


def test_a_shelved_member_frees_its_place(nova, apart):
    nova.delete("a")
    nova.boot("c", apart, "h1")
    assert nova.filter("a", apart) == ["h3"]


def test_a_sharing_provider_is_no_host(nova):
    pool = nova.uuid("pool")
    disks = {"DISK_GB": Inventory(100)}
    nova.fleet.put(Provider(pool, "pool", pool, inventories=disks, traits=("MISC_SHARES_VIA_AGGREGATE",)))
    for instance, host in (("a", "h1"), ("b", "h2")):
        nova.filter(instance, nova.group("anti-affinity", "a", "b"))
        assert nova.write(**{instance: {nova.uuid(host): {"VCPU": 1}, pool: {"DISK_GB": 1}}}) is None


def test_the_nodes_of_one_ironic_service_are_one_host(nova):
    services = {nova.uuid("h1"): "ironic1", nova.uuid("h2"): "ironic1", nova.uuid("h3"): "ironic2"}
    for policy, allowed in (("affinity", ["h1", "h2"]), ("anti-affinity", ["h3"])):
        first, second = f"{policy} 1", f"{policy} 2"
        group = nova.group(policy, first, second, name=policy)
        nova.filter(first, group, services=services)
        nova.claim(first, "h1")
        assert nova.filter(second, group, services=services) == allowed


def test_a_group_with_an_ironic_member_takes_vms_too(nova):
    group = nova.group("anti-affinity", "early", "metal", "late")
    nova.boot("early", group, "h1")
    nova.add_node("n1")
    nova.boot_metal("metal", group, "n1", "ironic1")
    nova.hand_over("early", "move")
    assert nova.claim("early", "h2") is None  # by force, so no filter has named that host
    nova.delete("move")
    nova.add_host("new")
    assert nova.filter("late", group) == ["h1", "h3", "new"]
    assert TAKEN in nova.claim("late", "h2")
    assert nova.claim("late", "new") is None


def test_loading_groups_labels_a_new_host_for_one_with_an_ironic_member(nova, fleet):
    group = nova.group("anti-affinity", "metal", "vm")
    nova.add_node("n1")
    nova.boot_metal("metal", group, "n1", "ironic1")
    nova.boot("vm", group, "h1")
    nova.add_host("new")
    fleet.load_nova_groups([group])
    assert fleet.get_host("new").labels == {"nova_host": "new"}


def test_a_new_hypervisor_takes_a_forced_move_in_a_group_with_an_ironic_member(nova):
    group = nova.group("anti-affinity", "metal", "a", "b")
    nova.add_node("n1")
    nova.boot_metal("metal", group, "n1", "ironic1")
    nova.boot("a", group, "h1")
    nova.boot("b", group, "h2")
    nova.hand_over("a", "move")
    nova.add_host("new")
    assert nova.claim("a", "new") is None
    assert TAKEN in nova.claim("b", "h2", "new")
    nova.add_host("newer")
    assert TAKEN in nova.claim("b", "h2", "newer", "new")
    assert nova.claim("b", "h2", "newer") is None  # an evacuation


def test_a_group_with_an_ironic_member_costs_the_filter_no_walk_of_the_fleet(nova, monkeypatch):
    group, visited, host = nova.group("anti-affinity", "metal", "vm"), set(), nova.fleet.host
    nova.add_node("n1")
    nova.boot_metal("metal", group, "n1", "ironic1")
    only_h1 = {nova.uuid("h1"): []}
    nova.filter("vm", group, hosts=only_h1)
    monkeypatch.setattr(nova.fleet, "host", lambda root: visited.add(root) or host(root))
    assert nova.filter("vm", group, hosts=only_h1) == ["h1"]
    assert visited <= {nova.uuid("h1"), nova.uuid("n1")}


def test_an_earlier_member_on_a_node_of_an_unknown_service_shuts_nobody_out(nova):
    for node in ("n1", "n2"):
        nova.add_node(node)
    assert nova.write(early={nova.uuid("n1"): {"CUSTOM_METAL": 1}}) is None  # Full, so never a candidate.
    nova.boot_metal("late", nova.group("affinity", "early", "late"), "n2", "ironic1")
