"""One database, opened."""

from collections.abc import Iterator
from contextlib import contextmanager

from earmark.errors import Conflict, NotFound
from earmark.ledger.store.archive import Archive
from earmark.ledger.store.backends import Backend, backend_for
from earmark.ledger.store.commit_log import CommitLog
from earmark.ledger.store.entries import StoreError
from earmark.ledger.store.session import SqlSession
from earmark.ledger.store.upgrading import is_current, is_made, upgrade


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

        `any_format` is for one who only reads the records, which every format keeps in the same way.
        """
        with _opening(database) as backend:
            if create:
                upgrade(backend)
            elif not is_made(backend):
                raise NotFound(f"There is no Earmark database at {backend.address}.")
            elif not (any_format or is_current(backend)):
                raise Conflict(
                    f"The database {backend.address} has not been migrated to this release. "
                    "Use the release that wrote it, or run `earmark serve` on it first."
                )
        return cls(backend)

    @staticmethod
    def exists(database: str) -> bool:
        """Whether `open` would find Earmark's tables, and not have to make them. It changes nothing."""
        with _opening(database) as backend:
            made = is_made(backend)
        backend.engine.dispose()
        return made

    def risks(self) -> list[str]:
        """The server's settings under which an acknowledged commit could be lost."""
        with self.backend.transaction(writing=False) as connection:
            return list(self.backend.risks(connection))

    def close(self) -> None:
        self.session.close()
        self.engine.dispose()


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
