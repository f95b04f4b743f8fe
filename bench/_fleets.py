"""Large fleets of hosts that all differ, and the churn that they live under.

A block of hosts is filled through the real search and then copied under new names, which takes a fraction of
the time that a million claims would. Each copy of a host gets an amount of memory of its own.
"""

import random
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench import _varied
from earmark import NoFit
from earmark.core.model import KINDS, CardModel, Change, Claim, Event, Provider, Record
from earmark.ledger.store import Commit, Head, Store
from earmark.ledger.store.archive import Retention
from tests.support.fleets import cards, host, vm
from tests.support.memory import MemoryLedger

BLOCK_HOSTS, CLAIMS_ON_A_HOST = 1000, 10
GROUPS = [
    {"policy": "anti-affinity"},
    {"policy": "anti-affinity"},
    {"policy": "anti-affinity", "hard": False},
    {"policy": "anti-affinity", "scope": "rack", "max_per_domain": 2},
    {"policy": "affinity", "scope": "rack", "hard": False},
]
_BLOCK_GROUPS, _BATCH = 500, 32
_SIZES = _varied.request_sizes(random.Random(1))
_GPUS = [
    *((f"A100-{size}C", 1) for size in (5, 10, 20, 40)),
    *((f"L40S-{size}Q", 1) for size in (4, 8, 12, 24)),
    ("3g.20gb", 1),
    ("1g.5gb", 1),
    ("A100-20C", 2),
]
_MEMORY_ADDED = 4096
_CARDS = [
    cards(8, vfs=16),
    cards(8, "L40S", vfs=16, mode="mixed"),
    cards(8, vfs=16),
    cards(8, vfs=16, mode="mig"),
]
_UUID = re.compile(rb"[0-9a-f]{8}(?=-0000-4000-8000-)")


def request(chance: random.Random, blocks: int) -> dict:
    """One of 1,000 sizes. A quarter have GPUs of one of 11 sorts, and three in ten are in a group."""
    spec = vm(*chance.choice(_SIZES), *(chance.choice(_GPUS) if chance.random() < 0.25 else ()))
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
    for first in range(0, hosts // BLOCK_HOSTS, 2):
        numbers = range(first, min(first + 2, hosts // BLOCK_HOSTS))
        records = [record for number in numbers for record in _copy(block, number)]
        events = [_claimed(record) for record in records if isinstance(record, Claim)]
        head = _commit(store, head, [Change(r.kind, r.key, r) for r in records], events)
        store.archive.trim(1.0, Retention(log_revisions=0, log_seconds=0))
    # The log of a server that has been busy for a while, so that compaction has work from the start.
    batch = [Change(r.kind, r.key, r) for r in _copy(block, 0) if isinstance(r, Claim)][:_BATCH]
    for _ in range(Retention().log_revisions):
        head = _commit(store, head, batch, [])
    store.close()


def store_records(database: Path, records: list[Record]) -> None:
    store = Store.open(str(database))
    head, _ = store.load()
    for first in range(0, len(records), 10_000):
        head = _commit(store, head, [Change(r.kind, r.key, r) for r in records[first : first + 10_000]], [])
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
        f"h{n}@0@": host(
            *_varied.host_size(chance),
            labels={"rack": f"r{n // 20}@0@"},
            cards=[] if n % 4 else _CARDS[n // 4 % len(_CARDS)],
        )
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
    chance = random.Random(number)
    for record in block:
        if isinstance(record, Provider):
            memory = record.inventories["MEMORY_MB"]
            memory = replace(memory, total=memory.total + chance.randrange(_MEMORY_ADDED))
            record = replace(record, inventories=record.inventories | {"MEMORY_MB": memory})
        if number == 0 or not isinstance(record, CardModel):
            text = msgspec.json.encode(record).replace(b"@0@", b"@%d@" % number)
            yield msgspec.json.decode(_UUID.sub(b"%08x" % number, text), type=KINDS[record.kind])
