"""Backups: one snapshot of any store, as gzipped lines of JSON that any store can be filled from."""

import gzip
import hashlib
import os
import secrets
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Table, delete, insert, inspect, select, update

from earmark.core.model import Agent
from earmark.errors import Conflict, EarmarkError, InvalidInput
from earmark.ledger.store import schema
from earmark.ledger.store.damaged_file import replacement_for
from earmark.ledger.store.entries import StoreError, decode_record, packed, unpacked
from earmark.ledger.store.session import read_head
from earmark.ledger.store.store import Store
from earmark.ledger.store.upgrading import newer_format

_MARK = b'{"earmark_backup":'
_ROWS_AT_ONCE = 2000
_LONGEST_LINE = 256 * 1024 * 1024
_TABLES = {
    "record": schema.records,
    "event": schema.history,
    "receipt": schema.receipts,
    "span": schema.spans,
    "day": schema.days,
}


class _Opening(msgspec.Struct):
    """`earmark_backup` is the storage format of the rows that follow."""

    earmark_backup: int
    revision: int
    at: float


class _Line(msgspec.Struct, omit_defaults=True):
    """A row with its `body` as JSON. The last line has the table `end`, and the SHA-256 of all before it."""

    table: str
    row: dict[str, Any]
    body: msgspec.Raw = msgspec.Raw()


class Contents(NamedTuple):
    """`records` counts each kind."""

    revision: int
    at: float
    records: dict[str, int]


def back_up(store: Store, path: Path, now: float) -> Contents:
    """Writers are not held up. The file has mode 0600, and appears whole or not at all."""
    try:
        if path.exists() and path.stat().st_size and not _is_backup(path):
            raise InvalidInput(f"{path} exists and is not a backup, so it will not be replaced.")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".earmark-") as folder:
            draft = Path(folder, "backup")
            draft.touch(0o600)
            with draft.open("wb") as file:
                with gzip.GzipFile("", "wb", 3, file) as lines:
                    contents = _write(store, lines, now)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise InvalidInput(f"Cannot write the backup {path}: {error.strerror or error}") from None
    return contents


def restore(store: Store, path: Path, *, replacing: bool = False) -> Contents:
    """All in one transaction. Running replicas load the result, and agents must reconcile with it."""
    opening = opening_of(path)
    counts = Counter[str]()
    with store.backend.transaction(writing=True, lengthy=True) as connection:
        was = read_head(connection, lock=True)
        if not replacing and connection.scalar(select(schema.records.c.kind).limit(1)) is not None:
            raise Conflict(
                f"{store.backend.address} is not empty. Add --replace to discard what it holds.",
                code="not_empty",
            )
        for table in (*_TABLES.values(), schema.log, schema.sightings):
            connection.execute(delete(table))
        for name, lines in groupby(_lines(path), lambda line: line.table):
            while rows := [_row(path, line) for line in islice(lines, _ROWS_AT_ONCE)]:
                connection.execute(insert(_TABLES[name]), rows)
                counts.update(row["kind"] for row in rows if name == "record")
        # Past every revision that anyone has seen, so that none is used twice.
        revision = max(was.revision, opening.revision) + 1
        connection.execute(update(schema.head).values(revision=revision, hash=secrets.token_hex(16)))
    return Contents(opening.revision, opening.at, dict(counts))


def restore_over_damage(damaged: Path, aside: Path, path: Path) -> Contents:
    """The backup fills a new SQLite file, which takes the damaged one's place."""
    if damaged.samefile(path):
        raise InvalidInput(f"{path} is the backup. Name the database to fill with --db.")
    with replacement_for(damaged, aside) as new, closing(Store.open(str(new))) as store:
        contents = restore(store, path)
    _sync_folder(damaged.parent)
    return contents


def opening_of(path: Path) -> _Opening:
    """Raises unless the file begins as a backup that this release can read."""
    first = next(_raw_lines(path), b"")
    try:
        opening = msgspec.json.decode(first, type=_Opening)
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidInput(f"{path} is not a file that `earmark backup` wrote.") from None
    if opening.earmark_backup > schema.FORMAT:
        raise InvalidInput(newer_format(opening.earmark_backup, path), code="newer_format")
    return opening


def rows_of(connection: Connection, table: Table) -> Iterator[Any]:
    """In the order of their keys, a few at a time. An older format may lack the table, or some columns."""
    inspector = inspect(connection)
    if not inspector.has_table(table.name):
        return
    present = {column["name"] for column in inspector.get_columns(table.name)}
    columns = [column for column in table.columns if column.name in present]
    query = select(*columns).order_by(*table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
    with connection.execute(query) as rows:
        yield from rows


def _write(store: Store, file: gzip.GzipFile, now: float) -> Contents:
    digest = hashlib.sha256()
    counts = Counter[str]()

    def put(value: object) -> None:
        line = msgspec.json.encode(value) + b"\n"
        digest.update(line)
        file.write(line)

    with store.backend.transaction(writing=False, lengthy=True) as connection:
        revision = read_head(connection).revision
        # A database that is yet to be migrated gives a backup that its own release can restore.
        put(_Opening(connection.execute(select(schema.head.c.format)).scalar_one(), revision, now))
        for name, table in _TABLES.items():
            for found in rows_of(connection, table):
                row = {str(column): value for column, value in found._mapping.items()}
                body = unpacked(row.pop("body", b""))
                if name == "record":
                    # Better to learn of damage now than on the day of the restore.
                    decode_record(row["kind"], body)
                    counts[row["kind"]] += 1
                put({"table": name, "row": row} | ({"body": msgspec.Raw(body)} if body else {}))
    put(_Line("end", {"sha256": digest.hexdigest()}))
    return Contents(revision, now, dict(counts))


def _lines(path: Path) -> Iterator[_Line]:
    raw = _raw_lines(path)
    digest = hashlib.sha256(next(raw))
    for text in raw:
        try:
            line = msgspec.json.decode(text, type=_Line)
        except (msgspec.DecodeError, UnicodeError):
            raise _damaged(path, "a line cannot be read") from None
        if line.table == "end":
            if line.row.get("sha256") != digest.hexdigest() or any(map(bytes.strip, raw)):
                raise _damaged(path, "its checksum is wrong")
            return
        if line.table == "event":
            # Older backups lack it.
            line.row.setdefault("project", None)
        if line.table not in _TABLES or {*line.row, "body"} != {*_TABLES[line.table].c.keys(), "body"}:
            raise _damaged(path, "a line belongs to no table")
        digest.update(text)
        yield line
    raise _damaged(path, "it is cut short")


def _row(path: Path, line: _Line) -> dict[str, Any]:
    if "body" not in _TABLES[line.table].c:
        return line.row
    body = bytes(line.body)
    if line.table == "receipt":
        return line.row | {"body": packed(body)}
    try:
        record = decode_record(line.row["kind"], body)
    except StoreError:
        raise _damaged(path, f"the {line.row['kind']} {line.row['key']!r} cannot be read") from None
    if isinstance(record, Agent):
        # Devices that were granted after the backup may exist.
        body = msgspec.json.encode(replace(record, reconciling=True))
    return line.row | {"body": body}


def _raw_lines(path: Path) -> Iterator[bytes]:
    """Whether or not someone has unzipped it."""
    try:
        with path.open("rb") as stored:
            file: IO[bytes] | gzip.GzipFile = stored
            if stored.peek(2).startswith(b"\x1f\x8b"):
                file = gzip.GzipFile(fileobj=stored)
            while line := file.readline(_LONGEST_LINE):
                yield line
    except EOFError:
        raise _damaged(path, "it is cut short") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise _damaged(path, str(error)) from None
    except OSError as error:
        raise InvalidInput(f"Cannot read the backup {path}: {error.strerror or error}") from None


def _is_backup(path: Path) -> bool:
    with suppress(EarmarkError):
        return next(_raw_lines(path), b"").startswith(_MARK)
    return False


def _damaged(path: Path, why: str) -> InvalidInput:
    return InvalidInput(f"The backup {path} is damaged: {why}. Nothing was restored.")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
