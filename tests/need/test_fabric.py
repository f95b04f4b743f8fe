"""NVSwitch partitions and bridges."""

import pytest

from earmark import InvalidInput, NoFit
from tests.need.boards import H100, PARTITIONS, address, asking, board, bridged, modules, occupy, whole
from tests.support.fleets import card, cards, host, race, vm


def test_six_free_cards_are_no_partition_of_four(fleet):
    fleet.put_host("h1", board())
    occupy(fleet, "h1", {1, 5})
    with pytest.raises(NoFit) as refusal:
        fleet.claim("a", vm(gpu=H100, count=4))
    assert f"h1 has no free set of linked cards for 4 {H100}" in refusal.value.detail
    assert refusal.value.hint == f"Ask for 2 {H100}, and it fits on h1."


def test_two_free_cards_that_are_no_partition_are_refused(fleet):
    fleet.put_host("h1", board())
    occupy(fleet, "h1", {3, 4, 5, 6, 7, 8})
    for fields in ({}, {"host": "h1"}):
        with pytest.raises(NoFit):
            fleet.claim("a", vm(gpu=H100, count=2, **fields))


@pytest.mark.parametrize("policy", ["pack", "best-fit", "spread"])
def test_one_gpu_breaks_no_further_pair_or_half(fleet, policy):
    fleet.put_host("h1", board())
    occupy(fleet, "h1", {1})
    claim = fleet.claim("a", vm(gpu=H100, policy=policy))
    assert (modules(claim), claim.fabric_set) == ([3], "9")


def test_four_together_fit_after_four_singles(fleet):
    fleet.put_host("h1", board())
    for n in range(4):
        fleet.claim(f"small-{n}", vm(gpu=H100))
    claim = fleet.claim("large", vm(gpu=H100, count=4))
    assert tuple(modules(claim)) == PARTITIONS[int(claim.fabric_set)]


@pytest.mark.parametrize("policy", ["pack", "best-fit"])
def test_a_small_claim_goes_to_the_host_where_it_breaks_least(fleet, policy):
    for name, taken in (("half", {1, 2, 3, 4}), ("empty", set()), ("odd", {1})):
        fleet.put_host(name, board())
        occupy(fleet, name, taken)
    hosts = [fleet.claim(f"vm-{n}", vm(gpu=H100, count=n, policy=policy)).host for n in (1, 2, 8)]
    assert hosts == ["odd", "odd", "empty"]


def test_a_claim_joins_the_board_that_is_least_likely_to_empty(fleet):
    for name in ("one-vm", "two-vms"):
        fleet.put_host(name, board())
    fleet.claim("large", vm(gpu=H100, count=4, host="one-vm"))
    occupy(fleet, "two-vms", {1, 3})
    assert fleet.claim("a", vm(gpu=H100, count=4)).host == "two-vms"


def test_a_count_that_no_set_has_is_told_which_would_do(fleet):
    fleet.put_host("h1", board())
    for spec in (vm(gpu=H100, count=3), asking(min_memory_mb=80000, count=3)):
        with pytest.raises(NoFit) as refusal:
            fleet.claim("a", spec)
        assert "its sets have 1, 2, 4 or 8 cards" in refusal.value.detail
        assert f"4 {H100}" in refusal.value.hint


def test_whole_cards_of_several_entries_are_one_set_and_a_nic_is_no_part_of_it(fleet):
    spec = board()
    spec["cards"].append(card("ConnectX-7", 0x20, mode="passthrough"))
    fleet.put_host("h1", spec)
    occupy(fleet, "h1", {1})
    devices = [{"profile": H100}, {"profile": "ConnectX-7"}, {"any_of": ["L4", H100], "count": 3}]
    assert fleet.claim("a", {"devices": devices}).fabric_set == "2"


def test_linked_cards_share_a_bridge(fleet):
    fleet.put_host("h1", bridged())
    fleet.put_host("plain", whole(4, "A100-80GB"))
    fleet.claim("one", vm(gpu="A100-80GB", host="h1"))
    pair = asking(profile="A100-80GB", count=2, linked=True)
    assert fleet.claim("pair", pair).fabric_set == "CD"
    with pytest.raises(NoFit) as refusal:
        fleet.claim("another", pair)
    assert "plain has no linked cards" in refusal.value.detail
    assert refusal.value.hint == "Drop linked, and it fits on plain."
    with pytest.raises(NoFit):
        fleet.claim("another", pair | {"host": "plain"})


def test_bridges_are_preferred_and_not_required(fleet):
    fleet.put_host("h1", bridged(6))
    singles = [fleet.claim(f"s{n}", vm(gpu="A100-80GB")).name for n in range(4)]
    fleet.release(singles[0])
    fleet.release(singles[2])
    assert fleet.claim("first", vm(gpu="A100-80GB", count=2)).fabric_set == "EF"
    assert fleet.claim("second", vm(gpu="A100-80GB", count=2)).fabric_set is None


def test_more_cards_than_a_bridge_joins_come_in_whole_pairs(fleet):
    fleet.put_host("h1", bridged(8))
    fleet.claim("one", vm(gpu="A100-80GB"))
    taken = {device.card for device in fleet.claim("four", vm(gpu="A100-80GB", count=4)).devices}
    assert sorted(len(taken & set(pair)) for pair in bridged(8)["fabric"]["sets"].values()) == [0, 0, 2, 2]


def test_each_linked_entry_has_its_own_set(fleet):
    fleet.put_host("h1", bridged())
    pair = {"profile": "A100-80GB", "count": 2, "linked": True}
    assert len(fleet.claim("a", {"devices": [pair, pair]}).devices) == 4


def test_many_linked_entries_are_settled_within_the_search_limit(fleet):
    fleet.put_host("h1", bridged(8))
    pair = {"profile": "A100-80GB", "count": 2, "linked": True}
    with pytest.raises(NoFit):
        fleet.claim("a", {"devices": [pair] * 60, "host": "h1"})
    assert len(fleet.claim("a", {"devices": [pair] * 4}).devices) == 8


def test_vgpus_can_be_linked_and_slices_keep_pairs_whole(fleet):
    fleet.put_host("h1", bridged(mode="equal"))
    fleet.claim("a", vm(gpu="A100D-40C"))
    fleet.claim("b", vm(gpu="A100D-20C"))
    assert fleet.claim("c", asking(profile="A100D-80C", count=2, linked=True)).fabric_set == "CD"


def test_a_batch_fills_a_board_exactly(fleet):
    fleet.put_host("h1", board())
    batch = [{"name": f"vm{at}", **vm(gpu=H100, count=n)} for at, n in enumerate((1, 2, 1, 4))]
    for claim in fleet.claim_all(batch):
        assert tuple(modules(claim)) == PARTITIONS[int(claim.fabric_set)]


def test_a_move_and_a_resize_take_sets(fleet):
    for name in ("h1", "h2"):
        fleet.put_host(name, board())
    occupy(fleet, "h2", {1, 5})
    before = fleet.claim("a", vm(gpu=H100, count=2, host="h1"))
    grown = fleet.move("a", {"devices": [{"profile": H100, "count": 4}]}).move
    assert grown.host == "h1"
    assert set(modules(before)) < set(modules(grown))
    assert tuple(modules(grown)) == PARTITIONS[int(grown.fabric_set)]
    fleet.confirm_move("a")
    with pytest.raises(NoFit):
        fleet.move("a")
    with pytest.raises(NoFit):
        fleet.move("a", {"devices": [{"profile": H100, "count": 3}]})


def test_capacity_and_plans_count_sets(fleet):
    for name in ("h1", "h2"):
        fleet.put_host(name, board())
        occupy(fleet, name, {1, 5})
    counts = [fleet.capacity({"shape": vm(gpu=H100, count=n)}) for n in (1, 2, 3, 4)]
    assert [(each.count, each.exact) for each in counts] == [(12, True), (4, True), (0, True), (0, True)]
    plan = fleet.plan({"goal": "make-room", "claim": vm(gpu=H100, count=4)})
    assert len(plan.moves) == 1


def test_a_claim_that_was_placed_before_the_fabric_was_known_is_a_violation(fleet):
    fleet.put_host("h1", board(fabric=None))
    fleet.claim("a", vm(gpu=H100, count=3))
    fleet.put_host("h1", board())
    (violation,) = fleet.violations()
    assert violation.claims == ["a"]
    assert "are not one of its sets" in violation.detail
    assert modules(fleet.move("a", {"resources": {"VCPU": 2}}).move) == modules(fleet.get_claim("a"))


def test_a_repair_moves_such_a_claim_onto_a_set(fleet):
    fleet.put_host("h1", board(fabric=None))
    fleet.claim("a", vm(gpu=H100, count=2))
    crossed = {"strict": True, "sets": {"x": [address(5), address(1)], "y": [address(7), address(2)]}}
    for name in ("h1", "h2"):
        fleet.put_host(name, board(fabric=crossed))
    assert [move.claim for move in fleet.plan({"goal": "repair"}).moves] == ["a"]


def test_a_claim_leaves_a_cordoned_card_with_its_whole_set(fleet):
    fleet.put_host("h1", board())
    before = fleet.claim("a", vm(gpu=H100, count=2))
    fleet.update_card("h1", before.devices[0].card, state="cordoned")
    after = fleet.move("a", {"host": "h1"}).move
    assert tuple(modules(after)) == PARTITIONS[int(after.fabric_set)]
    assert not set(modules(after)) & set(modules(before))


def test_a_fabric_is_read_back_and_removed(fleet):
    assert fleet.put_host("h1", board()).fabric.sets["3"] == [address(1), address(3)]
    assert fleet.put_host("h1", fleet.get_host("h1")).fabric.strict
    assert fleet.put_host("h1", board(fabric=None)).fabric is None


@pytest.mark.parametrize(
    ("fabric", "words"),
    [
        ({"sets": {"x": ["0000:99:00.0"]}}, "Its cards are 0000:41:00.0 and 0000:42:00.0"),
        ({"sets": {"x": ["0000:41:00.0", "0000:41:00.0"]}}, "given twice"),
        ({"sets": {"x": []}}, "fabric.sets"),
        ({"strict": True, "sets": {}}, "at least one set"),
    ],
)
def test_a_bad_fabric_is_refused(fleet, fabric, words):
    with pytest.raises(InvalidInput, match=words):
        fleet.put_host("h1", host(cards=cards(2), fabric=fabric))


def test_racing_claims_never_split_a_partition(embedded):
    for name in ("h1", "h2"):
        embedded.put_host(name, board())
    counts = [1, 2, 4, 1, 8, 2, 1, 4, 2, 1] * 2
    granted, refused = race(
        [lambda at=at, n=n: embedded.claim(f"vm{at}", vm(gpu=H100, count=n)) for at, n in enumerate(counts)]
    )
    taken = [(claim.host, module) for claim in granted for module in modules(claim)]
    assert refused
    assert len(taken) == len(set(taken)) == 16
    assert all(tuple(modules(claim)) == PARTITIONS[int(claim.fabric_set)] for claim in granted)
