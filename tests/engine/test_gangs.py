"""Gangs that fit are granted, and one that is undecided is never said not to fit."""

import os
import random

import pytest

from earmark import InvalidInput, NoFit, SearchLimit
from earmark.core.fit.budget import out_of_steps
from earmark.core.index import OutOfTime
from earmark.core.place import greedy
from tests.engine.planted import faults_in, planted
from tests.plan.executing import hosts_of
from tests.support.fleets import add_hosts, cards, host, vm

SEEDS = 1000 if os.environ.get("FULL") else 60
RULES = [
    {"name": "rack", "policy": "affinity", "scope": "rack"},
    {"name": "apart", "policy": "anti-affinity"},
]


def racks(*sizes, **spec):
    names = [f"r{rack}" for rack, size in enumerate(sizes) for _ in range(size)]
    return [
        {"name": f"h{n}", **host(128, 524288 - n, labels={"rack": rack}, **spec)}
        for n, rack in enumerate(names)
    ]


def workers(count, **fields):
    return [{"name": f"w{n}", **vm(32, groups=["rack", "apart"], **fields)} for n in range(count)]


@pytest.fixture
def undecided(monkeypatch):
    """No search for a batch comes to an end."""

    def give_up(*_):
        raise out_of_steps()

    monkeypatch.setattr("earmark.core.place.placer.Placer._place_all", give_up)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_planted_gang_is_granted(fleet, seed):
    gang = planted(seed)
    assert fleet.apply(gang.fleet).refused == []
    # In a file, only claims that a group links are placed together.
    is_linked = set.intersection(*(set(claim["groups"]) for claim in gang.claims))
    if is_linked and seed % 4 == 0:
        granted = fleet.apply({"claims": gang.claims}).claims
    else:
        granted = fleet.claim_all(gang.claims)
    assert len(granted) == len(gang.claims)
    assert faults_in(gang, granted) == []
    assert fleet.violations() == []


def test_vms_that_were_cut_from_some_hosts_fill_them_exactly(fleet):
    dice, sizes = random.Random(3), []
    for _ in range(4):
        cpu, memory = ([0, *sorted(dice.sample(range(1, most), 3)), most] for most in (32, 64))
        sizes += [vm(cpu[n + 1] - cpu[n], memory[n + 1] - memory[n]) for n in range(4)]
    dice.shuffle(sizes)
    add_hosts(fleet, 4, host(32, 64))
    fleet.claim_all({"name": f"c{n}", **size} for n, size in enumerate(sizes))
    assert all(each.used == each.capacity for each in fleet.hosts())


def test_a_rack_whose_nodes_only_seem_to_hold_the_gang_is_proven_not_to(fleet):
    """Each host has most of its CPUs on one node, and its cards on the other."""
    nodes = {"n0": {"resources": {"VCPU": 64}}, "n1": {"resources": {"VCPU": 8}}}
    hosts = racks(30, children=nodes, cards=cards(2, provider="n1"))
    fleet.apply({"hosts": [each | {"resources": {}} for each in hosts], "groups": RULES})
    part = {"resources": {"VCPU": 8}, "devices": [{"profile": "A100-40C"}]}
    gang = [{"name": f"w{n}", "parts": {"node": part}, "groups": ["rack"]} for n in range(31)]
    with pytest.raises(NoFit):
        fleet.claim_all(gang)
    assert len(fleet.claim_all(gang[:30])) == 30


@pytest.mark.parametrize("gangs", [1, 12])
def test_tight_gangs_beside_other_claims_each_find_a_whole_rack(fleet, gangs):
    """Two of 30 would strand a host's last 4, so each host must take a 30 and two of 17."""
    hosts = [each | {"resources": {"VCPU": 64}} for each in racks(*[4] * 300)]
    groups = [{"name": f"g{n}", "policy": "affinity", "scope": "rack"} for n in range(gangs)]
    fleet.apply({"hosts": hosts, "groups": groups})
    sizes = [(group["name"], size) for group in groups for size in [30] * 4 + [17] * 8]
    claims = [{"name": f"c{n}", **vm(size, groups=[group])} for n, (group, size) in enumerate(sizes)]
    assert len(fleet.claim_all([*claims, {"name": "loose", **vm()}])) == 12 * gangs + 1


def test_a_member_that_overrides_its_group_does_not_shut_out_one_that_keeps_it(fleet):
    fleet.apply({"hosts": racks(1), "groups": RULES})
    override = {"groups": ["apart"], "reason": "one host"}
    batch = [
        {"name": "a", **vm(8, groups=["apart"], override=override)},
        {"name": "b", **vm(4, groups=["apart"])},
    ]
    assert len(fleet.claim_all(batch)) == 2


def test_members_that_override_each_others_groups_keep_their_order_beside_a_pair(fleet):
    groups = [{"name": name, "policy": "anti-affinity"} for name in ("g1", "g2")]
    fleet.apply({"hosts": racks(1), "groups": [*groups, {"name": "pair", "policy": "affinity"}]})
    batch = [
        {"name": "a", **vm(1, groups=["pair"])},
        {"name": "b", **vm(2, groups=["g1", "g2"], override={"groups": ["g2"], "reason": "one host"})},
        {"name": "c", **vm(4, groups=["pair", "g1"], override={"groups": ["g1"], "reason": "one host"})},
    ]
    assert len(fleet.claim_all(batch)) == 3


def test_racks_whose_cpus_and_cards_are_on_different_nodes_cost_no_search(fleet, monkeypatch):
    nodes = {"n0": {"resources": {"VCPU": 64}}, "n1": {"resources": {"VCPU": 1}}}
    hosts = [
        each | {"resources": {}} for each in racks(*[4] * 20, children=nodes, cards=cards(1, provider="n1"))
    ]
    for each in hosts[-4:]:
        each["cards"] = cards(1, provider="n0")
    fleet.apply({"hosts": hosts, "groups": RULES})
    monkeypatch.delattr("earmark.core.place.program.Program.solve")
    part = {"resources": {"VCPU": 8}, "devices": [{"profile": "A100-40C"}]}
    granted = fleet.claim_all(
        {"name": f"w{n}", "parts": {"node": part}, "groups": ["rack"]} for n in range(4)
    )
    assert {claim.host for claim in granted} == {"h76", "h77", "h78", "h79"}


def test_members_that_share_a_host_are_placed_together_and_keep_a_soft_rule(fleet):
    """By size alone, the 4 would come before the 2, and take its room beside the 5."""
    hosts = [each | {"resources": {"VCPU": 10}} for each in racks(2, 6)]
    groups = [
        *RULES,
        {"name": "pair", "policy": "affinity"},
        {"name": "near", "policy": "host-affinity", "labels": {"rack": "r0"}, "hard": False},
    ]
    fleet.apply({"hosts": hosts, "groups": groups})
    sizes = {5: ["pair"], 4: [], 2: ["pair"]}
    gang = [{"name": f"c{n}", **vm(n, groups=["rack", "near", *more])} for n, more in sizes.items()]
    assert {claim.host for claim in fleet.claim_all(gang)} == {"h0", "h1"}


def test_a_member_that_needs_one_node_goes_before_a_larger_that_could_take_that_node(fleet, monkeypatch):
    nodes = {"n0": {"resources": {"VCPU": 16}}, "n1": {"resources": {"VCPU": 32}}}
    fleet.put_host("h", host(0, children=nodes, cards=cards(1, provider="n0")))
    monkeypatch.delattr("earmark.core.place.program.Program.solve")
    part = {"resources": {"VCPU": 2}, "devices": [{"profile": "A100-40C"}]}
    assert len(fleet.claim_all([{"name": "a", **vm(16, 1024)}, {"name": "b", "parts": {"gpu": part}}])) == 2


def in_a_batch(members):
    return [{"name": f"c{n}", **member} for n, member in enumerate(members)]


@pytest.mark.parametrize(
    ("model", "mode", "on_a_card"),
    [
        ("A100-40GB", "mig", [{"profile": name} for name in ("3g.20gb", "2g.10gb", "1g.5gb")]),
        ("A100-40GB", "mig", [{"min_memory_mb": gib * 1024} for gib in (20, 10, 5)]),
        ("L40S", "mixed", [{"min_memory_mb": gib * 1024} for gib in (16, 16, 8)]),
        ("L40S", "mixed", [{"any_of": [f"L40S-{gib}Q", "T4-4Q"]} for gib in (24, 12, 12)]),
    ],
)
def test_large_slices_are_cut_first_though_their_vms_have_fewer_cpus(
    fleet, monkeypatch, model, mode, on_a_card
):
    add_hosts(fleet, 2, host(256, cards=cards(4, model, mode=mode)))
    monkeypatch.delattr("earmark.core.place.program.Program.solve")
    members = [vm(2 + 4 * at, devices=[device]) for at, device in enumerate(on_a_card)] * 8
    assert len(fleet.claim_all(in_a_batch(members))) == 24


def stages_in_a_row(fleet, sizes):
    """Sixteen stages, each to be in one rack and all in one row. Only the second row has racks for all."""
    layout = [("short", 15, 3), ("long", 16, 2)]
    hosts = [
        {"name": f"{row}{rack}-{n}", **host(64, labels={"row": row, "rack": f"{row}{rack}"})}
        for row, racks_in_row, hosts_in_rack in layout
        for rack in range(racks_in_row)
        for n in range(hosts_in_rack)
    ]
    groups = [{"name": f"s{n}", "policy": "affinity", "scope": "rack"} for n in range(16)]
    fleet.apply({"hosts": hosts, "groups": [*groups, {"name": "job", "policy": "affinity", "scope": "row"}]})
    return in_a_batch(vm(size, groups=["job", group["name"]]) for group in groups for size in sizes)


@pytest.mark.parametrize("sizes", [(32, 32, 16, 16, 8, 8), (30, 30, 17, 17, 17, 17)], ids=["loose", "exact"])
def test_racks_of_one_row_are_filled_stage_by_stage(fleet, monkeypatch, sizes):
    gang = stages_in_a_row(fleet, sizes)
    monkeypatch.delattr("earmark.core.place.placer.by_counts")
    assert all(claim.host.startswith("long") for claim in fleet.claim_all(gang))


def test_a_row_that_was_interrupted_in_one_of_its_racks_is_still_filled_stage_by_stage(fleet, monkeypatch):
    gang = stages_in_a_row(fleet, (30, 30, 17, 17, 17, 17))
    monkeypatch.delattr("earmark.core.place.placer.by_counts")
    interruptions = [OutOfTime]

    def best_hosts(search, part):
        if interruptions:
            greedy.best_hosts(search, part[:2])
            raise interruptions.pop()
        return greedy.best_hosts(search, part)

    monkeypatch.setattr("earmark.core.place.by_counts.best_hosts", best_hosts)
    assert len(fleet.claim_all(gang)) == 96
    assert interruptions == []


def test_a_vm_that_shares_a_host_with_a_gangs_member_is_placed_with_that_gang(fleet, monkeypatch):
    hosts = [each | {"resources": {"VCPU": 64}} for each in racks(*[2] * 4)]
    groups, members = [], []
    for n in range(4):
        groups += [
            {"name": f"g{n}", "policy": "affinity", "scope": "rack"},
            {"name": f"p{n}", "policy": "affinity"},
        ]
        members += [vm(size, groups=[f"g{n}"]) for size in (30, 30, 17, 17, 17)]
        members += [vm(4, groups=[f"g{n}", f"p{n}"]), vm(13, groups=[f"p{n}"])]
    fleet.apply({"hosts": hosts, "groups": groups})
    monkeypatch.delattr("earmark.core.place.placer.by_counts")
    assert len(fleet.claim_all(in_a_batch(members))) == 28


def test_a_claim_that_names_its_host_goes_before_the_free_members_of_a_gang(fleet):
    hosts = [each | {"resources": {"VCPU": 16 if n < 2 else 64}} for n, each in enumerate(racks(8))]
    fleet.apply({"hosts": hosts, "groups": [RULES[0], RULES[1] | {"hard": False}]})
    named = [vm(16, groups=["rack"], host="h0"), vm(12, host="h1")]
    granted = fleet.claim_all(in_a_batch([*named, *[vm(8, groups=["rack", "apart"])] * 5]))
    assert len({claim.host for claim in granted}) == 7


def test_a_batch_with_too_many_devices_is_refused_before_any_search(fleet):
    with pytest.raises(InvalidInput, match="at most 10000 devices"):
        fleet.claim_all({"name": f"c{n}", **vm(gpu="A100-5C", count=101)} for n in range(100))


def test_a_file_never_grants_a_part_of_a_gang_that_may_fit(fleet, undecided):
    applied = fleet.apply({"hosts": racks(2, 4), "groups": RULES, "claims": workers(4)})
    assert applied.claims == []
    assert [refusal.code for refusal in applied.refused] == ["search_limit"] * 4


def test_a_file_does_not_call_an_undecided_member_no_fit(fleet, undecided):
    spread = [{"name": f"c{n}", **vm(groups=["apart"])} for n in range(3)]
    applied = fleet.apply({"hosts": racks(2), "groups": RULES, "claims": spread})
    assert (len(applied.claims), [refusal.code for refusal in applied.refused]) == (2, ["search_limit"])


def test_an_undecided_move_of_a_gang_is_not_called_no_fit(fleet, monkeypatch, request):
    fleet.apply({"hosts": racks(3, 3), "groups": RULES, "claims": workers(3)})
    source = hosts_of(fleet)["w0"]
    request.getfixturevalue("undecided")
    with pytest.raises(SearchLimit):
        fleet.move("w0")
    plan = fleet.plan({"goal": "drain", "hosts": [source]})
    assert ([entry.code for entry in plan.stuck], plan.complete) == (["search_limit"], False)


def test_a_drain_moves_a_gang_to_the_one_rack_that_holds_it(fleet):
    gang = [worker | {"host": f"h{n}"} for n, worker in enumerate(workers(9))]
    fleet.apply({"hosts": racks(9, *[8] * 10, 9), "groups": RULES, "claims": gang})
    plan = fleet.plan({"goal": "drain", "hosts": ["h0"]})
    assert sorted(move.to for move in plan.moves) == [f"h{n}" for n in range(89, 98)]
    fleet.move("w0", {"host": plan.moves[0].to})
    assert {claim.name: claim.move.host for claim in fleet.claims()} == {m.claim: m.to for m in plan.moves}


def test_one_more_member_of_a_large_group_looks_at_few_others(fleet, monkeypatch):
    fleet.put_group("soft", {"policy": "anti-affinity", "hard": False})
    members = [{"name": f"m{n}", "host": f"h{n}", **vm(groups=["soft"])} for n in range(200)]
    fleet.apply({"hosts": racks(210), "claims": members})
    fleet.claim("first", vm(groups=["soft"]))
    looked = []
    monkeypatch.setattr(
        "earmark.core.model.Census.members_in", lambda _, seats, domain: looked.append(domain) or 1
    )
    assert fleet.claim("second", vm(groups=["soft"])).host not in {member["host"] for member in members}
    assert len(looked) < 5
