"""Gangs that fit are granted, and one that is undecided is never said not to fit."""

import os
import random
from itertools import chain

import pytest

from earmark import InvalidInput, NoFit, SearchLimit
from earmark.core.fit.budget import out_of_steps
from earmark.core.place.count_model import Counts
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


def test_profiles_that_cannot_share_a_card_are_proven_not_to_fit(fleet):
    """By shares there is room. But the one large device closes its card to the 58 small ones."""
    fleet.put_host("h", host(cards=cards(8)))
    small = [{"name": f"c{n}", **vm(2, gpu="A100-5C", count=2)} for n in range(29)]
    large = {"name": "large", **vm(4, gpu="A100-10C")}
    with pytest.raises(NoFit):
        fleet.claim_all([large, *small])
    assert len(fleet.claim_all([large, *small[1:]])) == 29


@pytest.fixture
def left_to_solve(monkeypatch):
    """For each program of counts that was solved, how many hosts' loads were not given to it."""
    solve, left = Counts.solve, []

    def watched(counts, budget, keeping):
        loads = solve(counts, budget, keeping)
        left.append(None if loads is None else sum(keeping.get(row) != loads[row] for row in loads))
        return loads

    monkeypatch.setattr(Counts, "solve", watched)
    return left


def fill_exactly(fleet, seed, nodes, unit=1):
    """Forty hosts, cut into VMs of four sizes."""
    dice, roles = random.Random(seed), [(13, 5 * unit), (7, 11 * unit), (5, 3 * unit), (3, 8 * unit)]
    hosts, sizes = [], []
    for n in range(40):
        on_nodes = [dice.choices(roles, k=dice.randint(1, 3)) for _ in range(nodes)]
        children = {
            f"n{at}": {"resources": {"VCPU": sum(vcpu for vcpu, _ in some)}}
            for at, some in enumerate(on_nodes)
        }
        here = [size for some in on_nodes for size in some]
        hosts.append({"name": f"h{n}", **host(0, sum(memory for _, memory in here), children=children)})
        sizes += here
    fleet.apply({"hosts": hosts})
    assert len(fleet.claim_all({"name": f"c{n}", **vm(*size)} for n, size in enumerate(sizes))) == len(sizes)


@pytest.mark.parametrize(("seed", "nodes", "unit"), [(0, 1, 1), (1, 1, 6 * 10**7), (0, 2, 1), (1, 2, 1)])
def test_whole_loads_settle_most_hosts_of_an_exact_fill(fleet, left_to_solve, seed, nodes, unit):
    fill_exactly(fleet, seed, nodes, unit)
    assert len(left_to_solve) == 1
    assert left_to_solve[0] <= 4


def test_a_start_that_is_too_hard_to_solve_from_is_given_up(fleet, monkeypatch):
    solve, starts = Counts.solve, []

    def only_from_nothing(counts, budget, keeping):
        starts.append(len(keeping))
        if keeping:
            budget.spend(budget.left + 1)
        return solve(counts, budget, keeping)

    monkeypatch.setattr(Counts, "solve", only_from_nothing)
    fill_exactly(fleet, 0, 1)
    assert starts[0] > starts[-1] == 0


def test_listing_the_loads_of_hopeless_racks_leaves_steps_for_the_rack_that_fits(fleet):
    """Twenty racks look roomy in total, but each of their hosts takes only three."""
    dice = random.Random(1)
    roles = [(dice.randint(20, 26), dice.randint(2000, 2600)) for _ in range(17)]
    sizes = [dice.choices(roles, k=4) for _ in range(48)]
    hosts = {f"r{rack}": [(79, 90000), (900, 7900)] * 24 for rack in range(20)}
    hosts["good"] = [(sum(v for v, _ in some) + 4, sum(m for _, m in some) + 400) for some in sizes]
    specs = [
        {"name": f"{rack}-{n}", **host(*size, labels={"rack": rack})}
        for rack, some in hosts.items()
        for n, size in enumerate(some)
    ]
    fleet.apply({"hosts": specs, "groups": RULES})
    gang = [{"name": f"c{n}", **vm(*size, groups=["rack"])} for n, size in enumerate(chain(*sizes))]
    assert all(claim.host.startswith("good") for claim in fleet.claim_all(gang))


def test_hosts_keep_their_loads_when_one_turns_out_not_to_take_its_own(fleet, left_to_solve):
    """Counting does not know that a card has one profile at a time, and the first solution mixes them."""
    gang = planted(177, 256, 768)
    fleet.apply(gang.fleet)
    granted = fleet.claim_all(gang.claims)
    assert faults_in(gang, granted) == []
    assert len(left_to_solve) > 1
    assert left_to_solve[-1] < len({claim.host for claim in granted}) / 2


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
