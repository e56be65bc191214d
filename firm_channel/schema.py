"""The channel's tables."""

import sqlalchemy as sa

from firm_core import keys
from firm_core.sql import LONG_TEXT, MOMENT, POSITION, SERIAL, exact_text

metadata = sa.MetaData()

messages = sa.Table(
    "firm_channel_messages",
    metadata,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("position", POSITION),
    # On the first row of a transaction of ours. A duplicate shows that a lost commit went through.
    sa.Column("token", exact_text(keys.LENGTH, ascii_only=True)),
    sa.Column("created_at", MOMENT, nullable=False),
    sa.Column("channel_hash", sa.BigInteger, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("channel", LONG_TEXT, nullable=False),
    sa.Column("payload", LONG_TEXT, nullable=False),
    sa.Index("firm_channel_messages_in_order", "position", "id"),
    sa.Index("firm_channel_messages_by_channel", "channel_hash", "position"),
    sa.Index(
        "firm_channel_messages_by_token",
        "token",
        unique=True,
        postgresql_where=sa.text("token IS NOT NULL"),
    ).ddl_if(dialect=("postgresql", "mysql", "mariadb")),  # type: ignore[arg-type]
    mysql_engine="InnoDB",
    sqlite_autoincrement=True,  # or an id would come again after a trim
)
# Until a vacuum, each poll passes over the index entries that rows had while they were waiting.
_VACUUM_SOONER = "autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 10000"
sa.event.listen(
    messages,
    "after_create",
    sa.DDL(f"ALTER TABLE %(table)s SET ({_VACUUM_SOONER})").execute_if(dialect="postgresql"),  # type: ignore[no-untyped-call]
)

marks = sa.Table(
    "firm_channel_marks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("trimmed", sa.BigInteger, nullable=False),
    mysql_engine="InnoDB",
)
