"""One database, opened."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from earmark.errors import Conflict, NotFound
from earmark.ledger.store.archive import Archive
from earmark.ledger.store.backends import Backend, backend_for
from earmark.ledger.store.commit_log import CommitLog
from earmark.ledger.store.entries import Commit, Confirmation, Head, StoreError
from earmark.ledger.store.session import SqlSession, read_head
from earmark.ledger.store.upgrading import state_of, upgrade


class Store(CommitLog):
    """The journal belongs to the commit loop. `archive` may be used from any thread."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(SqlSession(backend))
        self.backend = backend
        self.engine = backend.engine
        self.archive = Archive(backend)

    @classmethod
    def open(cls, database: str, *, create: bool = True, any_format: bool = False) -> "Store":
        """Open a path or a URL. Without `create`, no file is made and no table is made or migrated.

        With `any_format`, an older database that is not migrated, or cannot be, is opened for reading.
        """
        with _opening(database) as backend:
            if create:
                try:
                    upgrade(backend)
                except StoreError as error:
                    if not (any_format and _is_older(backend)):
                        raise
                    return _OlderStore(backend, f"It could not be migrated: {error.cause}")
            elif (state := state_of(backend)) == "absent":
                raise NotFound(f"There is no Earmark database at {backend.address}.")
            elif state == "older":
                if any_format:
                    return _OlderStore(backend, "Run `earmark serve` on it first.")
                raise Conflict(
                    f"The database {backend.address} has not been migrated to this release. "
                    "Use the release that wrote it, or run `earmark serve` on it first."
                )
        return cls(backend)

    @staticmethod
    def exists(database: str) -> bool:
        """Whether `open` would find Earmark's tables, and not have to make them. It changes nothing."""
        with _opening(database) as backend:
            made = state_of(backend) != "absent"
        backend.engine.dispose()
        return made

    def risks(self) -> list[str]:
        """The server's settings under which an acknowledged commit could be lost."""
        with self.backend.transaction(writing=False) as connection:
            return list(self.backend.risks(connection))

    def close(self) -> None:
        self.session.close()
        self.engine.dispose()


class _OlderStore(Store):
    """Every format keeps the records in the same way. A write could add one that its release cannot read."""

    def __init__(self, backend: Backend, why: str) -> None:
        super().__init__(backend)
        self.archive = Archive(backend, is_migrated=False)
        self._why = why

    def confirm(
        self, base: Head | None, commit: Commit | None, keys: Sequence[str], *, unsure: bool = False
    ) -> Confirmation:
        if commit is not None:
            raise StoreError(f"The database is in an older format, and nothing was changed. {self._why}")
        return super().confirm(base, commit, keys, unsure=unsure)


def _is_older(backend: Backend) -> bool:
    """The head has its row once the first migration is whole."""
    with suppress(StoreError):
        if state_of(backend) == "older":
            with backend.transaction(writing=False) as connection:
                return bool(read_head(connection))
    return False


@contextmanager
def _opening(database: str) -> Iterator[Backend]:
    backend = backend_for(database)
    try:
        yield backend
    except BaseException as error:
        backend.engine.dispose()
        if isinstance(error, StoreError):
            raise StoreError(f"Cannot open the database {backend.address}: {error.cause}") from error
        raise
