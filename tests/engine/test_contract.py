"""What every rule says of hosts, held against what `take` then grants, on random fleets in random states."""

import os
import random
from collections import defaultdict
from contextlib import suppress

import msgspec
import pytest
from msgspec.structs import replace

from earmark import NoFit
from earmark.core.actions.claims import requests_of
from earmark.core.fit.signature import Signatures
from earmark.core.index import EVERY_ROW
from earmark.core.place import Placer
from earmark.core.place.roles import Role
from earmark.core.rules.contract import binding_conditions
from earmark.core.wire.claims import ClaimSpec
from tests.engine import test_against_oracle as specs
from tests.engine.oracle import Oracle
from tests.engine.test_derived_state import HOSTS, disturb
from tests.need import random_fleets
from tests.support.memory import MemoryLedger
from tests.topology import chance

MOST = 3


def granted_on(turn, request, root):
    """How many in a row, up to MOST. A named host skips the conditions, so only `take` decides."""
    mark, count = turn.fleet.mark(), 0
    while count < MOST:
        claim = replace(request.claim, uuid=turn.new_uuid(), name=f"probe {count}")
        if not Placer(turn.index, turn.new_uuid).place([replace(request, claim=claim, host=root)]):
            break
        count += 1
    turn.fleet.undo(mark)
    return count


def check(turn, spec, seen):
    index = turn.index
    (request,) = requests_of(turn, [("probe", msgspec.convert(spec | {"host": None}, ClaimSpec))])
    granted = {row: granted_on(turn, request, root) for root, row in index.rows.items()}
    conditions = binding_conditions(turn.fleet, request)
    room = Role(index, [[request]], {}).room
    signatures, alike = Signatures(turn.fleet, [request.demand] * MOST), defaultdict(list)
    for row, count in granted.items():
        for condition in conditions:
            allowed = condition.allows(index, EVERY_ROW)[row]
            assert allowed or not count, f"the mask of {condition} is too strict"
            assert condition.allows_row(index, row) == allowed
            assert not count or condition.departures(index)[row] == 0
            seen.add((condition.cause, bool(allowed)))
        assert count <= room[row], "an allowance is too small"
        host = index.host(row)
        alike[signatures.of(host), tuple(each.sees(index, host) for each in conditions)].append(count > 0)
    assert all(len(set(outcomes)) == 1 for outcomes in alike.values()), "hosts that look alike are not"
    seen.add(("twins", len(alike) < len(granted)))


@pytest.mark.parametrize("nested", [False, True], ids=["flat", "nested"])
def test_masks_allowances_and_signatures_agree_with_take(nested):
    seen = set()
    for seed in range(12):
        dice, memory = random.Random(seed), MemoryLedger()
        hosts = dict.fromkeys(HOSTS, specs.hosts(dice, nested)) | {"h3": specs.hosts(dice, nested)}
        oracle = Oracle(hosts, {name: specs.groups(dice) for name in specs.GROUPS})
        named = [[{"name": name, **spec} for name, spec in some.items()] for some in (hosts, oracle.groups)]
        memory.client.apply({"hosts": named[0], "groups": named[1]})
        for _ in range(20):
            disturb(dice, memory.client, oracle, nested)
            spec = specs.claims(dice, oracle, nested)
            memory.run(lambda turn, spec=spec: check(turn, spec, seen))
    causes = ("closed", "trait", "group", "resource", "device", "twins")
    assert seen >= {(cause, outcome) for cause in causes for outcome in (True, False)}


def test_so_do_those_of_the_rules_on_nics_and_cores():
    seen = set()
    for seed in range(200 if os.environ.get("FULL") else 8):
        dice, memory = random.Random(seed), MemoryLedger()
        twin = chance.random_host(dice)
        for name, spec in {"h1": twin, "h2": twin, "h3": chance.random_host(dice)}.items():
            memory.client.put_host(name, spec)
        for step in range(25):
            spec = chance.random_claim(dice)
            memory.run(lambda turn, spec=spec: check(turn, spec, seen))
            chance.disturb(dice, memory.client, f"vm{step}")
            assert (list(chance.faults(memory.client)), memory.client.violations()) == ([], []), seed
    assert seen >= {(cause, outcome) for cause in ("nic", "cores", "twins") for outcome in (True, False)}


def test_the_same_holds_for_needs_and_fabrics():
    seen = set()
    for seed in range(12):
        dice = random.Random(seed)
        memory = MemoryLedger()
        twin = random_fleets.host(dice, slices=True)
        for name, spec in {"h1": twin, "h2": twin, "h3": random_fleets.host(dice, slices=True)}.items():
            memory.client.put_host(name, spec)
        for serial in range(12):
            spec = random_fleets.claim(dice, slices=True)
            memory.run(lambda turn, spec=spec: check(turn, spec, seen))
            with suppress(NoFit):
                memory.client.claim(f"vm{serial}", spec | {"host": dice.choice(["h1", "h2", "h3"])})
    assert seen >= {(cause, outcome) for cause in ("device", "fabric", "twins") for outcome in (True, False)}
