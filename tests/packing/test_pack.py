"""What the default policy does with what it has learnt, and where it has learnt nothing."""

import gc
import itertools
import random

import numpy as np
import pytest

from earmark import NoFit, limits
from earmark.core.index import HostIndex
from earmark.core.model import Claim, Demand, Fleet, Holding, Part
from earmark.core.model.request import ClaimRequest
from earmark.core.place.ranked import ranks
from earmark.core.ranking.forecast import Forecast
from earmark.core.ranking.free_room import FreeRoom, Piece, Pool, PoolState, Shape
from earmark.core.ranking.mix import Mix
from earmark.core.ranking.packing import Pack
from tests.support.fleets import add_hosts, cards, host, vm

SHARE = "CUSTOM_GPU_MILLI"


def gpu_host(gpus, vcpu=64):
    return host(vcpu, children={f"gpu{n}": {"resources": {SHARE: 1000}} for n in range(gpus)})


def share(amount, vcpu=1, count=1, **fields):
    return vm(vcpu, parts={f"gpu{n}": {"resources": {SHARE: amount}} for n in range(count)}, **fields)


def teach(fleet, *specs, times=32):
    """Have each asked for, and refused, so that the fleet stays as it is."""
    for spec in specs * times:
        with pytest.raises(NoFit):
            fleet.claim("lesson", {**spec, "traits": ["CUSTOM_NOWHERE"]})


def gpu_of(claim):
    return next(name for name, amounts in claim.allocations.items() if SHARE in amounts)


@pytest.mark.parametrize(
    ("spec", "asked", "on_a_host"),
    [
        (host(16), vm(4), 4),
        (gpu_host(2), share(250), 8),
        (host(cards=cards(2)), vm(gpu="A100-10C"), 8),
        (host(cards=cards(2, mode="mig")), vm(gpu="2g.10gb"), 6),
    ],
    ids=["cpu", "shares", "vgpu", "mig"],
)
def test_one_host_and_one_card_fill_before_the_next(fleet, spec, asked, on_a_host):
    add_hosts(fleet, 3, spec)
    claims = [fleet.claim(f"vm{n}", asked) for n in range(3 * on_a_host)]
    assert [claim.host for claim in claims] == [f"h{n // on_a_host + 1}" for n in range(len(claims))]
    places = [(*claim.allocations, *(device.card for device in claim.devices)) for claim in claims]
    assert places == sorted(places, key=places.index)


def test_the_largest_hosts_stay_empty_while_another_will_do(fleet):
    add_hosts(fleet, 2, host(64, 65536))
    fleet.claim("first", vm(1, 32768, host="h2"))
    teach(fleet, vm(4, 2048))
    assert fleet.claim("hungry", vm(1, 16384)).host == "h2"


def test_small_vms_do_not_eat_the_only_host_for_large_ones(fleet):
    fleet.put_host("small", host(8))
    fleet.put_host("large", host(128))
    fleet.claim("first", vm(2, host="large"))
    assert fleet.claim("second", vm(2)).host == "small"
    assert fleet.claim("third", vm(126)).host == "large"


def test_a_used_card_comes_before_an_empty_one_on_a_fuller_host(fleet):
    add_hosts(fleet, 2, gpu_host(4))
    for n in range(3):
        fleet.claim(f"whole{n}", share(1000, host="h1"))
    fleet.claim("half", share(500, host="h2"))
    teach(fleet, share(500), times=300)
    assert fleet.claim("other half", share(500)).host == "h2"


@pytest.mark.parametrize(("spells", "chosen"), [(0, "h2"), (2, "h1")], ids=["growing", "steady"])
def test_a_nearly_empty_host_is_left_to_drain_once_the_fleet_is_steady(fleet, spells, chosen):
    add_hosts(fleet, 2, gpu_host(8))
    for n in range(7):
        fleet.claim(f"whole{n}", share(1000, host="h1"))
    fleet.claim("most", share(700, host="h2"))
    teach(fleet, *[share(700)] * 40, share(300), share(1000, count=8), times=1 + 2 * spells)
    assert fleet.claim("the rest", share(300)).host == chosen


def test_a_hole_is_worth_what_several_sizes_fill_together(fleet):
    pool, forecast = Pool(SHARE, 1000), Forecast()
    forecast.follow(Mix([Shape(1, 1, (Piece(SHARE, amount),)) for amount in (300, 500)], 0))
    assert forecast.worth[PoolState(pool, 800)] > forecast.worth[PoolState(pool, 799)] + 0.15
    assert forecast.worth[PoolState(pool, 299)] == 0


@pytest.mark.parametrize("pinned", [{}, {"host": "h1"}], ids=["free", "pinned"])
def test_a_share_leaves_the_hole_that_the_mix_can_fill(fleet, pinned):
    fleet.put_host("h1", gpu_host(2))
    tight, loose = (gpu_of(fleet.claim(f"vm{n}", share(n, policy="best-fit"))) for n in (600, 500))
    teach(fleet, share(400))
    assert gpu_of(fleet.claim("small", share(100, **pinned))) == loose
    assert gpu_of(fleet.claim("by best-fit", share(100, policy="best-fit"))) == tight


def test_a_share_that_has_gaps_to_spare_leaves_a_scarcer_gap_alone(fleet):
    fleet.put_host("h1", gpu_host(2))
    used = gpu_of(fleet.claim("first", share(650)))
    # Only a 320 makes good use of this gap, and every 810 leaves one that would do for a 160.
    teach(fleet, *map(share, (810, 810, 810, 650, 320, 160)), times=6)
    assert gpu_of(fleet.claim("small", share(160))) != used


@pytest.mark.parametrize(("count", "chosen"), [(1, "large"), (8, "small")])
def test_a_hungry_request_spares_an_empty_large_host_if_the_mix_needs_it(fleet, count, chosen):
    fleet.put_host("large", gpu_host(8, 160))
    fleet.put_host("small", gpu_host(4, 58))
    teach(fleet, share(1000, 16), share(1000, 16 * count, count), times=4)
    assert fleet.claim("hungry", share(1000, 20)).host == chosen


@pytest.mark.parametrize(
    ("usual", "card"), [("L40S-24Q", "tight"), ("L40S-4Q", "tight"), ("L40S-16Q", "loose")]
)
def test_a_vgpu_spares_the_slots_that_the_mix_wants(fleet, usual, card):
    layout = {"slots": 48, "pooled": True, "profiles": {f"L40S-{n}Q": {"size": n} for n in (4, 16, 24, 32)}}
    for name, held in (("tight", "L40S-32Q"), ("loose", "L40S-24Q")):
        fleet.put_host(name, host(cards=cards(1, "pooled", mode="mixed", layout=layout)))
        fleet.claim(name, vm(gpu=held, host=name))
    teach(fleet, vm(gpu=usual))
    assert fleet.claim("small", vm(gpu="L40S-4Q")).host == card


def test_a_mig_slice_takes_the_slot_that_the_mix_cannot_use(fleet):
    fleet.put_host("h1", host(cards=cards(1, mode="mig")))
    teach(fleet, vm(gpu="2g.10gb"))
    assert fleet.claim("small", vm(gpu="1g.5gb")).devices[0].start == 6
    for n in range(3):
        fleet.claim(f"usual{n}", vm(gpu="2g.10gb"))


def test_cpus_are_left_beside_the_cards_that_will_need_them(fleet):
    fleet.put_host("lean", host(16, cards=cards(2)))
    fleet.put_host("rich", host(64, cards=cards(2)))
    teach(fleet, vm(8, gpu="A100-40C"))
    assert fleet.claim("no gpu", vm(12)).host == "rich"
    assert fleet.claim("hungry", vm(16, gpu="A100-40C")).host == "rich"


def test_a_vm_with_no_device_keeps_off_free_cards(fleet):
    fleet.put_host("gpu", host(cards=cards(1)))
    fleet.put_host("plain", host())
    fleet.claim("first", vm(gpu="A100-20C"))
    assert fleet.claim("second", vm()).host == "plain"


def test_room_for_the_usual_large_vm_is_kept(fleet):
    add_hosts(fleet, 2)
    fleet.claim("half", vm(32, host="h1"))
    fleet.claim("less", vm(24, host="h2"))
    teach(fleet, vm(32))
    assert fleet.claim("small", vm(8)).host == "h2"


def test_a_new_process_learns_from_the_claims_that_are_there(fleet, memory):
    add_hosts(fleet, 2)
    fleet.claim("half", vm(32, host="h1"))
    fleet.claim("less", vm(24, host="h2"))
    memory.index = HostIndex(memory.fleet)
    assert fleet.claim("small", vm(8)).host == "h2"


def churned(fleet):
    draws, names = random.Random(3), []
    for n, spec in enumerate([host(), gpu_host(2), host(cards=cards(2, mode="mig"))] * 70):
        fleet.put_host(f"h{n}", spec)
    for n in range(500):
        spec = draws.choice([vm(8, 8192), vm(2), share(300, 4), share(1000), vm(4, gpu="3g.20gb")])
        names.append(fleet.claim(f"vm{n}", spec).name)
        if draws.random() < 0.3:
            fleet.release(names.pop(draws.randrange(len(names))))


def test_cached_scores_are_those_of_each_host_scored_alone(fleet, memory):
    churned(fleet)
    index, pack = memory.index, memory.index.companion(Pack)
    for demand in {claim.demand for claim in memory.fleet.claims.values()}:
        cached = ranks(index, ClaimRequest(Claim("", Holding(None, {})), demand))
        rows = np.flatnonzero(cached < np.inf)
        assert len(rows) > 5
        assert ((cached[rows] > 0) & (cached[rows] < 1)).all()
        assert pack.scores(demand, rows) == pytest.approx(cached[rows], abs=1e-12)
        assert [pack.score(demand, row) for row in rows] == pytest.approx(cached[rows], abs=1e-12)


def test_what_hosts_have_left_survives_undo_and_changes_to_them(fleet, memory):
    churned(fleet)
    with pytest.raises(NoFit):
        fleet.claim_all([share(600, 33, name=f"all{n}") for n in range(71)])
    fleet.put_host("h0", host(512))
    fleet.put_host("h0", host(128))
    fleet.put_host("gone", gpu_host(16))
    fleet.claim("last", vm(host="h0"))
    fleet.delete_host("gone")

    def left(index):
        (room := index.companion(FreeRoom)).refresh()
        rows = {root: (*room.table[at, :2], room.cards_by_row[at].states) for root, at in index.rows.items()}
        return room.largest, rows

    assert left(memory.index) == left(HostIndex(Fleet.of(memory.fleet.records())))


@pytest.mark.parametrize("most", [1, 1023, 1024, limits.AMOUNT])
def test_scores_stay_between_0_and_1_whatever_the_amounts(fleet, memory, most):
    """Beyond that they would outweigh a soft rule."""
    fleet.put_host("h1", host(most, most, children={"gpu": {"resources": {SHARE: most}}}))
    fleet.put_host("h2", host(most, most))
    fleet.put_host("h3", {"resources": {"DISK_GB": 1}})
    pack = memory.index.companion(Pack)
    amounts = itertools.product(
        *[[(), ((name, 1),), ((name, most),)] for name in ("VCPU", "MEMORY_MB", SHARE)]
    )
    for demand in [Demand((Part("", sum(pairs, ())),)) for pairs in amounts] * 3:
        pack.observe(demand)
        assert pack.version
        scores = pack.scores(demand, np.arange(3))
        assert ((scores >= 0) & (scores <= 1)).all()


def test_a_new_mix_leaves_no_cycle_behind(fleet, memory):
    """A server does not collect what has lived long."""
    add_hosts(fleet, 2, gpu_host(2))
    pack, versions = memory.index.companion(Pack), set()
    gc.collect()
    for amount in range(10, 1000, 10):
        pack.observe(demand := Demand((Part("gpu", ((SHARE, amount),)),)))
        versions.add(pack.version)
        pack.scores(demand, np.arange(2))
    assert len(versions) > 5
    assert gc.collect() == 0


def test_shapes_that_are_no_longer_asked_for_are_forgotten():
    mix = Mix([], 0)
    for n in range(20_000):
        mix.observe(Shape(1 << n // 1000, n, ()), 1, 0)
    assert 5000 < min(shape.memory for shape in mix.weights) < 15_000


def test_hosts_in_one_state_are_solved_once(fleet, memory, monkeypatch):
    add_hosts(fleet, 300, gpu_host(2))
    solved, solve = [], Pack._scores
    monkeypatch.setattr(Pack, "_scores", lambda *given: solved.append(len(given[2])) or solve(*given))
    ranks(memory.index, ClaimRequest(Claim("", Holding(None, {})), Demand((Part("", ((SHARE, 500),)),))))
    assert solved == [1]


def test_the_version_settles_on_a_steady_mix_and_follows_a_new_one():
    pack, draws = HostIndex(Fleet()).companion(Pack), random.Random(4)

    def versions(count, most):
        seen = set()
        for _ in range(count):
            amounts = (("VCPU", draws.randint(1, 32)), (SHARE, draws.randint(1, most)))
            pack.observe(Demand((Part("gpu", amounts),)))
            seen.add(pack.version)
        return len(seen)

    assert versions(5000, 1000) < 16
    assert versions(15_000, 1000) == 1
    assert 1 < versions(8000, 100) < 9


def test_a_change_of_share_within_a_power_of_two_is_noticed():
    old, new = (Shape(4, 4096, (Piece(SHARE, amount),)) for amount in (520, 1000))
    mix = Mix([old] * 1024, 1)
    for _ in range(1024):
        mix.observe(new, 1, 1)
    assert mix.weights[new] == 1024


def test_a_fleet_that_grows_in_batches_is_not_steady(memory, fleet):
    add_hosts(fleet, 10, host(640))
    for batch in range(3):
        fleet.claim_all([{"name": f"vm{batch}-{n}", **vm()} for n in range(100)])
        assert not memory.index.companion(Pack)._mix.is_steady


def test_a_fleet_is_steady_only_while_most_requests_add_no_claim():
    mix, claims, found = Mix([], 0), 0, []
    for gain in (1, 0, 1):
        for _ in range(100):
            mix.observe(Shape(1, 1, ()), 100, claims := claims + gain)
        found.append(mix.is_steady)
    assert found == [False, True, False]


def test_only_real_requests_teach_the_mix(fleet, memory):
    add_hosts(fleet, 2)
    fleet.put_group("g", {"policy": "affinity"})
    mix, claims = memory.index.companion(Pack)._mix, [{"name": name, **vm(groups=["g"])} for name in "abc"]
    fleet.apply({"claims": claims}, dry_run=True)
    fleet.claim_all(claims, dry_run=True)
    fleet.claim("d", vm(), dry_run=True)
    assert mix._seen == 0
    fleet.apply({"claims": claims})
    assert mix._seen == 3


def of_model(model, spec):
    return spec | {"traits": [f"CUSTOM_{model}"]}


def test_a_scarce_model_is_saved_for_the_requests_that_can_use_no_other(fleet):
    fleet.put_host("scarce", of_model("A100", gpu_host(8)))
    add_hosts(fleet, 3, of_model("T4", gpu_host(8)))
    # Its used card and its fuller host would draw every request, were it not scarce.
    for n in range(8):
        fleet.claim(f"choosy{n}", of_model("A100", share(1000)))
        anywhere = [fleet.claim(f"any{n}-{k}", share(1000)).host for k in range(3)]
        assert "scarce" not in anywhere


def test_a_scarce_model_still_takes_what_fits_nowhere_else(fleet):
    fleet.put_host("scarce", of_model("A100", gpu_host(2)))
    fleet.put_host("common", of_model("T4", gpu_host(4)))
    fleet.claim("choosy", of_model("A100", share(1000)))
    assert [fleet.claim(f"any{n}", share(1000)).host for n in range(5)] == ["common"] * 4 + ["scarce"]
    fleet.apply({"hosts": [{"name": f"new{n}", **gpu_host(1)} for n in range(40)]})
    assert fleet.claim("later", share(1000)).host.startswith("new")
