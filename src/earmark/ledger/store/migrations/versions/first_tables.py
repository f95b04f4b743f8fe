"""The first tables."""

import secrets

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, String, Table, insert, select

from earmark.ledger.store.schema import BYTES, exact_text

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Each step can be repeated, as MySQL keeps what an interrupted migration did."""
    connection = op.get_bind()
    tables = _tables().tables
    for table in tables.values():
        table.create(connection, checkfirst=True)
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    head = tables["earmark_head"]
    if connection.scalar(select(head.c.id)) is None:
        # A random first hash tells one empty database from another.
        connection.execute(insert(head).values(id=1, revision=0, hash=secrets.token_hex(16), format=1))


def _tables() -> MetaData:
    metadata = MetaData()
    Table(
        "earmark_head",
        metadata,
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("revision", BigInteger, nullable=False),
        Column("hash", String(32), nullable=False),
        Column("format", Integer, nullable=False),
    )
    Table(
        "earmark_log",
        metadata,
        Column(
            "revision", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True, autoincrement=False
        ),
        Column("previous", String(32), nullable=False),
        Column("hash", String(32), nullable=False),
        Column("at", Double, nullable=False),
        Column("changes", BYTES, nullable=False),
    )
    Table(
        "earmark_records",
        metadata,
        Column("kind", String(32), primary_key=True),
        Column("key", exact_text(512), primary_key=True),
        Column("body", BYTES, nullable=False),
    )
    Table(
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
        Index("earmark_history_claim", "claim"),
        Index("earmark_history_name", "name"),
        sqlite_with_rowid=False,
    )
    Table(
        "earmark_receipts",
        metadata,
        Column("key", String(32), primary_key=True),
        Column("request", String(32), nullable=False),
        Column("status", Integer, nullable=False),
        Column("body", BYTES, nullable=False),
        Column("at", Double, nullable=False),
        Index("earmark_receipts_at", "at"),
    )
    Table(
        "earmark_sightings",
        metadata,
        Column("host", exact_text(200), primary_key=True),
        Column("at", Double, nullable=False),
    )
    return metadata
