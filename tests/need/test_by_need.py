"""Alternatives and least memory."""

from contextlib import suppress

import pytest

from earmark import AlternativeSpec, ClaimSpec, Conflict, DeviceSpec, InvalidInput, NoFit
from earmark.core.actions.claims import requests_of
from earmark.core.fit.holdings import claim_with
from tests.need.boards import H100, asking, profiles, whole
from tests.support.fleets import card, cards, host, vm

L4_ELSE_T4 = asking(any_of=["L4-24Q", "T4-16Q"])
H100_ELSE_TWO = asking(any_of=[H100, {"profile": "L40S", "count": 2}])


@pytest.fixture
def mixed(fleet):
    fleet.put_host("t4", host(cards=cards(2, "T4")))
    fleet.put_host("l4", host(cards=cards(1, "L4")))
    fleet.put_host("a100", host(cards=cards(1, "A100-40GB")))
    fleet.put_host("mig", host(cards=[card("A100-80GB", 1, mode="mig"), card(H100, 2, mode="mig")]))
    fleet.put_host("l40s", whole(2, "L40S"))
    return fleet


def named(count, spec, **fields):
    return [{"name": f"vm{n}", **spec, **fields} for n in range(count)]


@pytest.mark.parametrize("policy", ["pack", "spread", "best-fit"])
def test_the_first_choice_on_any_host_beats_the_second_on_the_best(fleet, policy):
    fleet.put_host("x", whole(2, "L40S", vcpu=2))
    fleet.put_host("y", whole(1, H100))
    fleet.put_host("z", whole(8, "L40S", vcpu=512))
    first, second = (fleet.claim(name, H100_ELSE_TWO | {"policy": policy}) for name in "ab")
    assert (first.host, profiles(first), profiles(second)) == ("y", [H100], ["L40S", "L40S"])


def test_a_first_choice_on_a_host_with_no_cpu_left_gives_way(mixed):
    mixed.claim("hog", vm(64, host="l4"))
    assert profiles(mixed.claim("a", L4_ELSE_T4)) == ["T4-16Q"]


def test_the_least_memory_that_serves_is_taken_first(mixed):
    got = [profiles(mixed.claim(f"vm{n}", asking(min_memory_mb=20480)))[0] for n in range(13)]
    assert got == ["A100-20C"] * 2 + ["1g.20gb"] * 8 + ["L4-24C", "L40S", "L40S"]
    with pytest.raises(NoFit, match="has no room for a GPU with 20 GiB or more") as refusal:
        mixed.claim("more", asking(min_memory_mb=20480))
    assert refusal.value.hint == "A T4-16C is free on t4. Ask for that, and it fits."


@pytest.mark.parametrize(
    ("narrowing", "profile", "card_address"),
    [
        ({"series": ["Q"]}, "L4-24Q", "0000:41:00.0"),
        ({"series": ["whole"]}, "L40S", "0000:41:00.0"),
        ({"series": ["MIG"], "models": ["H100"]}, "1g.20gb", "0000:02:00.0"),
        ({"models": ["NVIDIA A100 80GB PCIe"]}, "1g.20gb", "0000:01:00.0"),
        ({"models": ["A100"]}, "A100-20C", "0000:41:00.0"),
    ],
)
def test_memory_is_narrowed_by_series_and_model(mixed, narrowing, profile, card_address):
    (device,) = mixed.claim("a", asking(min_memory_mb=20000, **narrowing)).devices
    assert (device.profile, device.card) == (profile, card_address)


def test_a_model_that_the_fleet_lacks_is_named(mixed):
    with pytest.raises(NoFit) as refusal:
        mixed.claim("a", asking(min_memory_mb=1, models=["L40"]))
    assert "No card is of the model 'L40'. The fleet has A100-40GB, " in refusal.value.hint


def test_misspelt_alternatives_are_told_the_spelling_and_a_large_gpu(mixed):
    with pytest.raises(NoFit) as refusal:
        mixed.claim("a", asking(any_of=["nope", "L4-24q"], models=["L4"]))
    assert refusal.value.hint.endswith("Did you mean 'L4-24Q'?")
    with pytest.raises(NoFit) as refusal:
        mixed.claim("a", asking(any_of=["nope"]))
    assert refusal.value.hint.startswith("A 7g.80gb is free on mig.")


def test_a_count_is_of_one_profile(mixed):
    claim = mixed.claim("a", asking(min_memory_mb=16384, count=2, series=["Q"]))
    assert profiles(claim) == ["T4-16Q"] * 2


def test_a_model_of_the_operators_own_has_the_memory_in_its_name_and_a_nic_has_none(fleet):
    models = ("MI300X-192GB", "CX7-400Gb", "NIC-200GB")
    some = [card(model, bus, mode="passthrough") for bus, model in enumerate(models)]
    fleet.put_host("h1", host(cards=some, topology={"nics": [some[2]["address"]]}))
    assert profiles(fleet.claim("a", asking(min_memory_mb=100_000))) == ["MI300X-192GB"]
    with pytest.raises(NoFit):
        fleet.claim("b", asking(min_memory_mb=1))


def test_hosts_that_come_and_go_are_noticed(mixed):
    wanted = asking(min_memory_mb=100_000)
    with pytest.raises(NoFit):
        mixed.claim("a", wanted)
    mixed.put_host("big", whole(1, "H200"))
    assert mixed.claim("a", wanted).host == "big"
    mixed.release("a")
    assert mixed.claim("b", wanted).host == "big"


def test_a_soft_group_chooses_among_profiles_of_the_same_memory(fleet):
    fleet.put_host("l4", host(cards=cards(1, "L4")))
    fleet.put_host("l40s", host(cards=cards(1, "L40S")))
    fleet.put_group("apart", {"policy": "anti-affinity", "hard": False})
    claims = fleet.claim_all(named(2, asking(min_memory_mb=8192), groups=["apart"]))
    assert {claim.host for claim in claims} == {"l4", "l40s"}


def test_a_named_profile_that_is_gone_is_told_what_is_free(mixed):
    mixed.claim("a", vm(gpu="L4-24Q"))
    with pytest.raises(NoFit) as refusal:
        mixed.claim("b", vm(gpu="L4-24Q"))
    assert refusal.value.hint == "An A100-40C is free on a100. Ask for that, and it fits."


def test_a_claim_shows_what_it_asked_and_can_be_asked_again(mixed):
    alternatives = ["H200", AlternativeSpec(profile="L40S", count=2)]
    claim = mixed.claim("a", ClaimSpec(resources={"VCPU": 1}, devices=[DeviceSpec(any_of=alternatives)]))
    assert claim.asked == asking(any_of=["H200", {"profile": "L40S", "count": 2}])
    assert mixed.claim("a", claim.asked) == claim
    with pytest.raises(Conflict):
        mixed.claim("a", vm(gpu="L40S", count=2))


def test_parts_ask_by_need_and_show_where_they_landed(fleet):
    nodes = {name: {"resources": {"VCPU": 8}} for name in ("n0", "n1")}
    on_nodes = [card("T4", 1, provider="n0"), card("L4", 2, provider="n1")]
    fleet.put_host("h1", {"children": nodes, "cards": on_nodes})
    parts = {"gpu": asking(4, min_memory_mb=20000), "rest": {"resources": {"VCPU": 8}}}
    claim = fleet.claim("a", {"parts": parts})
    assert (claim.parts, claim.asked) == ({"gpu": "h1/n1", "rest": "h1/n0"}, {"parts": parts})


def test_a_move_keeps_the_profile_and_a_resize_may_change_it(mixed):
    mixed.claim("a", L4_ELSE_T4)
    for spec in ({}, {"host": "t4"}, {"devices": L4_ELSE_T4["devices"]}):
        with pytest.raises(NoFit):
            mixed.move("a", spec)
    assert mixed.move("a", {"resources": {"VCPU": 2}}, dry_run=True).move.host == "l4"
    resize = {"resources": {"VCPU": 2}, "host": "t4"}
    moving = mixed.move("a", resize)
    assert profiles(moving.move) == ["T4-16Q"]
    assert mixed.move("a", resize) == moving
    assert mixed.confirm_move("a").asked["devices"] == L4_ELSE_T4["devices"]
    assert mixed.plan({"goal": "drain", "hosts": ["t4"]}).stuck


def test_a_move_keeps_to_the_models(mixed):
    mixed.put_host("other", host(cards=cards(1, "A100-80GB", mode="mig")))
    mixed.claim("a", asking(profile="3g.40gb", models=["H100"]))
    with pytest.raises(NoFit):
        mixed.move("a")


def test_a_batch_takes_first_choices_while_they_last(mixed):
    claims = mixed.claim_all(named(3, L4_ELSE_T4))
    assert sorted(profiles(claim)[0] for claim in claims) == ["L4-24Q", "T4-16Q", "T4-16Q"]


def test_a_batch_that_does_not_fit_is_proven_not_to(mixed):
    with pytest.raises(NoFit, match="After 3"):
        mixed.claim_all(named(4, L4_ELSE_T4))


def test_a_member_gives_up_its_first_choice_for_one_that_has_no_other(mixed):
    flexible = {"name": "flexible", **L4_ELSE_T4, "resources": {"VCPU": 32}}
    claims = mixed.claim_all([flexible, {"name": "fixed", **asking(any_of=["L4-24Q", "H200"])}])
    assert [profiles(claim) for claim in claims] == [["T4-16Q"], ["L4-24Q"]]


def test_a_gang_goes_to_the_rack_that_has_its_first_choice_for_all(fleet):
    for name, l4s in (("a", 1), ("b", 3)):
        some = [card("L4" if n < l4s else "T4", n) for n in range(4)]
        fleet.put_host(name, host(cards=some, labels={"rack": name}))
    fleet.put_group("g", {"policy": "affinity", "scope": "rack"})
    assert {profiles(c)[0] for c in fleet.claim_all(named(3, L4_ELSE_T4, groups=["g"]))} == {"L4-24Q"}


def test_capacity_counts_all_the_alternatives(mixed):
    counts = [mixed.capacity({"shape": shape}) for shape in (L4_ELSE_T4, asking(min_memory_mb=24000))]
    assert (counts[0].count, counts[0].exact, counts[1].count) == (3, True, 8)


def test_room_is_made_for_a_need(fleet):
    for name in ("h1", "h2"):
        fleet.put_host(name, host(cards=cards(1, "L4")))
        fleet.claim(f"on-{name}", vm(gpu="L4-4Q", host=name))
    assert len(fleet.plan({"goal": "make-room", "claim": asking(min_memory_mb=20480)}).moves) == 1


def test_a_first_choice_that_is_over_quota_gives_way(mixed):
    mixed.put_project("vision", {"limit": {"L4": 0.5, "T4": 1}})
    assert profiles(mixed.claim("a", L4_ELSE_T4 | {"project": "vision"})) == ["T4-16Q"]
    with pytest.raises(Conflict) as refusal:
        mixed.claim("b", L4_ELSE_T4 | {"project": "vision"})
    assert refusal.value.code == "over_quota"


def test_a_request_waits_for_any_of_its_choices(mixed):
    claims = mixed.claim_all(named(3, L4_ELSE_T4))
    assert mixed.request("job", {"claims": [{"name": "late", **L4_ELSE_T4}]}).state == "waiting"
    mixed.release(next(claim.name for claim in claims if claim.host == "t4"))
    assert profiles(mixed.get_claim("late")) == ["T4-16Q"]


def test_a_place_that_an_earlier_turn_found_keeps_its_choice(memory, mixed):
    devices = [DeviceSpec(any_of=["H200", "T4-4Q"], count=2), DeviceSpec(min_memory_mb=8000, series=["Q"])]
    spec = ClaimSpec(devices=devices)
    (request,) = memory.run(lambda turn: requests_of(turn, [("a", spec)]))
    placed = memory.fleet.claims[mixed.claim("a", spec).uuid]
    assert claim_with(request, placed.holding).demand == placed.demand


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ({}, "exactly one of"),
        ({"profile": "T4-4Q", "any_of": ["L4"]}, "exactly one of"),
        ({"any_of": []}, r"devices\[0\].any_of"),
        ({"any_of": [{"profile": "L4", "count": 0}]}, "count"),
        ({"min_memory_mb": 0}, "min_memory_mb"),
        ({"min_memory_mb": 1, "series": ["Z"]}, "not one of C, Q, MIG, whole"),
        ({"profile": "T4-4Q", "series": ["Q"]}, "narrows"),
    ],
)
def test_bad_requests_are_refused(mixed, device, words):
    with pytest.raises(InvalidInput, match=words):
        mixed.claim("a", asking(**device))


def test_a_group_expects_totals_only_of_named_profiles(fleet):
    with pytest.raises(InvalidInput, match="give `members`"):
        fleet.put_group("g", {"policy": "affinity", "expect": {"devices": L4_ELSE_T4["devices"]}})


def test_a_whole_card_has_the_memory_that_its_model_has_now(fleet):
    def define(profile):
        fleet.put_model("Acme", {"modes": {"equal": {"slots": 1, "profiles": {profile: {"size": 1}}}}})

    def fits():
        with suppress(NoFit):
            return (
                fleet.claim("v", {**vm(), "devices": [{"min_memory_mb": 40_000}]}, dry_run=True).host == "h"
            )
        return False

    define("Acme-16GB")
    fleet.put_host("h", host(cards=[card("Acme", mode="passthrough")]))
    assert not fits()
    define("Acme-48GB")
    assert fits()
    define("Acme-16GB")
    assert not fits()
