"""Gangs so tight that only solving for counts places them."""

import random
from itertools import chain

import pytest

from earmark import NoFit
from earmark.core.place import filling, program
from earmark.core.place.count_model import Counts
from tests.engine.planted import faults_in, planted
from tests.support.fleets import cards, host, vm

ONE_RACK = {"name": "rack", "policy": "affinity", "scope": "rack"}


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    """Only steps and nodes end a program here, so a busy machine gives the same answers."""
    monkeypatch.setattr(program, "_MOST_SECONDS", 600)
    monkeypatch.setattr(program, "_MOST_SECONDS_IN_HASTE", 600)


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

    def watched(counts, budget, keeping, **how):
        loads = solve(counts, budget, keeping, **how)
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

    def only_from_nothing(counts, budget, keeping, **how):
        starts.append(len(keeping))
        if keeping:
            budget.spend(budget.left + 1)
        return solve(counts, budget, keeping, **how)

    monkeypatch.setattr(Counts, "solve", only_from_nothing)
    fill_exactly(fleet, 0, 1)
    assert starts[0] > starts[-1] == 0


def test_hopeless_racks_leave_a_start_for_the_rack_that_fits_exactly(fleet, left_to_solve):
    """Twenty racks look roomy in total, but each of their hosts takes only three."""
    dice = random.Random(4)
    roles = [(dice.randint(20, 26), dice.randint(2000, 2600)) for _ in range(9)]
    sizes = [dice.choices(roles, k=4) for _ in range(64)]
    hosts = {f"r{rack}": [(79, 90000), (900, 7900)] * 32 for rack in range(20)}
    hosts["good"] = [(sum(v for v, _ in some), sum(m for _, m in some)) for some in sizes]
    specs = [
        {"name": f"{rack}-{n}", **host(*size, labels={"rack": rack})}
        for rack, some in hosts.items()
        for n, size in enumerate(some)
    ]
    fleet.apply({"hosts": specs, "groups": [ONE_RACK]})
    gang = [{"name": f"c{n}", **vm(*size, groups=["rack"])} for n, size in enumerate(chain(*sizes))]
    assert all(claim.host.startswith("good") for claim in fleet.claim_all(gang))
    assert left_to_solve.count(None) >= 20
    assert left_to_solve[-1] <= len(roles)


def test_hosts_keep_their_loads_when_one_turns_out_not_to_take_its_own(fleet, left_to_solve):
    """Counting does not know that a card has one profile at a time, and the first solution mixes them."""
    gang = planted(177, 256, 768)
    fleet.apply(gang.fleet)
    granted = fleet.claim_all(gang.claims)
    assert faults_in(gang, granted) == []
    assert len(left_to_solve) > 1
    assert left_to_solve[-1] < len({claim.host for claim in granted}) / 2


def test_sets_that_share_no_host_get_a_start_too(fleet, left_to_solve):
    dice = random.Random(3)
    sizes = [dice.choices([8, 12, 20], k=3) for _ in range(48)]
    hosts = [{"name": f"h{n}", **host(sum(some) + dice.randint(0, 3))} for n, some in enumerate(sizes)]
    fleet.apply({"hosts": hosts, "groups": [{"name": "sets", "policy": "partition"}]})
    gang = [
        {"name": f"c{n}-{at}", **vm(size, groups=["sets"], partitions={"sets": f"s{n % 3}"})}
        for n, some in enumerate(sizes)
        for at, size in enumerate(some)
    ]
    assert len(fleet.claim_all(gang)) == len(gang)
    assert fleet.violations() == []
    assert left_to_solve[-1] <= 9


def test_counts_that_are_made_again_see_none_of_the_claims_that_were_only_tried(fleet):
    """Most hosts of this gang are filled, and emptied again when the loads of two others are given up."""
    gang = planted(528)
    fleet.apply(gang.fleet)
    assert faults_in(gang, fleet.claim_all(gang.claims)) == []


def test_a_load_that_was_given_up_in_haste_is_tried_in_full_before_any_refusal(fleet, monkeypatch):
    """One try is too few for any load here, and nothing comes after the counts."""
    monkeypatch.setattr(filling, "_SPARE_TRIES", -1)
    monkeypatch.delattr("earmark.core.place.placer.try_everything")
    fleet.apply({"hosts": [{"name": f"h{n}", **host(64)} for n in range(2)]})
    gang = [{"name": f"c{n}", **vm(size)} for n, size in enumerate([30, 30, 17, 17, 17, 17])]
    assert len(fleet.claim_all(gang)) == 6
