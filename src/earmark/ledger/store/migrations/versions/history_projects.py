"""Each line of history says whose the claim was, so that members can be shown their own after a release."""

from alembic import op
from sqlalchemy import Column, inspect

from earmark.ledger.store.schema import exact_text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """It can be repeated, as MySQL keeps what an interrupted migration did."""
    columns = inspect(op.get_bind()).get_columns("earmark_history")
    if all(column["name"] != "project" for column in columns):
        op.add_column("earmark_history", Column("project", exact_text()))
