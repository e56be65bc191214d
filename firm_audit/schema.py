"""The audit log's tables. All their text is printable ASCII."""

import sqlalchemy as sa

from firm_audit.model.text import LONGEST_TEXT, LONGEST_WORD
from firm_core import keys
from firm_core.sql import LONG_BYTES, LONG_TEXT, MOMENT, POSITION, SERIAL, exact_text

metadata = sa.MetaData()

_KEY = exact_text(keys.LENGTH, ascii_only=True)
_WORD = exact_text(LONGEST_WORD, ascii_only=True)
_TEXT = exact_text(LONGEST_TEXT, ascii_only=True)


def _newest_with(name: str, *columns: str) -> sa.Index:
    given = sa.text(f"{columns[0]} IS NOT NULL")
    return sa.Index(
        f"firm_audit_events_by_{name}",
        *(*columns, "created_at", "id"),
        postgresql_where=given,
        sqlite_where=given,
    )


events = sa.Table(
    "firm_audit_events",
    metadata,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("position", POSITION),
    sa.Column("created_at", MOMENT, nullable=False),
    # The writer makes it, so a duplicate shows that a lost commit went through.
    sa.Column("uid", _KEY, nullable=False),
    sa.Column("action", _WORD, nullable=False),
    sa.Column("actor_type", _WORD),
    sa.Column("actor_id", _TEXT),
    sa.Column("actor_name", _TEXT),
    sa.Column("subject_type", _WORD),
    sa.Column("subject_id", _TEXT),
    sa.Column("subject_name", _TEXT),
    sa.Column("correlation_id", _TEXT),
    sa.Column("data", LONG_TEXT),
    sa.Column("context", LONG_TEXT),
    sa.Column("salts", _WORD, nullable=False),
    sa.Column("signature", _WORD),
    sa.Column("erased_by", _KEY),
    sa.Index("firm_audit_events_in_order", "position", "id"),
    sa.Index("firm_audit_events_by_uid", "uid", unique=True),
    # Only a query that states this condition may use it. Otherwise PostgreSQL, which takes no
    # hint, would walk all of it for a rare actor in a log where one actor does nearly everything.
    sa.Index("firm_audit_events_by_time", "created_at", "id", postgresql_where=sa.text("id > 0")),
    sa.Index("firm_audit_events_by_action", "action", "created_at", "id"),
    _newest_with("actor", "actor_type", "actor_id"),
    _newest_with("subject", "subject_type", "subject_id"),
    _newest_with("correlation", "correlation_id"),
    mysql_engine="InnoDB",
    sqlite_autoincrement=True,  # or an id would come again after a prune
)

seals = sa.Table(
    "firm_audit_seals",
    metadata,
    sa.Column("last_position", SERIAL, primary_key=True, autoincrement=False),
    sa.Column("first_position", sa.BigInteger, nullable=False),
    sa.Column("sealed_at", MOMENT, nullable=False),
    sa.Column("previous", _WORD, nullable=False),
    sa.Column("leaves", LONG_BYTES, nullable=False),
    sa.Column("signature", _WORD),
    sa.Column("hash", _WORD, nullable=False),
    mysql_engine="InnoDB",
)

marks = sa.Table(
    "firm_audit_marks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("trimmed", sa.BigInteger, nullable=False),
    mysql_engine="InnoDB",
)
