"""Create the queue's tables."""

from typing import Any

import sqlalchemy as sa
from alembic.operations import Operations
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None


def _exact(length: int, collation: str = "utf8mb4_bin") -> sa.String:
    return (
        sa.String(length)
        .with_variant(sa.String(length, collation="C"), "postgresql")
        .with_variant(sa.String(length, collation=collation), "mysql", "mariadb")
    )


KEY, NAME, QUEUE = _exact(24, "ascii_bin"), _exact(200), _exact(100)
TEXT = sa.Text().with_variant(mysql.LONGTEXT(collation="utf8mb4_bin"), "mysql", "mariadb")
INT, BIG, SMALL = sa.Integer, sa.BigInteger, sa.SmallInteger

EXECUTION = {
    "job_id": KEY,
    "queue": QUEUE,
    "priority": INT,
    "lane": SMALL,
    "due_at": BIG,
    "attempts": INT,
    "crashes": INT,
    "since": BIG,
}
IN_ORDER = ["priority", "due_at", "job_id"]


def upgrade(op: Operations) -> None:
    def table(name: str, key: list[str], *, rowid: bool = True, **columns: Any) -> None:
        op.create_table(
            f"firm_queue_{name}",
            *(sa.Column(column, kind, nullable=False) for column, kind in columns.items()),
            sa.PrimaryKeyConstraint(*key),
            mysql_engine="InnoDB",
            sqlite_with_rowid=rowid,
        )

    def executions(state: str, indexes: dict[str, list[str]], **extra: Any) -> None:
        table(f"{state}_executions", ["job_id"], rowid=False, **EXECUTION, **extra)
        for name, columns in indexes.items():
            op.create_index(f"firm_queue_{state}_{name}", f"firm_queue_{state}_executions", columns)

    op.create_table(
        "firm_queue_jobs",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("name", NAME, nullable=False),
        sa.Column("enqueued_at", BIG, nullable=False),
        sa.Column("size", INT, nullable=False),
        sa.Column("labels", TEXT),
        sa.Column("meta", TEXT),
        sa.Column("arguments", TEXT, nullable=False),
        mysql_engine="InnoDB",
    )
    if op.get_context().dialect.name == "postgresql":
        # The default compression takes several times as long as the rest of a large enqueue.
        op.execute("ALTER TABLE firm_queue_jobs ALTER COLUMN arguments SET STORAGE EXTERNAL")
    executions("scheduled", {"by_time": ["due_at"]})
    executions("ready", {"in_order": ["lane", *IN_ORDER], "by_queue": ["lane", "queue", *IN_ORDER]})
    executions(
        "blocked",
        {"by_queue": ["waits_for", "queue", *IN_ORDER], "by_age": ["waits_for", "queue", "since"]},
        waits_for=NAME,
    )
    executions("claimed", {}, process_id=KEY)
    executions("failed", {})
    for state in ("finished", "discarded", "cancelled"):
        executions(state, {"by_age": ["since"]})
    table(
        "failures",
        ["job_id", "id"],
        job_id=KEY,
        id=KEY,
        failed_at=BIG,
        attempt=INT,
        error=NAME,
        message=TEXT,
        traceback=TEXT,
    )
    table("labels", ["job_id", "label"], rowid=False, job_id=KEY, label=NAME)
    op.create_index("firm_queue_labels_by_label", "firm_queue_labels", ["label", "job_id"])
    table("pauses", ["queue"], queue=QUEUE, since=BIG)
    table(
        "processes",
        ["id"],
        id=KEY,
        hostname=NAME,
        pid=BIG,
        started_at=BIG,
        heartbeat_at=BIG,
        expires_at=BIG,
        stopping=SMALL,
        exchange=BIG,
        queues=TEXT,
        job_names=TEXT,
    )
