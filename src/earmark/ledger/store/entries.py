"""What passes between the ledger and the store, and how records are written down."""

import hashlib
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from earmark.core.model import KINDS, Change, Event, Group, Record
from earmark.core.model.interning import share_parts
from earmark.core.quota.accounts import Span
from earmark.errors import Unavailable


class _Row(msgspec.Struct, array_like=True, gc=False):
    """One change in the log. `old` is there only for a group that has left its project."""

    kind: str
    key: str
    body: msgspec.Raw
    old: Group | None = None


_ENTRY = msgspec.json.Decoder(list[_Row])
_RECORDS = {kind: msgspec.json.Decoder(record | None) for kind, record in KINDS.items()}
REMOVED = b"null"
# MariaDB takes no statement over 16 MiB by default, and its driver may double a value's size.
_LARGE_BYTES = 1024 * 1024
_LOGGED_BYTES = 6 * _LARGE_BYTES


class StoreError(Unavailable):
    """The database failed. With the code `outcome_unknown`, it did so while committing."""

    # The driver's own words.
    cause = ""
    # Whether another transaction was merely in the way, so that the same call is worth making again.
    lost_race = False


class Head(NamedTuple):
    """`hash` is chained through every commit, so a restore that reuses revision numbers shows."""

    revision: int
    hash: str


class Receipt(NamedTuple):
    """The answer that was given under an Idempotency-Key. `key` and `request` are digests."""

    key: str
    request: str
    status: int
    body: bytes


class Commit:
    """One batch's changes, written down. `nonce` makes its hash unlike that of any other attempt."""

    __slots__ = ("at", "base", "entry", "events", "head", "receipts", "rows", "size", "spans")

    def __init__(
        self,
        base: Head,
        changes: Sequence[Change],
        events: Sequence[Event],
        receipts: Sequence[Receipt],
        at: float,
        nonce: str,
        spans: Sequence[Span] = (),
    ) -> None:
        self.base = base
        self.events = events
        self.receipts = receipts
        self.spans = spans
        self.at = at
        self.rows = [(change.kind, change.key, msgspec.json.encode(change.record)) for change in changes]
        entry = msgspec.json.encode(_log_rows(changes, self.rows))
        digest = hashlib.blake2b(f"{base.hash}{nonce}".encode() + entry, digest_size=16)
        self.size = len(entry)
        entry = packed(entry)
        # Other replicas load the whole fleet after a commit that is too large to log.
        self.entry = entry if len(entry) <= _LOGGED_BYTES else b""
        self.head = Head(base.revision + 1, digest.hexdigest())


class Confirmation(NamedTuple):
    """A batch `stands` if the head was where it saw it and none of its keys had a receipt."""

    stands: bool
    receipts: Sequence[Receipt] = ()


def _log_rows(changes: Sequence[Change], rows: list[tuple[str, str, bytes]]) -> list[tuple[object, ...]]:
    """Nothing else would tell a project's members that a group which has gone was theirs."""
    logged: list[tuple[object, ...]] = [(kind, key, msgspec.Raw(body)) for kind, key, body in rows]
    for at, (_, _, record, old) in enumerate(changes):
        if type(old) is Group and old.project not in (None, getattr(record, "project", None)):
            logged[at] += (old,)
    return logged


def decode_record(kind: str, body: bytes | msgspec.Raw) -> Record | None:
    try:
        record: Record | None = _RECORDS[kind].decode(body)
    except (KeyError, msgspec.DecodeError, UnicodeError) as error:
        cause = "Earmark has no such kind." if isinstance(error, KeyError) else f"{error}."
        failure = StoreError(f"The database has a {kind!r} record that cannot be read: {cause}")
        failure.cause = cause
        raise failure from None
    share_parts(record)
    return record


def decode_entry(entry: bytes) -> list[Change]:
    rows = _ENTRY.decode(unpacked(entry))
    return [Change(row.kind, row.key, decode_record(row.kind, row.body), row.old) for row in rows]


def packed(document: bytes) -> bytes:
    """JSON as it is, or compressed if it is large."""
    return document if len(document) < _LARGE_BYTES else zlib.compress(document, 1)


def unpacked(stored: bytes) -> bytes:
    # zlib's first byte begins no JSON.
    return zlib.decompress(stored) if stored.startswith(b"x") else stored
