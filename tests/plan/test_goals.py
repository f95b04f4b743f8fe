import pytest
from msgspec.structs import replace

from earmark import InvalidInput, NotFound, limits
from earmark.core.model import Agent, Claim, Holding, Inventory, Provider
from tests.plan.executing import execute, hops, hosts_of, place
from tests.support.fleets import add_hosts, cards, host, vm


def drain(fleet, *hosts, **more):
    return fleet.plan({"goal": "drain", "hosts": list(hosts), **more})


def codes(plan):
    return {entry.claim: entry.code for entry in plan.stuck}


def test_a_drain_finds_the_one_packing_that_fits(fleet):
    fleet.put_host("old", host(20))
    add_hosts(fleet, 2, host(10))
    place(fleet, old={"a": 5, "b": 4, "c": 4, "d": 3, "e": 2, "f": 2})
    plan = execute(fleet, drain(fleet, "old"))
    assert (len(plan.moves), plan.stuck) == (6, [])


def test_a_drain_moves_a_bystander_where_nothing_else_works(fleet):
    add_hosts(fleet, 3, host(8))
    place(fleet, h1={"big": 6}, h2={"small": 3}, h3={"other": 4})
    assert hops(execute(fleet, drain(fleet, "h1"))) == [("small", "h2", "h3"), ("big", "h1", "h2")]


def test_a_drain_keeps_soft_affinity_by_passing_over_the_tightest_host(fleet):
    for name, size in (("h1", 8), ("h2", 4), ("h3", 8)):
        fleet.put_host(name, host(size))
    fleet.put_group("near", {"policy": "affinity", "hard": False})
    place(fleet, h1=dict.fromkeys("ab", vm(4, groups=["near"])))
    assert {move.to for move in execute(fleet, drain(fleet, "h1")).moves} == {"h3"}


def test_a_drain_respects_a_cards_size_lock(fleet):
    add_hosts(fleet, 2, host(cards=cards(1)))
    place(fleet, h1={"large": vm(gpu="A100-20C")}, h2={"small": vm(gpu="A100-5C")})
    (stuck,) = drain(fleet, "h1").stuck
    assert "no room for another A100-20C" in stuck.detail


def test_each_claim_that_cannot_move_has_its_reason(fleet, memory):
    add_hosts(fleet, 3)
    place(fleet, h1={"moving": 1, "kept": 1, "free": 1}, h2={"unheard": 1})
    fleet.move("moving", {"host": "h3"})
    memory.fleet.put(Agent(fleet.get_host("h2").uuid, silent=True))
    plan = drain(fleet, "h1", "h2", keep=["kept"])
    assert hops(plan) == [("free", "h1", "h3")]
    assert codes(plan) == {"moving": "move_in_progress", "kept": "kept", "unheard": "host_silent"}


def test_a_plan_that_stops_at_a_limit_says_so_and_never_says_no_room(fleet, monkeypatch):
    add_hosts(fleet, 2)
    place(fleet, h1={"a": 3, "b": 2, "c": 1})
    plan = drain(fleet, "h1", max_moves=2)
    assert (len(plan.moves), plan.complete, codes(plan)) == (2, False, {"c": "move_limit"})
    assert plan.stuck[0].host == "h1"
    monkeypatch.setattr(limits, "PLAN_TRIES", 2)
    plan = drain(fleet, "h1")
    assert (len(plan.moves), plan.complete, codes(plan)) == (2, False, {"c": "search_limit"})


def test_a_search_that_gives_up_on_a_host_is_not_taken_for_no_room(fleet, monkeypatch):
    add_hosts(fleet, 2, host(4))
    place(fleet, h1={"a": 1}, h2={"b": 1})
    monkeypatch.setattr("earmark.core.place.search._STEPS_FOR_A_HOST", 0)
    assert codes(drain(fleet, "h1")) == {"a": "search_limit"}
    assert codes(fleet.plan({"goal": "make-room", "claim": vm(4)})) == {None: "search_limit"}


def test_novas_instances_are_planned_onto_novas_hosts_in_their_aggregate(fleet, memory):
    add_hosts(fleet, 1)
    for name, zone, trait in (("n1", "z1", "A"), ("n2", "z2", "A"), ("n3", "z1", "B"), ("n4", "z1", "A")):
        root = Provider(name, name, name, inventories={"VCPU": Inventory(8)}, aggregates=(zone,))
        gpu = Provider(f"{name}-gpu", f"{name}-gpu", name, name, inventories={"VGPU": Inventory(1)})
        memory.fleet.put(root)
        memory.fleet.put(replace(gpu, traits=(f"CUSTOM_{trait}",)))
    for uuid, allocations, kind in (
        ("vm", {"n1": {"VCPU": 2}, "n1-gpu": {"VGPU": 1}}, "INSTANCE"),
        ("leaving", {"n1": {"VCPU": 1}}, "MIGRATION"),
    ):
        memory.fleet.put(Claim(uuid, Holding(None, allocations), consumer_type=kind))
    plan = drain(fleet, "n1")
    assert [(move.claim, move.to, move.owner) for move in plan.moves] == [("vm", "n4", "placement")]
    assert codes(plan) == {"leaving": "move_in_progress"}


def test_room_is_made_by_freeing_the_emptiest_card(fleet):
    add_hosts(fleet, 2, host(cards=cards(1)))
    small = vm(gpu="A100-5C")
    place(fleet, h1=dict.fromkeys("abc", small), h2={"d": small})
    plan = fleet.plan({"goal": "make-room", "claim": vm(gpu="A100-40C")})
    assert (hops(execute(fleet, plan)), plan.room_on) == ([("d", "h2", "h1")], ["h2"])


def test_make_room_tells_a_full_fleet_from_a_short_limit(fleet):
    add_hosts(fleet, 2, host(4, cards=cards(1)))
    place(fleet, h1={"a": vm(1, gpu="A100-20C"), "b": 1}, h2={"c": vm(1, gpu="A100-40C"), "d": 1})

    def ask(claim, **more):
        return fleet.plan({"goal": "make-room", "claim": claim, **more})

    assert (ask(vm(2)).moves, ask(vm(2)).stuck) == ([], [])
    assert codes(ask(vm(5))) == codes(ask(vm(gpu="A100-40C"))) == {None: "no_fit"}
    assert codes(ask(vm(3), max_moves=0)) == {None: "move_limit"}
    assert ask(vm(3), hosts=["h2"]).room_on == ["h2"]


def test_consolidation_empties_the_hosts_that_take_fewest_moves(fleet):
    add_hosts(fleet, 5, host(8))
    fleet.put_group("apart", {"policy": "anti-affinity", "hard": False})
    member = vm(groups=["apart"])
    place(fleet, h1={"a": 2, "b": 2, "m1": member}, h2={"c": 2}, h3={"d": 1}, h4={"m2": member})
    plan = execute(fleet, fleet.plan({"goal": "consolidate"}))
    assert (len(plan.moves), len(set(hosts_of(fleet).values()))) == (2, 2)
    assert fleet.plan({"goal": "consolidate"}).moves == fleet.violations() == []


def test_balancing_fills_a_new_host_in_proportion_to_its_size(fleet):
    fleet.put_host("small", host(16))
    fleet.put_host("large", host(48))
    place(fleet, small={f"vm{n}": 2 for n in range(8)})
    assert len(fleet.plan({"goal": "balance", "max_moves": 2}).moves) == 2
    assert len(execute(fleet, fleet.plan({"goal": "balance"})).moves) == 6
    assert fleet.plan({"goal": "balance"}).moves == []


def test_balancing_moves_the_claims_of_a_project_that_has_hosts_of_its_own(fleet):
    add_hosts(fleet, 2, host(8, projects=["vision"]))
    fleet.put_host("other", host(8, projects=["speech"]))
    for name in "ab":
        fleet.claim(name, vm(2, project="vision", host="h1"))
    assert [move.to for move in execute(fleet, fleet.plan({"goal": "balance"})).moves] == ["h2"]


@pytest.mark.parametrize("hard", [True, False])
@pytest.mark.parametrize(("sizes", "home", "moves"), [((8, 4, 8), "h1", 1), ((4, 4, 8), "h3", 3)])
def test_repair_gathers_a_split_affinity_group(fleet, hard, sizes, home, moves):
    for number, size in enumerate(sizes, 1):
        fleet.put_host(f"h{number}", host(size))
    fleet.put_group("near", {"policy": "affinity", "hard": hard})
    place(fleet, h1={"a": 2, "b": 2}, h2={"c": 2})
    for name in "abc":
        fleet.join(name, "near", force=True)
    assert len(execute(fleet, fleet.plan({"goal": "repair"})).moves) == moves
    assert set(hosts_of(fleet).values()) == {home}


def test_repair_relieves_a_host_that_shrank_with_the_smallest_claim_that_does(fleet):
    add_hosts(fleet, 2, host(16))
    place(fleet, h1={"a": 1, "b": 4, "c": 8})
    fleet.put_host("h1", host(10))
    assert hops(execute(fleet, fleet.plan({"goal": "repair"}))) == [("b", "h1", "h2")]


@pytest.mark.parametrize(
    ("spec", "error", "words"),
    [
        ({"goal": "drain"}, InvalidInput, "hosts"),
        ({"goal": "drain", "hosts": ["h11"]}, NotFound, "Did you mean 'h1'"),
        ({"goal": "make-room"}, InvalidInput, "claim"),
        ({"goal": "make-room", "claim": {}}, InvalidInput, "resources"),
        ({"goal": "balance", "claim": vm()}, InvalidInput, "means nothing"),
        ({"goal": "tidy"}, InvalidInput, "goal"),
    ],
)
def test_a_bad_request_is_named(fleet, spec, error, words):
    add_hosts(fleet, 1)
    with pytest.raises(error, match=words):
        fleet.plan(spec)


@pytest.mark.parametrize("goal", ["consolidate", "balance", "repair", "make-room"])
def test_an_empty_fleet_has_an_empty_plan(fleet, goal):
    assert fleet.plan({"goal": goal, **({"claim": vm()} if goal == "make-room" else {})}).moves == []


def test_balance_evens_out_memory_behind_cards_that_stay_full(fleet):
    add_hosts(
        fleet, 2, host(64, 64, cards=[{"address": "0000:41:00.0", "model": "T4", "mode": "passthrough"}])
    )
    place(
        fleet, h1={"g1": vm(0, 4, "T4")}, h2={"g2": vm(0, 4, "T4"), **{f"v{n}": vm(0, 4) for n in range(10)}}
    )
    moves = fleet.plan({"goal": "balance", "keep": ["g1", "g2"]}).moves
    assert [move.to for move in moves] == ["h1"] * 5
