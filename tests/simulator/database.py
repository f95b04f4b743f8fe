"""A database server in memory, under the real journal. Any statement may be slow, fail or lose its answer."""

import itertools

import msgspec

from earmark.ledger.store import Head, StoreError
from earmark.ledger.store.backends.base import IDLE_SECONDS, LOCK_WAIT_SECONDS
from earmark.ledger.store.commit_log import CommitLog
from earmark.ledger.store.entries import REMOVED
from earmark.ledger.store.session import Logged


class Transaction:
    def __init__(self, now):
        self.commit, self.heard_at, self.ended = None, now, False


class Database:
    """Without `locking` it is a Galera cluster: no one waits, and of two that conflict the later fails."""

    def __init__(self, world, *, locking):
        self.world, self.locking = world, locking
        self.head, self.log, self.records, self.receipts = Head(0, "first"), {}, {}, {}
        self.sightings, self.observers = {}, []
        self.is_up, self.epoch, self.flakiness, self.holder = True, 0, 0.0, None

    def land(self, transaction):
        """Whether a COMMIT that has arrived stands."""
        commit, ended, transaction.ended = transaction.commit, transaction.ended, True
        if ended or (commit is not None and commit.base != self.head):
            return False
        if commit is not None:
            self.head = commit.head
            self.log[self.head.revision] = Logged(
                self.head.revision, commit.base.hash, self.head.hash, commit.entry
            )
            self.receipts |= {receipt.key: receipt for receipt in commit.receipts}
            for kind, key, body in commit.rows:
                if body == REMOVED:
                    self.records.pop((kind, key), None)
                else:
                    self.records[kind, key] = body
            for observer in self.observers:
                observer(commit)
        return True

    def go_down(self):
        """Every connection and transaction ends."""
        self.is_up, self.epoch = False, self.epoch + 1
        if self.holder is not None:
            self.holder.ended = True

    def copy(self):
        return self.head, dict(self.log), dict(self.records), dict(self.receipts)

    def go_back_to(self, copy):
        """As a failover to a standby that lagged, or a restore with the database's own tools."""
        self.go_down()
        self.head, self.log, self.records, self.receipts = copy[0], *map(dict, copy[1:])
        self.is_up = True

    def of_kind(self, record):
        decode = msgspec.json.Decoder(record).decode
        return [decode(body) for (kind, _), body in self.records.items() if kind == record.kind]

    def trim(self, now, keep, hurry=False):
        for revision in [r for r in self.log if r <= self.head.revision - keep.log_revisions]:
            del self.log[revision]
        return False

    def record_sightings(self, seen):
        self.sightings |= {host: max(at, self.sightings.get(host, at)) for host, at in seen.items()}


class Archive:
    def __init__(self, database):
        self.trim, self.record_sightings = database.trim, database.record_sightings
        self.sightings = database.sightings.copy
        self.forget_sightings = lambda hosts: [database.sightings.pop(host, None) for host in hosts]


class Store(CommitLog):
    def __init__(self, database, process):
        super().__init__(Session(database, process))
        self.archive = Archive(database)

    def close(self):
        self.session.close()


class Session:
    """Keeps the contract of `earmark.ledger.store.session.Session`, and no more."""

    def __init__(self, database, process):
        self._db, self._world, self._process = database, database.world, process
        self._transaction, self._epoch = None, None

    def begin(self, seconds=0.0):
        self._statement()
        self._transaction = Transaction(self._world.now)

    def head(self, *, lock=False):
        self._statement()
        if lock:
            self._lock()
        return self._db.head

    def move_head(self, commit):
        return self.head(lock=True) == commit.base

    def log(self, first, last):
        self._statement()
        return [self._db.log[revision] for revision in range(first, last + 1) if revision in self._db.log]

    def receipts(self, keys):
        self._statement()
        return [self._db.receipts[key] for key in keys if key in self._db.receipts]

    def write(self, commit):
        self._statement()
        self._transaction.commit = commit

    def commit(self):
        db, world, transaction = self._db, self._world, self._transaction
        self._statement(code="outcome_unknown")
        self._transaction = None
        if world.odds(4 * db.flakiness):
            late = world.chance.choice((0.0, 0.001, 0.05, 2.0, 6.0))
            world.count("late commits" if late else "lost answers to commits")
            epoch = db.epoch
            world.call_later(late, lambda: epoch == db.epoch and db.land(transaction))
            self._fail("the connection was lost", "outcome_unknown")
        if not db.land(transaction):
            error = StoreError("Another transaction came first.", code="outcome_unknown")
            error.lost_race = True
            raise error
        self._travel()

    def rollback(self):
        if self._transaction is not None:
            self._transaction.ended, self._transaction = True, None

    def secure(self):
        pass

    def snapshot(self):
        self._statement()
        self._world.count("loads")
        return self._db.head, [(kind, body) for (kind, _), body in self._db.records.items()]

    def close(self):
        self.rollback()
        self._epoch = None

    def _travel(self):
        if self._world.odds(0.4):
            self._world.sleep(self._world.chance.expovariate(200))
        self._process.hold_if_stopped()

    def _statement(self, code=None):
        self._travel()
        db, transaction = self._db, self._transaction
        if not db.is_up or self._epoch not in (None, db.epoch) or self._world.odds(db.flakiness):
            self._fail("the connection was lost", code)
        self._epoch = db.epoch
        if transaction is not None:
            if transaction.ended:
                self._fail("the transaction was idle for too long", code)
            transaction.heard_at = self._world.now

    def _lock(self):
        db, world, began = self._db, self._world, self._world.now
        for tries in itertools.count():
            holder = db.holder
            if not db.locking or holder in (None, self._transaction) or holder.ended:
                break
            if world.now - holder.heard_at > IDLE_SECONDS:
                world.count("locks taken back")
                holder.ended = True
            elif world.now - began > LOCK_WAIT_SECONDS:
                self._fail("the wait for the lock was too long")
            else:
                world.sleep(min(0.002 * 2**tries, 0.5))
        if self._epoch != db.epoch:
            self._fail("the connection was lost")
        db.holder, self._transaction.heard_at = self._transaction, world.now

    def _fail(self, why, code=None):
        self.close()
        raise StoreError(f"The database failed: {why}.", code=code)
