"""What the database keeps beside the records: history, sightings, and the trimming of all that grows."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import Connection, delete, exists, func, null, or_, select

from earmark.core.model import Claim, Event
from earmark.ledger.store.accounts import Accounts
from earmark.ledger.store.backends import Backend
from earmark.ledger.store.entries import Head
from earmark.ledger.store.schema import head, history, log, receipts, records, sightings

_DAY = 24 * 3600.0
_EVENTS_SHOWN = 1000
_LOG_BYTES_READ = 4 * 1024 * 1024
# Claims wait while a trim holds the write lock, so each takes about as long as a batch, and is repeated.
_ROWS_TRIMMED = 400
_COMMITS_TRIMMED = 100
_STEPS_IN_A_HURRY = 10
_LISTED = 200
_EVENT = history.c["claim", "name", "at", "actor", "action", "detail"]


class Retention(NamedTuple):
    """The log keeps its last `log_revisions` commits, and all of the last `log_seconds`.

    A claim's history is kept at least as long as the claim. Accounts are kept for `usage_seconds`, and
    claim by claim for the latest `usage_spans`.
    """

    log_revisions: int = 2000
    log_seconds: float = 60.0
    receipt_seconds: float = _DAY
    history_seconds: float = 30 * _DAY
    usage_seconds: float = 400 * _DAY
    usage_spans: int = 2_000_000


class Logged(NamedTuple):
    """A commit as the log has it. `decode_entry` reads `entry`."""

    base: Head
    head: Head
    at: float
    entry: bytes
    events: list[Event]


class Archive:
    def __init__(self, backend: Backend, *, is_migrated: bool = True) -> None:
        self._backend = backend
        self._event = [*_EVENT, history.c.project if is_migrated else null()]
        self._upsert_sighting = backend.upsert(sightings, "at", only_higher=True)
        self._history_seen = 0
        self.accounts = Accounts(backend)

    def history(self, name_or_uuid: str) -> list[Event]:
        """The latest events, oldest first."""
        c = history.c
        query = (
            select(*self._event)
            .where(or_(c.name == name_or_uuid, c.claim == name_or_uuid))
            .order_by(c.revision.desc(), c.position.desc())
            .limit(_EVENTS_SHOWN)
        )
        with self._backend.translated(), self._backend.engine.connect() as connection:
            rows = connection.execute(query).all()
            self._backend.secure(connection)
        return [Event(*row) for row in reversed(rows)]

    def names_in_history(self, starts: Iterable[str]) -> set[str]:
        """The first few hundred claims' names that begin with each of these, and the name for a uuid."""
        c = history.c
        names = set[str]()
        with self._backend.transaction(writing=False) as connection:
            for start in starts:
                begins = select(c.name).where(c.name.between(start, start + chr(sys.maxunicode)))
                names.update(connection.scalars(begins.order_by(c.name).limit(_EVENTS_SHOWN)))
                names.update(connection.scalars(select(c.name).where(c.claim == start).limit(1)))
        return names

    def commits_after(self, revision: int, most: int) -> list[Logged]:
        """The next commits that the log still has, from one snapshot.

        It stops early past a few megabytes, and before a commit that was too large to log.
        """
        c = history.c
        commits = dict[int, Logged]()
        size = 0
        later = select(log).where(log.c.revision > revision).order_by(log.c.revision).limit(most)
        with self._backend.transaction(writing=False) as connection:
            with connection.execute(later) as rows:
                for row in takewhile(lambda row: row.changes, rows):
                    base = Head(row.revision - 1, row.previous)
                    new = Head(row.revision, row.hash)
                    commits[row.revision] = Logged(base, new, row.at, row.changes, [])
                    if (size := size + len(row.changes)) > _LOG_BYTES_READ:
                        break
            events = (
                select(c.revision, *self._event)
                .where(c.revision.between(min(commits, default=0), max(commits, default=-1)))
                .order_by(c.revision, c.position)
            )
            for at, *event in connection.execute(events):
                commits[at].events.append(Event(*event))
        return list(commits.values())

    def sightings(self) -> dict[str, float]:
        with self._backend.transaction(writing=False) as connection:
            return {row.host: row.at for row in connection.execute(select(sightings))}

    def record_sightings(self, seen: Mapping[str, float]) -> None:
        if seen:
            with self._backend.transaction(writing=True) as connection:
                connection.execute(
                    self._upsert_sighting, [{"host": h, "at": at} for h, at in sorted(seen.items())]
                )

    def forget_sightings(self, hosts: list[str]) -> None:
        with self._backend.transaction(writing=True) as connection:
            connection.execute(delete(sightings).where(sightings.c.host.in_(hosts)))

    def trim(self, now: float, keep: Retention, *, hurry: bool = False) -> bool:
        """Remove some of what is past its time, and more in a `hurry`. True if there may be more."""
        steps = _STEPS_IN_A_HURRY if hurry else 1
        commits = steps * _COMMITS_TRIMMED
        rows = steps * _ROWS_TRIMMED
        with self._backend.transaction(writing=True) as connection:
            more = self._trim_log(connection, keep.log_revisions, now - keep.log_seconds, commits)
        with self._backend.transaction(writing=True) as connection:
            more |= self._trim_receipts(connection, now - keep.receipt_seconds, rows)
        more |= self.accounts.trim(now, keep.usage_seconds, keep.usage_spans)
        return self._trim_history(now - keep.history_seconds, now, rows) or more

    def _trim_log(self, connection: Connection, revisions: int, before: float, most: int) -> bool:
        """Always from the oldest on, so that what is left has no gap."""
        last = connection.execute(select(head.c.revision)).scalar_one() - revisions
        oldest = select(log.c.revision, log.c.at).where(log.c.revision <= last).order_by(log.c.revision)
        old = [row.revision for row in connection.execute(oldest.limit(most)) if row.at < before]
        if old:
            connection.execute(delete(log).where(log.c.revision <= old[-1]))
        return len(old) == most

    def _trim_receipts(self, connection: Connection, before: float, most: int) -> bool:
        old = select(receipts.c.at).where(receipts.c.at < before).order_by(receipts.c.at).limit(most)
        last, count = connection.execute(select(func.max(old.subquery().c.at), func.count())).one()
        if count:
            connection.execute(delete(receipts).where(receipts.c.at <= last))
        return bool(count == most)

    def _trim_history(self, before: float, now: float, most: int) -> bool:
        """Walk the events in order. Those of a claim that is gone go when its last one is old enough."""
        c = history.c
        unseen = c.revision > self._history_seen
        standing = exists().where(records.c.kind == Claim.kind, records.c.key == c.claim)
        # After a start the walk passes every standing claim, so it takes no lock that claims would wait for.
        with self._backend.transaction(writing=False) as connection:
            old = connection.scalars(select(c.revision).where(unseen).order_by(c.revision).limit(most)).all()
            if old:
                # Times differ within a commit and between replicas, and the walk never comes back. It waits
                # at the first event that is too young, unless a wrong clock has put that far in the future.
                # The latest event's time counts too, as the wrong clock may be this one.
                latest = connection.scalar(select(c.at).order_by(c.revision.desc()).limit(1)) or now
                is_young = c.at.between(before, max(now, latest) + _DAY)
                young = connection.scalar(
                    select(func.min(c.revision)).where(unseen, c.revision <= old[-1], is_young)
                )
                old = [revision for revision in old if young is None or revision < young]
            if not old:
                return False
            walked = select(c.claim).where(unseen, c.revision <= old[-1], ~standing)
            gone = connection.scalars(walked.distinct()).all()
        over = select(c.claim).group_by(c.claim).having(func.max(c.at) < before)
        for some in _lists(gone):
            with self._backend.transaction(writing=True) as connection:
                for done in _lists(connection.scalars(over.where(c.claim.in_(some))).all()):
                    connection.execute(delete(history).where(c.claim.in_(done)))
        self._history_seen = old[-1]
        return len(old) == most


def _lists(keys: Sequence[str]) -> Iterator[list[str]]:
    """All of one length, as drivers keep a prepared statement for each length that they meet."""
    for start in range(0, len(keys), _LISTED):
        some = list(keys[start : start + _LISTED])
        yield some + some[-1:] * (_LISTED - len(some))
