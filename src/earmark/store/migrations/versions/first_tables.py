"""The first tables."""

import secrets

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, String

from earmark.store.schema import BYTES, LONG_TEXT, exact_text

revision = "0001"
down_revision = None


def upgrade() -> None:
    head = op.create_table(
        "earmark_head",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("revision", BigInteger, nullable=False),
        Column("hash", String(32), nullable=False),
        Column("format", Integer, nullable=False),
        Column("floor", BigInteger, nullable=False),
    )
    op.create_table(
        "earmark_log",
        Column(
            "revision", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True, autoincrement=False
        ),
        Column("previous", String(32), nullable=False),
        Column("hash", String(32), nullable=False),
        Column("at", Double, nullable=False),
        Column("changes", BYTES, nullable=False),
    )
    op.create_table(
        "earmark_records",
        Column("kind", exact_text(32), primary_key=True),
        Column("key", exact_text(512), primary_key=True),
        Column("body", BYTES, nullable=False),
    )
    op.create_table(
        "earmark_history",
        Column("revision", BigInteger, primary_key=True, autoincrement=False),
        Column("position", Integer, primary_key=True, autoincrement=False),
        Column("claim", String(36), nullable=False),
        Column("name", exact_text(200), nullable=False),
        Column("at", Double, nullable=False),
        Column("actor", LONG_TEXT, nullable=False),
        Column("action", String(32), nullable=False),
        Column("detail", LONG_TEXT, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("earmark_history_claim", "earmark_history", ["claim"])
    op.create_index("earmark_history_name", "earmark_history", ["name"])
    op.create_table(
        "earmark_receipts",
        Column("key", String(32), primary_key=True),
        Column("request", String(32), nullable=False),
        Column("status", Integer, nullable=False),
        Column("body", BYTES, nullable=False),
        Column("at", Double, nullable=False),
    )
    op.create_index("earmark_receipts_at", "earmark_receipts", ["at"])
    op.create_table(
        "earmark_sightings",
        Column("host", exact_text(200), primary_key=True),
        Column("at", Double, nullable=False),
    )
    # A random first hash tells one empty database from another.
    op.bulk_insert(head, [{"id": 1, "revision": 0, "hash": secrets.token_hex(16), "format": 1, "floor": 0}])
