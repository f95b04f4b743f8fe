"""Replacing a SQLite file that is too damaged to be written in place."""

import fcntl
import itertools
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from earmark.errors import Conflict, InvalidInput
from earmark.ledger.store.backends.address import address_of

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_COMPANIONS = ("-wal", "-shm", "-journal")


def damaged_file(database: str) -> Path | None:
    """The database's file, if it is SQLite's and SQLite finds it damaged."""
    address = address_of(database)
    path = Path(address.name).resolve()
    if address.kind != "sqlite" or address.is_missing_file():
        return None
    try:
        with closing(sqlite3.connect(path)) as connection:
            sound = connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    except sqlite3.Error as error:
        sound = error.sqlite_errorcode & 0xFF not in _DAMAGE
    return None if sound else path


def name_aside(path: Path) -> Path:
    names = (Path(f"{path}.damaged-{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def replacement_for(path: Path, aside: Path) -> Iterator[Path]:
    """A new file to fill. If all goes well it takes the place of `path`, which is kept as `aside`."""
    try:
        with (
            path.open("r+b") as old,
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".earmark-") as folder,
        ):
            try:
                # Every open connection holds a lock, and would go on serving from the old file.
                fcntl.lockf(old, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError:
                detail = f"{path} is damaged and still in use. Stop its servers, and restore again."
                raise Conflict(detail) from None
            new = Path(folder, path.name)
            yield new
            was = path.stat()
            new.chmod(was.st_mode)
            with suppress(PermissionError):
                os.chown(new, was.st_uid, was.st_gid)
            # At no moment is there no file, in whose place a server would make an empty fleet.
            aside.hardlink_to(path)
            for suffix in _COMPANIONS:
                with suppress(FileNotFoundError):
                    Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
            new.replace(path)
    except OSError as error:
        detail = f"Cannot replace {path}: {error.strerror}. Move it aside, and restore again."
        raise InvalidInput(detail) from None
