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
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

EXECUTION: dict[str, Any] = {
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
    def table(
        name: str,
        key: list[str],
        indexes: dict[str, list[str]] | None = None,
        /,
        *,
        rowid: bool = True,
        optional: tuple[str, ...] = (),
        **columns: Any,
    ) -> None:
        op.create_table(
            f"firm_queue_{name}",
            *(sa.Column(one, kind, nullable=one in optional) for one, kind in columns.items()),
            sa.PrimaryKeyConstraint(*key),
            mysql_engine="InnoDB",
            sqlite_with_rowid=rowid,
        )
        stem = name if name.startswith("recurring") else name.removesuffix("_executions")
        for index, indexed in (indexes or {}).items():
            op.create_index(f"firm_queue_{stem}_{index}", f"firm_queue_{name}", indexed)

    def executions(state: str, indexes: dict[str, list[str]], **extra: Any) -> None:
        table(f"{state}_executions", ["job_id"], indexes, rowid=False, **EXECUTION, **extra)

    table(
        "jobs",
        ["id"],
        optional=("labels", "meta", "group_name", "unique_name", "batch_id"),
        id=KEY,
        name=NAME,
        enqueued_at=BIG,
        size=INT,
        labels=TEXT,
        meta=TEXT,
        arguments=TEXT,
        group_name=NAME,
        unique_name=NAME,
        batch_id=KEY,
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
    executions(
        "limited",
        {"in_order": ["line", *IN_ORDER], "by_rulebook": ["rulebook"]},
        optional=("rulebook",),
        semaphore=KEY,
        line=KEY,
        rulebook=KEY,
    )
    executions("dependent", {})
    executions("claimed", {}, process_id=KEY, fate=SMALL)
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
    table(
        "notes", ["job_id", "id"], job_id=KEY, id=KEY, kind=KEY, name=NAME, noted_at=BIG, value=TEXT
    )
    table(
        "dependencies",
        ["id"],
        {"by_job": ["job_id"], "by_after": ["after_id"], "due": ["is_due"]},
        rowid=False,
        id=KEY,
        job_id=KEY,
        after_id=KEY,
        is_due=SMALL,
    )
    table(
        "remains",
        ["job_id"],
        {"by_age": ["kept_until"]},
        rowid=False,
        job_id=KEY,
        state=KEY,
        kept_until=BIG,
    )
    table(
        "batches",
        ["id"],
        {"by_age": ["idle_since"]},
        optional=("name", "ended_at", "idle_since"),
        id=KEY,
        name=NAME,
        created_at=BIG,
        ended_at=BIG,
        idle_since=BIG,
        callbacks=TEXT,
    )
    table(
        "batch_counts",
        ["id"],
        {"by_batch": ["batch_id"], "new": ["is_new", "batch_id"]},
        rowid=False,
        id=KEY,
        batch_id=KEY,
        is_new=SMALL,
        total=BIG,
        finished=BIG,
        failed=BIG,
        discarded=BIG,
        cancelled=BIG,
    )
    table(
        "activity",
        ["id"],
        {"by_minute": ["minute"], "by_expiry": ["expires_at"]},
        id=KEY,
        minute=BIG,
        queue=QUEUE,
        name=NAME,
        expires_at=BIG,
        runs=BIG,
        finished=BIG,
        failed=BIG,
        retried=BIG,
        waited=BIG,
        took=BIG,
    )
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
        rulebook=KEY,
        schedules=TEXT,
    )
    table("signatures", ["id"], id=KEY, name=NAME, parameters=TEXT)
    table("semaphores", ["id"], {"by_expiry": ["expires_at"]}, id=KEY, expires_at=BIG, state=TEXT)
    in_order = {"in_order": ["semaphore", "id", "job_id"]}
    table("members", ["id"], in_order, id=SERIAL, job_id=KEY, semaphore=KEY)
    op.create_index("firm_queue_members_by_job", "firm_queue_members", ["job_id"], unique=True)
    by_semaphore = {"by_semaphore": ["semaphore"]}
    table("places", ["id"], by_semaphore, rowid=False, id=KEY, job_id=KEY, semaphore=KEY)
    retimed = {"retimed": ["is_retimed"]}
    table(
        "uniques",
        ["id"],
        retimed,
        rowid=False,
        id=KEY,
        job_id=KEY,
        not_before=BIG,
        is_retimed=SMALL,
    )
    table(
        "recurring_tasks",
        ["id"],
        {"by_time": ["due_at"], "by_source": ["in_code"]},
        optional=("due_at", "removed_at", "last_run", "last_job"),
        id=KEY,
        name=NAME,
        plan=TEXT,
        in_code=SMALL,
        paused=SMALL,
        next_run=BIG,
        due_at=BIG,
        removed_at=BIG,
        last_run=BIG,
        last_job=KEY,
    )
    table(
        "recurring_executions",
        ["id"],
        {"by_age": ["run_at"]},
        rowid=False,
        id=KEY,
        task=KEY,
        run_at=BIG,
        job_id=KEY,
    )
