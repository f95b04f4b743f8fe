"""Whatever is cached must answer as a fleet would that was loaded afresh from the same records."""

import random
from contextlib import suppress

import pytest

from earmark import Conflict, InvalidInput, NoFit, NotFound
from earmark.core.index import HostIndex
from earmark.core.model import Fleet
from tests.engine import test_against_oracle as specs
from tests.engine.oracle import Oracle
from tests.support.memory import MemoryLedger

HOSTS, CLAIMS = ["h0", "h1", "h2"], [f"vm{n}" for n in range(8)]


def disturb(dice, client, oracle, nested):
    """One call of any kind. Hardware and rules change under the claims, and previews are undone."""
    name, host, group = dice.choice(CLAIMS), dice.choice(HOSTS), dice.choice(specs.GROUPS)
    preview = {"dry_run": specs.sometimes(dice, 4)}
    calls = [
        *[lambda: client.claim(name, specs.claims(dice, oracle, nested), **preview)] * 6,
        lambda: client.move(name, specs.sizes(dice) if specs.sometimes(dice, 3) else {}, **preview),
        lambda: client.move(name, {"host": host}, **preview),
        lambda: dice.choice([client.confirm_move, client.revert_move, client.release])(name),
        lambda: client.join(name, group, force=True),
        lambda: client.leave(name, group),
        lambda: client.put_host(host, specs.hosts(dice, nested and specs.sometimes(dice, 2)), **preview),
        lambda: client.update_host(host, state=dice.choice(["up", "up", "cordoned", "down"])),
        lambda: client.delete_host(host),
        lambda: client.put_group(group, oracle.groups[group] | {"hard": specs.sometimes(dice, 2)}, **preview),
    ]
    with suppress(Conflict, InvalidInput, NotFound):
        dice.choice(calls)()


def answers(memory, probe):
    try:
        fits = bool(memory.client.claim("probe", probe, dry_run=True))
    except NoFit as refusal:
        fits = [(reason.cause, reason.hosts) for reason in refusal.reasons]
    except NotFound:
        fits = None
    censuses = map(memory.fleet.census, sorted(memory.fleet.groups.values(), key=lambda group: group.name))
    broken = {(v.kind, v.group, *v.hosts, *v.claims) for v in memory.client.violations()}
    return fits, list(memory.client.hosts()), broken, [(each.seats, each.homes) for each in censuses]


@pytest.mark.parametrize("seed", range(16))
def test_caches_follow_every_change_and_every_undo(seed):
    dice, memory, nested = random.Random(seed), MemoryLedger(), seed % 2
    oracle = Oracle(
        {name: specs.hosts(dice, nested) for name in HOSTS},
        {name: specs.groups(dice) for name in specs.GROUPS},
    )
    for name, spec in oracle.hosts.items():
        memory.client.put_host(name, spec)
    for name, spec in oracle.groups.items():
        memory.client.put_group(name, spec)
    probes = [specs.claims(dice, oracle, nested) for _ in range(3)]
    for _ in range(40):
        disturb(dice, memory.client, oracle, nested)
        fresh, records, probe = MemoryLedger(), memory.fleet.records(), dice.choice(probes)
        dice.shuffle(records)
        fresh.fleet = Fleet.of(records)
        fresh.index = HostIndex(fresh.fleet)
        fresh.new_uuid = memory.new_uuid
        assert answers(memory, probe) == answers(fresh, probe)
