"""The tables as they are today. A change here needs a migration beside it."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, String, Table, Text
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

# The storage format that this release writes: the tables, and the JSON of each kind of record.
FORMAT = 1
MIGRATION = "0001"
VERSION_TABLE = "earmark_version"

BYTES = LargeBinary().with_variant(mysql.LONGBLOB(), "mysql", "mariadb")
LONG_TEXT = Text().with_variant(mysql.MEDIUMTEXT(charset="utf8mb4"), "mysql", "mariadb")


def exact_text(length: int) -> TypeEngine[str]:
    """MySQL would otherwise take `a` and `A` for one key."""
    return String(length).with_variant(
        mysql.VARCHAR(length, charset="utf8mb4", collation="utf8mb4_bin"), "mysql", "mariadb"
    )


metadata = MetaData()

# One row. `format` is the lowest that may write, and `floor` the last revision compacted out of the log.
head = Table(
    "earmark_head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
    Column("hash", String(32), nullable=False),
    Column("format", Integer, nullable=False),
    Column("floor", BigInteger, nullable=False),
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
    Column("kind", exact_text(32), primary_key=True),
    Column("key", exact_text(512), primary_key=True),
    Column("body", BYTES, nullable=False),
)
history = Table(
    "earmark_history",
    metadata,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("claim", String(36), nullable=False),
    Column("name", exact_text(200), nullable=False),
    Column("at", Double, nullable=False),
    Column("actor", LONG_TEXT, nullable=False),
    Column("action", String(32), nullable=False),
    Column("detail", LONG_TEXT, nullable=False),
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
# When each host's agent was last heard from. It changes too often to belong in the log.
sightings = Table(
    "earmark_sightings",
    metadata,
    Column("host", exact_text(200), primary_key=True),
    Column("at", Double, nullable=False),
)
