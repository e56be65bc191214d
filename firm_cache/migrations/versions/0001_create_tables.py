"""Create the cache's tables."""

import sqlalchemy as sa
from alembic.operations import Operations
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

MYSQL = ("mysql", "mariadb")
KEY, NAMESPACE = (
    sa.String(length)
    .with_variant(sa.String(length, collation="C"), "postgresql")
    .with_variant(sa.String(length, collation=collation), *MYSQL)
    for length, collation in [(24, "ascii_bin"), (100, "utf8mb4_bin")]
)
TEXT = sa.Text().with_variant(mysql.LONGTEXT(collation="utf8mb4_bin"), *MYSQL)
BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), *MYSQL)
BIG = sa.BigInteger()

ENTRIES, INVALIDATIONS = "firm_cache_entries", "firm_cache_invalidations"


def upgrade(op: Operations) -> None:
    rowid = BIG.with_variant(sa.Integer(), "sqlite")
    op.create_table(
        ENTRIES,
        sa.Column("key_hash", rowid, primary_key=True, autoincrement=False),
        sa.Column("namespace", NAMESPACE, nullable=False),
        sa.Column("version", KEY, nullable=False),
        sa.Column("written_at", BIG, nullable=False),
        sa.Column("expires_at", BIG, nullable=False),
        sa.Column("kept_until", BIG, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("priority", BIG, nullable=False),
        sa.Column("lease", KEY),
        sa.Column("leased_until", BIG, nullable=False),
        sa.Column("full_key", BYTES, nullable=False),
        sa.Column("tags", TEXT),
        sa.Column("value", BYTES),
        mysql_engine="InnoDB",
    )
    if op.get_context().dialect.name == "postgresql":
        # Large values arrive compressed or encrypted, so its own compression would only take time.
        op.execute(f"ALTER TABLE {ENTRIES} ALTER COLUMN value SET STORAGE EXTERNAL")
    op.create_index(f"{ENTRIES}_by_age", ENTRIES, ["namespace", "written_at", "version"])
    op.create_index(f"{ENTRIES}_by_end", ENTRIES, ["kept_until"])
    op.create_index(f"{ENTRIES}_by_priority", ENTRIES, ["namespace", "priority"])

    op.create_table(
        INVALIDATIONS,
        sa.Column("id", KEY, primary_key=True),
        sa.Column("namespace", NAMESPACE, nullable=False),
        sa.Column("tag_hash", BIG, nullable=False),
        sa.Column("weight", BIG, nullable=False),
        sa.Column("merged_at", BIG, nullable=False),
        mysql_engine="InnoDB",
        sqlite_with_rowid=False,
    )
    op.create_index(f"{INVALIDATIONS}_by_tag", INVALIDATIONS, ["tag_hash", "weight"])
    op.create_index(f"{INVALIDATIONS}_by_age", INVALIDATIONS, ["namespace", "merged_at"])
