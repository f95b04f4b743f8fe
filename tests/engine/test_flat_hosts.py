"""A host with one provider skips the solver, and must fit just as it would have."""

import random
from contextlib import suppress

from msgspec.structs import replace

from earmark import NoFit
from earmark.core.fit import tree
from earmark.core.fit.budget import Budget
from earmark.core.model import NOWHERE, Demand, Part
from tests.support.fleets import cards, host, vm

PROFILES = [None, None, "A100-5C", "A100-20C", "3g.20gb", "1g.5gb"]


def restocked(chance, provider):
    limits = {"min_unit": (1, 1, 2), "max_unit": (3, 99, 99), "step_size": (1, 1, 2), "reserved": (0, 0, 12)}
    inventories = {
        name: replace(inventory, **{limit: chance.choice(values) for limit, values in limits.items()})
        for name, inventory in provider.inventories.items()
    }
    return replace(provider, inventories=inventories)


def some_demand(chance):
    odds = {"DISK_GB": 0.05, "MEMORY_MB": 0.7, "VCPU": 0.7}
    amounts = tuple((name, chance.randint(1, 6)) for name in odds if chance.random() < odds[name])
    profile = chance.choice(PROFILES)
    return Demand((Part("", amounts, ((profile, chance.randint(1, 2)),) if profile else ()),))


def test_the_fits_are_the_solvers(memory, fleet, monkeypatch):
    chance, books, fitted = random.Random(1), memory.fleet, 0
    for n in range(9):
        fleet.put_host(f"h{n}", host(16, 64, cards=cards(n % 3, mode=("equal", "mixed", "mig")[n // 3])))
    for n in range(30):
        with suppress(NoFit):
            fleet.claim(f"vm{n}", vm(chance.randint(1, 4), 4, chance.choice(PROFILES), policy="spread"))
    for _ in range(1000):
        root, demand = chance.choice(list(books.trees)), some_demand(chance)
        books.put(restocked(chance, books.providers[root]))
        credit = chance.choice([NOWHERE, *(claim.holding for claim in books.claims_on(root))])
        assert tree._is_plain(demand)
        quick = list(tree.fits(books, books.host(root), demand, Budget(), credit=credit))
        with monkeypatch.context() as patch:
            patch.setattr(tree, "_is_plain", lambda demand: False)
            assert list(tree.fits(books, books.host(root), demand, Budget(), credit=credit)) == quick
        fitted += bool(quick)
    assert 100 < fitted < 900
