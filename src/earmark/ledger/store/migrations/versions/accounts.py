"""The tables of the accounts, and format 2.

A release of format 1 would grant past quotas, write no accounts, and fail on the new kinds of record, so it
must stop. The records themselves need no change.
"""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, MetaData, String, Table, column, table, update

from earmark.ledger.store.schema import exact_text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Each step can be repeated, as MySQL keeps what an interrupted migration did."""
    connection = op.get_bind()
    for each in _tables().tables.values():
        each.create(connection, checkfirst=True)
    head = table("earmark_head", column("format"))
    connection.execute(update(head).where(head.c.format < 2).values(format=2))


def _tables() -> MetaData:
    metadata = MetaData()
    Table(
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
    Table(
        "earmark_days",
        metadata,
        Column("began", BigInteger, primary_key=True, autoincrement=False),
        Column("owner", String(32), primary_key=True),
        Column("project", exact_text(255), nullable=False),
        Column("user", exact_text(255), nullable=False),
        Column("amounts", exact_text(), nullable=False),
        sqlite_with_rowid=False,
    )
    return metadata
