"""One database, opened."""

from earmark.errors import NotFound
from earmark.store.archive import Archive
from earmark.store.backends import Backend, backend_for
from earmark.store.entries import StoreError
from earmark.store.journal import Journal
from earmark.store.session import SqlSession
from earmark.store.upgrading import is_current, upgrade


class Store(Journal):
    """The journal belongs to the commit loop. `archive` may be used from any thread."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(SqlSession(backend))
        self.backend, self.engine = backend, backend.engine
        self.archive = Archive(backend)

    @classmethod
    def open(cls, database: str, *, create: bool = True) -> "Store":
        """Open a path or a URL. Without `create`, no file is made and no table is made or migrated."""
        backend = backend_for(database)
        address = backend.address
        try:
            if create:
                upgrade(backend)
            elif address.is_missing_file() or not is_current(backend):
                raise NotFound(f"There is no Earmark database at {address}.")
        except BaseException as error:
            backend.engine.dispose()
            if isinstance(error, StoreError):
                raise StoreError(f"Cannot open the database {address}: {error.cause}") from error
            raise
        return cls(backend)

    def risks(self) -> list[str]:
        """The server's settings under which an acknowledged commit could be lost."""
        with self.backend.transaction(writing=False) as connection:
            return list(self.backend.risks(connection))

    def close(self) -> None:
        self.session.close()
        self.engine.dispose()
