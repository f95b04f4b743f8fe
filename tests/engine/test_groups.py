"""Group rules, hard and soft."""

from collections import Counter

import pytest

from earmark import Conflict, InvalidInput, NoFit
from tests.support.fleets import add_hosts, host, vm


def add_racks(fleet, racks, each, spec=None):
    for rack in range(1, racks + 1):
        for n in range(1, each + 1):
            fleet.put_host(f"r{rack}h{n}", (spec or host()) | {"labels": {"rack": f"r{rack}"}})


@pytest.fixture
def two_small_hosts_and_a_large(fleet):
    add_hosts(fleet, 2, host(memory=16384))
    fleet.put_host("large", host(memory=32768))


@pytest.mark.usefixtures("two_small_hosts_and_a_large")
class TestTheRestOfTheGroupMustFit:
    member = vm(memory=15000, groups=["g"])

    def test_in_one_batch_f3(self, fleet):
        fleet.put_group("g", {"policy": "affinity"})
        assert [claim.host for claim in fleet.claim_all({"name": n, **self.member} for n in "ab")] == [
            "large"
        ] * 2

    def test_in_one_file_f3(self, fleet):
        spec = {
            "groups": [{"name": "g", "policy": "affinity"}],
            "claims": [{"name": n, **self.member} for n in "ab"],
        }
        assert [claim.host for claim in fleet.apply(spec).claims] == ["large"] * 2

    @pytest.mark.parametrize("groups", [("g", "gk", "k"), ("g", "gk", "gk")])
    def test_in_one_file_through_a_shared_member(self, fleet, groups):
        spec = {
            "groups": [{"name": name, "policy": "affinity"} for name in "gk"],
            "claims": [{"name": f"vm{n}", **vm(memory=8000, groups=[*own])} for n, own in enumerate(groups)],
        }
        assert [claim.host for claim in fleet.apply(spec).claims] == ["large"] * 3

    @pytest.mark.parametrize("hard", [True, False])
    @pytest.mark.parametrize("expect", [{"members": 2}, {"resources": {"MEMORY_MB": 30000}}])
    def test_by_a_declared_size_f3(self, fleet, expect, hard):
        fleet.put_group("g", {"policy": "affinity", "expect": expect, "hard": hard})
        assert [fleet.claim(name, self.member).host for name in "ab"] == ["large"] * 2
        assert len(list(fleet.claims())) == 2

    def test_a_size_that_fits_nowhere_refuses_no_one(self, fleet):
        fleet.put_group("g", {"policy": "affinity", "expect": {"members": 9}})
        assert fleet.claim("a", self.member).state == "held"


def test_rules_apply_before_any_limit_c12(fleet):
    add_hosts(fleet, 20)
    for n in range(1, 20):
        fleet.claim(f"filler{n}", vm(32, host=f"h{n}"))
    fleet.put_group("g", {"policy": "affinity"})
    fleet.claim("first", vm(groups=["g"], host="h20"))
    assert fleet.claim("second", vm(groups=["g"])).host == "h20"


def test_at_most_two_in_a_rack_and_one_on_a_host(fleet):
    add_racks(fleet, 2, 3)
    fleet.put_host("unlabelled", host())
    fleet.put_group("racks", {"policy": "anti-affinity", "scope": "rack", "max_per_domain": 2})
    fleet.put_group("hosts", {"policy": "anti-affinity"})
    hosts = [fleet.claim(f"vm{n}", vm(groups=["racks", "hosts"])).host for n in range(4)]
    assert (len(set(hosts)), Counter(name[:2] for name in hosts)) == (4, {"r1": 2, "r2": 2})
    with pytest.raises(NoFit, match="unlabelled lacks the label 'rack'"):
        fleet.claim("fifth", vm(groups=["racks", "hosts"]))


def test_sets_of_a_partition_never_share_a_rack(fleet):
    add_racks(fleet, 2, 2, host(vcpu=1))
    fleet.put_group("p", {"policy": "partition", "scope": "rack"})
    racks = [
        fleet.claim(f"vm{n}", vm(groups=["p"], partitions={"p": side})).host[:2]
        for n, side in enumerate("xyx")
    ]
    assert racks[0] == racks[2] != racks[1]
    with pytest.raises(NoFit, match="another set"):
        fleet.claim("third", vm(groups=["p"], partitions={"p": "x"}))
    with pytest.raises(InvalidInput, match="Name the claim's set"):
        fleet.claim("setless", vm(groups=["p"]))


def test_vm_to_host_rules_by_label_and_trait(fleet):
    fleet.put_host("plain", host())
    fleet.put_host("licensed", host(labels={"licence": "db"}, traits=["CUSTOM_OLD"]))
    fleet.put_group("db", {"policy": "host-affinity", "labels": {"licence": "db"}})
    fleet.put_group("modern", {"policy": "host-anti-affinity", "traits": ["CUSTOM_OLD"]})
    assert fleet.claim("a", vm(groups=["db"])).host == "licensed"
    assert fleet.claim("b", vm(groups=["modern"])).host == "plain"
    fleet.update_host("licensed", labels={"licence": None})
    assert [(violation.group, violation.claims) for violation in fleet.violations()] == [("db", ["a"])]


def test_a_soft_rule_outweighs_packing_and_then_doubles_up_evenly(fleet):
    add_hosts(fleet, 3)
    fleet.claim("filler", vm(50, host="h1"))
    fleet.put_group("g", {"policy": "anti-affinity", "hard": False})
    assert set(Counter(fleet.claim(f"vm{n}", vm(groups=["g"])).host for n in range(6)).values()) == {2}
    assert {violation.hard for violation in fleet.violations()} == {False}


def test_no_number_of_neighbours_outweighs_a_soft_rule(fleet):
    add_hosts(fleet, 2)
    fleet.put_group("friends", {"policy": "affinity", "hard": False})
    fleet.put_group("rivals", {"policy": "anti-affinity", "hard": False})
    for n in range(20):
        fleet.claim(f"friend{n}", vm(groups=["friends"], host="h1"))
    fleet.claim("friend", vm(groups=["friends"], host="h2"))
    fleet.claim("rival", vm(groups=["rivals"], host="h1"))
    assert fleet.claim("vm", vm(groups=["friends", "rivals"])).host == "h2"


def test_a_hard_rule_bends_only_by_a_recorded_override_c10(memory, fleet):
    add_hosts(fleet, 3)
    fleet.put_group("g", {"policy": "anti-affinity"})
    for n in (1, 2, 3):
        fleet.claim(f"vm{n}", vm(groups=["g"], host=f"h{n}"))
    fleet.update_host("h1", state="down")
    with pytest.raises(NoFit) as refusal:
        fleet.move("vm1")
    assert refusal.value.hint.startswith("Override group 'g'")

    fleet.move("vm1", {"override": {"groups": ["g"], "reason": "h1 failed"}})
    assert fleet.confirm_move("vm1").override.reason == "h1 failed"
    assert "overriding g: h1 failed" in memory.events[-2].detail
    assert [violation.group for violation in fleet.violations()] == ["g"]

    fleet.update_host("h1", state="up")
    assert fleet.move("vm1").move.host == "h1"
    fleet.confirm_move("vm1")
    assert fleet.violations() == []


def test_running_vms_join_and_leave_c11(fleet):
    add_hosts(fleet, 2)
    fleet.put_group("g", {"policy": "anti-affinity"})
    for name in "ab":
        fleet.claim(name, vm(host="h1"))
    assert fleet.join("a", "g").groups == ["g"]
    with pytest.raises(Conflict, match="h1 already has a member") as refusal:
        fleet.join("b", "g")
    assert refusal.value.code == "breaks_group"
    fleet.join("b", "g", force=True)
    assert [violation.claims for violation in fleet.violations()] == [["a", "b"]]
    assert fleet.claim("next", vm(groups=["g"]), dry_run=True).host == "h2"
    fleet.leave("b", "g")
    assert fleet.violations() == []


def test_a_group_with_members_is_not_removed(fleet):
    add_hosts(fleet, 1)
    fleet.put_group("g", {"policy": "affinity"})
    fleet.claim("a", vm(groups=["g"]))
    with pytest.raises(Conflict, match="still has members"):
        fleet.delete_group("g")


@pytest.mark.parametrize(
    "spec",
    [
        {"policy": "affinity", "max_per_domain": 2},
        {"policy": "anti-affinity", "expect": {"members": 2}},
        {"policy": "anti-affinity", "labels": {"rack": "r1"}},
        {"policy": "host-affinity"},
    ],
)
def test_a_setting_that_would_do_nothing_is_an_error(fleet, spec):
    with pytest.raises(InvalidInput):
        fleet.put_group("g", spec)
