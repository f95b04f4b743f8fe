"""The tables as they are today. A change here needs a migration beside it."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
)
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeDecorator, TypeEngine

# The storage format that this release writes: the tables, and the JSON of each kind of record.
FORMAT = 2
MIGRATION = "0003"
VERSION_TABLE = "earmark_version"

BYTES = LargeBinary().with_variant(mysql.LONGBLOB(), "mysql")


class _Utf8(TypeDecorator[str]):
    """Users' text as bytes: PostgreSQL's text holds no NUL, and MySQL's takes `a` and `A ` for one key."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, characters: int | None) -> None:
        super().__init__()
        self.characters = characters

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        if dialect.name != "mysql":
            return LargeBinary()
        return mysql.VARBINARY(4 * self.characters) if self.characters else mysql.MEDIUMBLOB()

    def process_bind_param(self, value: str | None, dialect: Dialect) -> bytes | None:
        return None if value is None else value.encode(errors="surrogatepass")

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else value.decode(errors="surrogatepass")


def exact_text(characters: int | None = None) -> TypeEngine[str]:
    """Text that comes back, and compares, exactly as it was given. Only one with a length can be a key."""
    return Text().with_variant(_Utf8(characters), "postgresql", "mysql")


metadata = MetaData()

# One row. `format` is the lowest that may write.
head = Table(
    "earmark_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("hash", String(32), nullable=False),
    Column("format", Integer, nullable=False),
)
log = Table(
    "earmark_log",
    metadata,
    Column("revision", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True, autoincrement=False),
    Column("previous", String(32), nullable=False),
    Column("hash", String(32), nullable=False),
    Column("at", Double, nullable=False),
    Column("changes", BYTES, nullable=False),
)
records = Table(
    "earmark_records",
    metadata,
    Column("kind", String(32), primary_key=True),
    Column("key", exact_text(512), primary_key=True),
    Column("body", BYTES, nullable=False),
)
history = Table(
    "earmark_history",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("claim", exact_text(200), nullable=False),
    Column("name", exact_text(200), nullable=False),
    Column("at", Double, nullable=False),
    Column("actor", exact_text(), nullable=False),
    Column("action", String(32), nullable=False),
    Column("detail", exact_text(), nullable=False),
    Column("project", exact_text()),
    Index("earmark_history_claim", "claim"),
    Index("earmark_history_name", "name"),
    sqlite_with_rowid=False,
)
receipts = Table(
    "earmark_receipts",
    metadata,
    Column("key", String(32), primary_key=True),
    Column("request", String(32), nullable=False),
    Column("status", Integer, nullable=False),
    Column("body", BYTES, nullable=False),
    Column("at", Double, nullable=False),
    Index("earmark_receipts_at", "at"),
)
# The accounts. Times are in milliseconds since 1970, and a claim with no project or user has an empty one.
spans = Table(
    "earmark_spans",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("claim", exact_text(255), nullable=False),
    Column("project", exact_text(255), nullable=False),
    Column("user", exact_text(255), nullable=False),
    Column("began", BigInteger, nullable=False),
    Column("ended", BigInteger, nullable=False),
    Column("sign", Integer, nullable=False),
    Column("amounts", exact_text(), nullable=False),
    sqlite_with_rowid=False,
)
# What is left of spans that were merged: the mean amounts of a day. `owner` is a digest of the two names.
days = Table(
    "earmark_days",
    metadata,
    Column("began", BigInteger, primary_key=True, autoincrement=False),
    Column("owner", String(32), primary_key=True),
    Column("project", exact_text(255), nullable=False),
    Column("user", exact_text(255), nullable=False),
    Column("amounts", exact_text(), nullable=False),
    sqlite_with_rowid=False,
)
# When each host's agent was last heard from. It changes too often to belong in the log.
sightings = Table(
    "earmark_sightings",
    metadata,
    Column("host", exact_text(200), primary_key=True),
    Column("at", Double, nullable=False),
)
