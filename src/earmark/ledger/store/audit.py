"""`earmark check`: every invariant, recomputed from one snapshot of the stored rows."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection

from earmark.core.model import Claim, Fleet, Provider, Record
from earmark.core.rules import Violation, violations
from earmark.ledger.store import schema
from earmark.ledger.store.backup import rows_of
from earmark.ledger.store.entries import Head, StoreError, decode_entry, decode_record
from earmark.ledger.store.session import read_head
from earmark.ledger.store.store import Store

Records = dict[tuple[str, str], Record | None]


class Audit(NamedTuple):
    """`damage` is what Earmark never writes. `violations` can be honest, as when hardware has shrunk.

    The rules are only applied to records that have no damage.
    """

    revision: int
    records: dict[str, int]
    damage: list[str]
    violations: list[Violation]


def audit(store: Store) -> Audit:
    stored: Records = {}
    with store.backend.transaction(writing=False, lengthy=True) as connection:
        head = read_head(connection)
        damage = [*_read(connection, stored), *_log_damage(connection, head, stored)]
    fleet = Fleet.of([record for record in stored.values() if record is not None])
    damage += _damage(fleet)
    counts = Counter(kind for kind, _ in stored)
    return Audit(head.revision, dict(counts), damage, [] if damage else list(violations(fleet)))


def _read(connection: Connection, stored: Records) -> Iterator[str]:
    for kind, key, body in rows_of(connection, schema.records):
        try:
            record = stored[kind, key] = decode_record(kind, body)
        except StoreError as error:
            stored[kind, key] = None
            yield f"The {kind} {key!r} cannot be read: {error.cause}"
        else:
            if record is None or record.key != key:
                yield f"The row of the {kind} {key!r} holds something else."


def _log_damage(connection: Connection, head: Head, stored: Records) -> Iterator[str]:
    """The log must be one chain that ends at the head, and its last word on each record must be the row."""
    last = None
    logged = Records()
    for row in rows_of(connection, schema.log):
        if last is not None and last != (row.revision - 1, row.previous):
            yield f"Revision {row.revision} of the log does not follow from the one before it."
        last = Head(row.revision, row.hash)
        if not row.changes:
            logged.clear()
            continue
        try:
            logged |= {(change.kind, change.key): change.record for change in decode_entry(row.changes)}
        except (StoreError, msgspec.DecodeError, zlib.error, UnicodeError):
            logged.clear()
            yield f"Revision {row.revision} of the log cannot be read."
    if last not in (None, head):
        yield f"The head, at revision {head.revision}, is not the last entry of the log."
    for (kind, key), record in logged.items():
        if stored.get((kind, key)) != record:
            yield f"The {kind} {key!r} is not as the log last left it."


def _damage(fleet: Fleet) -> Iterator[str]:
    for provider in fleet.providers.values():
        if not _is_rooted(fleet, provider):
            yield f"The parents of provider {provider.name!r} do not lead to its root."
    for uuid in fleet.host_records.keys() - fleet.providers.keys():
        yield f"The host {uuid} has no provider."
    for uuid in fleet.agents.keys() - fleet.host_records.keys():
        yield f"The agent of {uuid} has no host."
    for claim in fleet.claims.values():
        yield from _claim_damage(fleet, claim)
    yield from _repeats("providers have the name", (provider.name for provider in fleet.providers.values()))
    yield from _repeats("claims have the name", (claim.label for claim in fleet.claims.values()))
    yield from _repeats("tokens have the name", (token.name for token in fleet.tokens.values()))
    # An mdev's uuid is unique within its host, and a move within the host keeps it at both ends.
    by_host: dict[str | None, list[str]] = {}
    for claim in fleet.claims.values():
        for host, uuid in {(end.host, device.uuid) for end in claim.ends for device in end.devices}:
            by_host.setdefault(host, []).append(uuid)
    for uuids in by_host.values():
        yield from _repeats("claims hold the device", uuids)


def _is_rooted(fleet: Fleet, provider: Provider) -> bool:
    node = provider
    seen = set()
    while node.parent is not None and node.parent in fleet.providers and node.uuid not in seen:
        seen.add(node.uuid)
        node = fleet.providers[node.parent]
    return node.parent is None and node.uuid == provider.root


def _claim_damage(fleet: Fleet, claim: Claim) -> Iterator[str]:
    about = f"Claim {claim.label!r}"
    for end in claim.ends:
        if claim.native and end.host not in fleet.host_records:
            yield f"{about} is on a host that does not exist."
        for uuid, amounts in end.allocations.items():
            if uuid not in fleet.providers:
                yield f"{about} draws on the provider {uuid}, which does not exist."
            if any(amount <= 0 for amount in amounts.values()):
                yield f"{about} holds an amount that is not positive."
    for group in claim.groups:
        if group not in fleet.groups:
            yield f"{about} is in the group {group!r}, which does not exist."
    if claim.expires_at is not None and claim.state != "held":
        yield f"{about} is {claim.state}, and has a time to expire."


def _repeats(what: str, names: Iterable[str]) -> Iterator[str]:
    return (f"{count} {what} {name!r}." for name, count in Counter(names).items() if count > 1)
