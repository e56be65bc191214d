"""Create the audit log's tables."""

import sqlalchemy as sa
from alembic.operations import Operations
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

MYSQL = ("mysql", "mariadb")
KEY, WORD, TEXT = (
    sa.String(length)
    .with_variant(sa.String(length, collation="C"), "postgresql")
    .with_variant(sa.String(length, collation="ascii_bin"), *MYSQL)
    for length in (24, 200, 1000)
)
JSON = sa.Text().with_variant(mysql.LONGTEXT(collation="utf8mb4_bin"), *MYSQL)
BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

EVENTS, SEALS, MARKS = "firm_audit_events", "firm_audit_seals", "firm_audit_marks"


def upgrade(op: Operations) -> None:
    dialect = op.get_context().dialect.name
    op.create_table(
        EVENTS,
        sa.Column("id", BIG, primary_key=True),
        sa.Column("position", BIG, *([sa.Computed("id")] if dialect == "sqlite" else [])),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("uid", KEY, nullable=False),
        sa.Column("action", WORD, nullable=False),
        sa.Column("actor_type", WORD),
        sa.Column("actor_id", TEXT),
        sa.Column("actor_name", TEXT),
        sa.Column("subject_type", WORD),
        sa.Column("subject_id", TEXT),
        sa.Column("subject_name", TEXT),
        sa.Column("correlation_id", TEXT),
        sa.Column("data", JSON),
        sa.Column("context", JSON),
        sa.Column("salts", WORD, nullable=False),
        sa.Column("signature", WORD),
        sa.Column("erased_by", KEY),
        mysql_engine="InnoDB",
        sqlite_autoincrement=True,
    )
    newest = ["created_at", "id"]
    op.create_index(f"{EVENTS}_in_order", EVENTS, ["position", "id"])
    op.create_index(f"{EVENTS}_by_uid", EVENTS, ["uid"], unique=True)
    op.create_index(f"{EVENTS}_by_time", EVENTS, newest, postgresql_where=sa.text("id > 0"))
    op.create_index(f"{EVENTS}_by_action", EVENTS, ["action", *newest])
    for name, columns in [
        ("actor", ["actor_type", "actor_id"]),
        ("subject", ["subject_type", "subject_id"]),
        ("correlation", ["correlation_id"]),
    ]:
        given = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(
            f"{EVENTS}_by_{name}",
            EVENTS,
            [*columns, *newest],
            postgresql_where=given,
            sqlite_where=given,
        )

    op.create_table(
        SEALS,
        sa.Column("last_position", BIG, primary_key=True, autoincrement=False),
        sa.Column("first_position", sa.BigInteger, nullable=False),
        sa.Column("sealed_at", sa.BigInteger, nullable=False),
        sa.Column("previous", WORD, nullable=False),
        sa.Column(
            "leaves", sa.LargeBinary().with_variant(mysql.LONGBLOB(), *MYSQL), nullable=False
        ),
        sa.Column("signature", WORD),
        sa.Column("hash", WORD, nullable=False),
        mysql_engine="InnoDB",
    )

    op.create_table(
        MARKS,
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("trimmed", sa.BigInteger, nullable=False),
        mysql_engine="InnoDB",
    )
    # On MySQL, a migration that was cut short runs this again.
    again = " ON DUPLICATE KEY UPDATE id = id" if dialect in MYSQL else ""
    op.execute(f"INSERT INTO {MARKS} (id, trimmed) VALUES (1, 0){again}")
