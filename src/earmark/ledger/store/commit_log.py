"""How a batch is made to stand, and how a replica learns what it missed. The same on every database."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from earmark.core.model import Change, Record
from earmark.ledger.store.entries import Commit, Confirmation, Head, StoreError, decode_entry, decode_record
from earmark.ledger.store.session import Session

# A large commit is given longer than the usual limits, in proportion.
_SLOWEST_BYTES_A_SECOND = 200_000


class Missed(NamedTuple):
    """The commits since some head. `commits` is None if the log cannot give them, and all must be loaded.

    `diverged` means that the database no longer has what that head stood for, as after a restore.
    """

    commits: list[tuple[Head, list[Change]]] | None
    diverged: bool = False


class CommitLog:
    """Its methods block, and are called one at a time."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._locked = False
        # A head that was only seen. A standby may lack it, so no answer rests on it until it is secured.
        self._unsecured: Head | None = None

    def load(self) -> tuple[Head, list[Record]]:
        """The head and every record, from one snapshot."""
        self.unlock()
        at, rows = self.session.snapshot()
        self._unsecured = at
        return at, [record for kind, body in rows if (record := decode_record(kind, body)) is not None]

    def missed(self, known: Head, *, lock: bool = False, seconds: float = 0.0) -> Missed:
        """With `lock`, no one else commits until the next `confirm` or `unlock`, so a loser gets its turn.

        The server takes the lock back after a short silence, or after `seconds` if that is longer.
        """
        self.unlock()
        if lock:
            self.session.begin(seconds)
        at = self.session.head(lock=lock)
        entries = self.session.log(known.revision + 1, at.revision) if at.revision > known.revision else []
        self._locked = lock
        if at != known:
            self._unsecured = at
        if not lock:
            self._secure()
        if at.revision <= known.revision:
            return Missed([]) if at == known else Missed(None, diverged=True)
        if entries and entries[0].revision == known.revision + 1 and entries[0].previous != known.hash:
            return Missed(None, diverged=True)
        if len(entries) < at.revision - known.revision or entries[-1].hash != at.hash:
            return Missed(None)
        if not all(entry.changes for entry in entries):
            return Missed(None)
        return Missed([(Head(entry.revision, entry.hash), decode_entry(entry.changes)) for entry in entries])

    def unlock(self) -> None:
        if self._locked:
            self._locked = False
            with suppress(StoreError):
                # Nothing was written, and a rollback would make psycopg forget its prepared statements.
                self.session.commit()

    def confirm(
        self, base: Head | None, commit: Commit | None, keys: Sequence[str], *, unsure: bool = False
    ) -> Confirmation:
        """Make a batch stand, if nothing was committed since `base` and none of its keys was used before.

        `unsure` says that this commit was tried before, with an unknown outcome. Contesting its revision
        settles that: only one commit can ever have it.
        """
        session = self.session
        if commit is None:
            self.unlock()
            base = base or self._unsecured
            if base is not None and session.head() != base:
                return Confirmation(False)
            self._secure()
        else:
            was_locked = self._locked
            self._locked = False
            if not was_locked:
                session.begin(commit.size / _SLOWEST_BYTES_A_SECOND)
            if not session.move_head(commit):
                self._locked = True
                self.unlock()
                return Confirmation(unsure and self._landed(commit))
        if keys and (found := session.receipts(keys)):
            session.rollback()
            session.secure()
            return Confirmation(False, found)
        if commit is not None:
            session.write(commit)
            session.commit()
            self._unsecured = None
        return Confirmation(True)

    def _secure(self) -> None:
        """Call it just after reading the head, so that both are done on one server."""
        if self._unsecured is not None:
            self.session.secure()
            self._unsecured = None

    def _landed(self, commit: Commit) -> bool:
        revision = commit.head.revision
        if self.session.head().revision < revision:
            return False
        entries = self.session.log(revision, revision)
        if not entries:
            raise StoreError(
                "The database failed during a commit, and its log no longer shows whether that landed.",
                code="outcome_unknown",
            )
        if entries[0].hash != commit.head.hash:
            return False
        self.session.secure()
        return True
