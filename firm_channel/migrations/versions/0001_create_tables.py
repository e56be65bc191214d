"""Create the channel's tables."""

import sqlalchemy as sa
from alembic.operations import Operations
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

MYSQL = ("mysql", "mariadb")
KEY = (
    sa.String(24)
    .with_variant(sa.String(24, collation="C"), "postgresql")
    .with_variant(sa.String(24, collation="ascii_bin"), *MYSQL)
)
TEXT = sa.Text().with_variant(mysql.LONGTEXT(collation="utf8mb4_bin"), *MYSQL)
BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

MESSAGES, MARKS = "firm_channel_messages", "firm_channel_marks"


def upgrade(op: Operations) -> None:
    dialect = op.get_context().dialect.name
    op.create_table(
        MESSAGES,
        sa.Column("id", BIG, primary_key=True),
        sa.Column("position", BIG, *([sa.Computed("id")] if dialect == "sqlite" else [])),
        sa.Column("token", KEY),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("channel_hash", sa.BigInteger, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("channel", TEXT, nullable=False),
        sa.Column("payload", TEXT, nullable=False),
        mysql_engine="InnoDB",
        sqlite_autoincrement=True,
    )
    op.create_index(f"{MESSAGES}_in_order", MESSAGES, ["position", "id"])
    op.create_index(f"{MESSAGES}_by_channel", MESSAGES, ["channel_hash", "position"])
    if dialect != "sqlite":  # which loses no reply to a commit
        has_token = sa.text("token IS NOT NULL")
        op.create_index(
            f"{MESSAGES}_by_token", MESSAGES, ["token"], unique=True, postgresql_where=has_token
        )
    if dialect == "postgresql":
        op.execute(f"ALTER TABLE {MESSAGES} ALTER COLUMN payload SET STORAGE EXTERNAL")
        sooner = "autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 10000"
        op.execute(f"ALTER TABLE {MESSAGES} SET ({sooner})")

    op.create_table(
        MARKS,
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("trimmed", sa.BigInteger, nullable=False),
        mysql_engine="InnoDB",
    )
    # On MySQL, a migration that was cut short runs this again.
    again = " ON DUPLICATE KEY UPDATE id = id" if dialect in MYSQL else ""
    op.execute(f"INSERT INTO {MARKS} (id, trimmed) VALUES (1, 0){again}")
