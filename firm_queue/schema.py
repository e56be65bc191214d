"""The queue's tables.

`jobs` is the record, which only a debounce changes. A job's state is the execution table that holds
its row, and every change of state moves that row. There are no foreign keys: checking them would
lock job rows on the hot path.
"""

from typing import Any

import sqlalchemy as sa

from firm_core import keys
from firm_core.names import LONGEST_NAME
from firm_core.sql import LONG_TEXT, MOMENT, SERIAL, exact_text
from firm_queue.model.batch import Counts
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


def _executions(state: str, *extra: sa.Column[Any] | sa.Index) -> sa.Table:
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
    sa.Column("group_name", _NAME),
    sa.Column("unique_name", _NAME),
    sa.Column("batch_id", _KEY),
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
# Blocked too, as users see it, but by a limit or a group.
limited = _executions(
    "limited",
    _column("semaphore", _KEY),
    _column("line", _KEY),  # a semaphore has one for each rule
    sa.Column("rulebook", _KEY),  # of the worker that applied the limit
    sa.Index("firm_queue_limited_in_order", "line", "priority", "due_at", "job_id"),
    sa.Index("firm_queue_limited_by_rulebook", "rulebook"),
)
# And so are these, by their rows in `dependencies`.
dependent = _executions("dependent")
# No index on the owner: the table is small, and only recovery looks a claim up that way.
claimed = _executions("claimed", _column("process_id", _KEY), _column("fate", sa.SmallInteger))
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
#: Every execution table, with the state of its jobs.
TABLES: list[tuple[State, sa.Table]] = [
    *EXECUTIONS.items(),
    ("blocked", limited),
    ("blocked", dependent),
]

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

# What a job's runs leave behind: its result, progress, steps and cursors.
notes = _table(
    "notes",
    _column("job_id", _KEY, key=True),
    _column("id", _KEY, key=True),
    _column("kind", _KEY),
    _column("name", _NAME),
    _column("noted_at", MOMENT),
    _column("value", LONG_TEXT),
)

# A row goes when the job that it waits for has finished.
dependencies = _table(
    "dependencies",
    _column("id", _KEY, key=True),
    _column("job_id", _KEY),
    _column("after_id", _KEY),
    _column("is_due", sa.SmallInteger),  # for a look at the job that it waits for
    sa.Index("firm_queue_dependencies_by_job", "job_id"),
    sa.Index("firm_queue_dependencies_by_after", "after_id"),
    sa.Index("firm_queue_dependencies_due", "is_due"),
    rowid=False,
)

# How deleted jobs had ended, where a dependency could not tell otherwise.
remains = _table(
    "remains",
    _column("job_id", _KEY, key=True),
    _column("state", _KEY),
    _column("kept_until", MOMENT),
    sa.Index("firm_queue_remains_by_age", "kept_until"),
    rowid=False,
)

batches = _table(
    "batches",
    _column("id", _KEY, key=True),
    sa.Column("name", _NAME),
    _column("created_at", MOMENT),
    sa.Column("ended_at", MOMENT),
    sa.Column("idle_since", MOMENT),  # while no member is left to run or to be retried
    _column("callbacks", LONG_TEXT),
    sa.Index("firm_queue_batches_by_age", "idle_since"),
)

# A batch's counts are the sums of its rows. Changing them is an insert, which waits for nobody.
batch_counts = _table(
    "batch_counts",
    _column("id", _KEY, key=True),
    _column("batch_id", _KEY),
    _column("is_new", sa.SmallInteger),
    *(_column(name, sa.BigInteger) for name in Counts._fields),
    sa.Index("firm_queue_batch_counts_by_batch", "batch_id"),
    sa.Index("firm_queue_batch_counts_new", "is_new", "batch_id"),
    rowid=False,
)

# For a minute and a queue, or with minute 0 for a queue and a job name. Times are milliseconds.
activity = _table(
    "activity",
    _column("id", _KEY, key=True),
    _column("minute", MOMENT),
    _column("queue", _QUEUE),
    _column("name", _NAME),
    _column("expires_at", MOMENT),
    *(
        _column(one, sa.BigInteger)
        for one in ("runs", "finished", "failed", "retried", "waited", "took")
    ),
    sa.Index("firm_queue_activity_by_minute", "minute"),
    sa.Index("firm_queue_activity_by_expiry", "expires_at"),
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
    _column("rulebook", _KEY),
    _column("schedules", LONG_TEXT),
)

signatures = _table(
    "signatures",
    _column("id", _KEY, key=True),
    _column("name", _NAME),
    _column("parameters", LONG_TEXT),
)

semaphores = _table(
    "semaphores",
    _column("id", _KEY, key=True),
    _column("expires_at", MOMENT),  # when the dispatcher looks at it, if nobody else has
    _column("state", LONG_TEXT),
    sa.Index("firm_queue_semaphores_by_expiry", "expires_at"),
)

# The jobs of each group that have not ended. The database's own ids keep their order.
members = _table(
    "members",
    _column("id", SERIAL, key=True),
    _column("job_id", _KEY),
    _column("semaphore", _KEY),
    sa.Index("firm_queue_members_by_job", "job_id", unique=True),
    sa.Index("firm_queue_members_in_order", "semaphore", "id", "job_id"),
)

# The jobs that may still count towards a limit at enqueue.
places = _table(
    "places",
    _column("id", _KEY, key=True),
    _column("job_id", _KEY),
    _column("semaphore", _KEY),
    sa.Index("firm_queue_places_by_semaphore", "semaphore"),
    rowid=False,
)

# The unique jobs that have not started.
uniques = _table(
    "uniques",
    _column("id", _KEY, key=True),
    _column("job_id", _KEY),
    _column("not_before", MOMENT),
    _column("is_retimed", sa.SmallInteger),  # by a debounce, and the job has not been moved yet
    sa.Index("firm_queue_uniques_retimed", "is_retimed"),
    rowid=False,
)

recurring_tasks = _table(
    "recurring_tasks",
    _column("id", _KEY, key=True),
    _column("name", _NAME),
    _column("plan", LONG_TEXT),
    _column("in_code", sa.SmallInteger),
    _column("paused", sa.SmallInteger),
    _column("next_run", MOMENT),
    sa.Column("due_at", MOMENT),  # `next_run`, while it may run
    sa.Column("removed_at", MOMENT),
    sa.Column("last_run", MOMENT),
    sa.Column("last_job", _KEY),
    sa.Index("firm_queue_recurring_tasks_by_time", "due_at"),
    sa.Index("firm_queue_recurring_tasks_by_source", "in_code"),
)

recurring_executions = _table(
    "recurring_executions",
    _column("id", _KEY, key=True),  # made from the next two, which are thus unique
    _column("task", _KEY),
    _column("run_at", MOMENT),
    _column("job_id", _KEY),
    sa.Index("firm_queue_recurring_executions_by_age", "run_at"),
    rowid=False,
)
