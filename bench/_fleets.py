"""Large fleets and the churn that they live under.

A block of hosts is filled through the real search and then copied under new names, which takes a fraction of
the time that a million claims would.
"""

import random
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

import msgspec

from earmark import NoFit
from earmark.core.model import KINDS, CardModel, Change, Claim, Event, Record
from earmark.ledger.store import Commit, Head, Store
from earmark.ledger.store.archive import Retention
from tests.support.fleets import cards, host, vm
from tests.support.memory import MemoryLedger

BLOCK_HOSTS, CLAIMS_ON_A_HOST = 200, 10
GROUPS = [
    {"policy": "anti-affinity"},
    {"policy": "anti-affinity"},
    {"policy": "anti-affinity", "hard": False},
    {"policy": "anti-affinity", "scope": "rack", "max_per_domain": 2},
    {"policy": "affinity", "scope": "rack", "hard": False},
]
_BLOCK_GROUPS, _BATCH = 100, 32
_CPU_SHAPES = [vm(vcpu, vcpu * ratio * 1024) for vcpu in (2, 4, 8, 16) for ratio in (2, 4, 8)]
_GPU_SHAPES = [
    *(vm(size // 2, size * 2048, f"A100-{size}C") for size in (5, 10, 20, 40)),
    *(vm(size // 2, size * 2048, f"L40S-{size}Q") for size in (4, 8, 12, 24)),
    vm(8, 32768, "3g.20gb"),
    vm(4, 16384, "1g.5gb"),
    vm(16, 65536, "A100-20C", 2),
]
_CARDS = [
    cards(8, vfs=16),
    cards(8, "L40S", vfs=16, mode="mixed"),
    cards(8, vfs=16),
    cards(8, vfs=16, mode="mig"),
]
_UUID = re.compile(rb"[0-9a-f]{8}(?=-0000-4000-8000-)")


def request(chance: random.Random, blocks: int) -> dict:
    """One of 23 shapes. A quarter have GPUs, and three in ten are in a group."""
    spec = chance.choice(_GPU_SHAPES if chance.random() < 0.25 else _CPU_SHAPES)
    if chance.random() < 0.3:
        return spec | {"groups": [f"g{chance.randrange(_BLOCK_GROUPS)}@{chance.randrange(blocks)}@"]}
    return spec


def claim_names(hosts: int) -> list[str]:
    return [
        f"vm{n}@{block}@"
        for block in range(hosts // BLOCK_HOSTS)
        for n in range(BLOCK_HOSTS * CLAIMS_ON_A_HOST)
    ]


def build(database: Path, hosts: int, *, full: bool = False) -> None:
    """Ten claims to a host, with history, and 8 GPUs on every fourth. A `full` one has few CPUs to spare."""
    store, block = Store.open(str(database)), _block(full)
    head, _ = store.load()
    for first in range(0, hosts // BLOCK_HOSTS, 10):
        numbers = range(first, min(first + 10, hosts // BLOCK_HOSTS))
        records = [record for number in numbers for record in _copy(block, number)]
        events = [_claimed(record) for record in records if isinstance(record, Claim)]
        head = _commit(store, head, [Change(r.kind, r.key, r) for r in records], events)
        store.archive.trim(1.0, Retention(log_revisions=0, log_seconds=0))
    # The log of a server that has been busy for a while, so that compaction has work from the start.
    batch = [Change(r.kind, r.key, r) for r in _copy(block, 0) if isinstance(r, Claim)][:_BATCH]
    for _ in range(Retention().log_revisions):
        head = _commit(store, head, batch, [])
    store.close()


def _claimed(claim: Claim) -> Event:
    return Event(claim.uuid, claim.label, 0.0, "admin", "claimed", "32768 MEMORY_MB, 8 VCPU on h100@100@")


def _commit(store: Store, head: Head, changes: list[Change], events: list[Event]) -> Head:
    commit = Commit(head, changes, events, [], 0.0, str(uuid.uuid4()))
    assert store.confirm(head, commit, []).stands
    return commit.head


def _block(full: bool) -> list[Record]:
    memory, chance = MemoryLedger(), random.Random(1)
    client = memory.client
    specs = {
        f"h{n}@0@": host(112, 1 << 19, labels={"rack": f"r{n // 20}@0@"})
        if n % 4
        else host(128, 1 << 20, labels={"rack": f"r{n // 20}@0@"}, cards=_CARDS[n // 4 % len(_CARDS)])
        for n in range(BLOCK_HOSTS)
    }
    for name, spec in specs.items():
        client.put_host(name, spec)
    for n in range(_BLOCK_GROUPS):
        client.put_group(f"g{n}@0@", GROUPS[n % len(GROUPS)])
    placed = 0
    while placed < BLOCK_HOSTS * CLAIMS_ON_A_HOST:
        try:
            client.claim(f"vm{placed}@0@", request(chance, 1) | {"policy": "spread"})
            placed += 1
        except NoFit:
            continue
    for name, spec in specs.items() if full else ():
        vcpu = client.get_host(name).used["VCPU"] + chance.randrange(2)
        client.put_host(name, spec | {"resources": spec["resources"] | {"VCPU": vcpu}})
    return memory.fleet.records()


def _copy(block: list[Record], number: int) -> Iterator[Record]:
    for record in block:
        if number == 0 or not isinstance(record, CardModel):
            text = msgspec.json.encode(record).replace(b"@0@", b"@%d@" % number)
            yield msgspec.json.decode(_UUID.sub(b"%08x" % number, text), type=KINDS[record.kind])
