"""The queue's tables.

`jobs` is the record, and never changes. A job's state is the execution table that holds its row,
and every change of state moves that row. There are no foreign keys: checking them would lock job
rows on the hot path, and `store.prune` is the only thing that deletes.
"""

from typing import Any

import sqlalchemy as sa

from firm_core import keys
from firm_core.names import LONGEST_NAME
from firm_core.sql import LONG_TEXT, MOMENT, exact_text
from firm_queue.model.job import State
from firm_queue.model.names import LONGEST_QUEUE

metadata = sa.MetaData()

_KEY = exact_text(keys.LENGTH, ascii_only=True)
_NAME = exact_text(LONGEST_NAME)
_QUEUE = exact_text(LONGEST_QUEUE)


def _table(name: str, *parts: sa.Column[Any] | sa.Index, rowid: bool = True) -> sa.Table:
    return sa.Table(
        f"firm_queue_{name}", metadata, *parts, mysql_engine="InnoDB", sqlite_with_rowid=rowid
    )


def _column(name: str, kind: Any, *, key: bool = False) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=key, nullable=False)


def _executions(state: State, *extra: sa.Column[Any] | sa.Index) -> sa.Table:
    return _table(
        f"{state}_executions",
        _column("job_id", _KEY, key=True),
        _column("queue", _QUEUE),
        _column("priority", sa.Integer),
        _column("lane", sa.SmallInteger),
        _column("due_at", MOMENT),
        _column("attempts", sa.Integer),
        _column("crashes", sa.Integer),
        _column("since", MOMENT),
        *extra,
        rowid=False,
    )


def _ended(state: State) -> sa.Table:
    return _executions(state, sa.Index(f"firm_queue_{state}_by_age", "since"))


jobs = _table(
    "jobs",
    _column("id", _KEY, key=True),
    _column("name", _NAME),
    _column("enqueued_at", MOMENT),
    _column("size", sa.Integer),  # of `arguments`, so that a claim can leave large ones unread
    sa.Column("labels", LONG_TEXT),
    sa.Column("meta", LONG_TEXT),
    _column("arguments", LONG_TEXT),
)

scheduled = _executions("scheduled", sa.Index("firm_queue_scheduled_by_time", "due_at"))
ready = _executions(
    "ready",
    sa.Index("firm_queue_ready_in_order", "lane", "priority", "due_at", "job_id"),
    sa.Index("firm_queue_ready_by_queue", "lane", "queue", "priority", "due_at", "job_id"),
)
blocked = _executions(
    "blocked",
    _column("waits_for", _NAME),  # a worker that knows this job name
    sa.Index("firm_queue_blocked_by_queue", "waits_for", "queue", "priority", "due_at", "job_id"),
    sa.Index("firm_queue_blocked_by_age", "waits_for", "queue", "since"),
)
# No index on the owner: the table is small, and only recovery looks a claim up that way.
claimed = _executions("claimed", _column("process_id", _KEY))
failed = _executions("failed")
finished = _ended("finished")
discarded = _ended("discarded")
cancelled = _ended("cancelled")

EXECUTIONS: dict[State, sa.Table] = {
    "scheduled": scheduled,
    "ready": ready,
    "blocked": blocked,
    "claimed": claimed,
    "finished": finished,
    "failed": failed,
    "discarded": discarded,
    "cancelled": cancelled,
}

failures = _table(
    "failures",
    _column("job_id", _KEY, key=True),
    _column("id", _KEY, key=True),
    _column("failed_at", MOMENT),
    _column("attempt", sa.Integer),
    _column("error", _NAME),
    _column("message", LONG_TEXT),
    _column("traceback", LONG_TEXT),
)

labels = _table(
    "labels",
    _column("job_id", _KEY, key=True),
    _column("label", _NAME, key=True),
    sa.Index("firm_queue_labels_by_label", "label", "job_id"),
    rowid=False,
)

pauses = _table("pauses", _column("queue", _QUEUE, key=True), _column("since", MOMENT))

processes = _table(
    "processes",
    _column("id", _KEY, key=True),
    _column("hostname", _NAME),
    _column("pid", sa.BigInteger),
    _column("started_at", MOMENT),
    _column("heartbeat_at", MOMENT),
    _column("expires_at", MOMENT),
    _column("stopping", sa.SmallInteger),
    _column("exchange", sa.BigInteger),  # the number of the last one that committed
    _column("queues", LONG_TEXT),
    _column("job_names", LONG_TEXT),
)
