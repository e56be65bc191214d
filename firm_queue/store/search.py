"""Find jobs in the execution tables. A job that moves meanwhile is seen once.

A filter that has an index of its own leads the way into tables that are large. A small table is
quicker to read whole.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

import sqlalchemy as sa

from firm_core.primitives import Expression, Scan
from firm_core.sql import constant, descending_within, one_of, param
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import STATES, State
from firm_queue.schema import TABLES, failures, jobs, labels

_SMALL = 1000

#: For each filter that can lead: the index, its first column, and its second, which is a job's id.
_LEADS = {
    "batch": ("firm_queue_jobs_by_batch", jobs.c.batch_id, jobs.c.id),
    "label": ("firm_queue_labels_by_label", labels.c.label, labels.c.job_id),
    "name": ("firm_queue_jobs_by_name", jobs.c.name, jobs.c.id),
}
_LARGE = Statement(
    sa.select(
        *(
            sa.select(table.c.job_id)
            .order_by(table.c.job_id.desc())
            .limit(constant(1))
            .offset(constant(_SMALL))
            .scalar_subquery()
            for _, table in TABLES
        )
    )
)

Tables = tuple[tuple[State, sa.Table], ...]


def states_of(tx: Transaction, wanted: Collection[str]) -> dict[str, State]:
    return {row[0]: row[1] for row in by_ids(tx, wanted)}


def by_ids(tx: Transaction, wanted: Collection[str]) -> list[Row]:
    return executions(tx, STATES, {"ids": wanted}, len(wanted)) if wanted else []


def executions(
    tx: Transaction, states: Sequence[State], filters: Mapping[str, object], limit: int
) -> list[Row]:
    """The newest that match all `filters`: those of `Filters`, and id, ids and before."""
    tables = tuple(pair for pair in TABLES if pair[0] in states)
    params, names, rows = {**filters, "limit": limit}, frozenset(filters), []
    if lead := next((name for name in _LEADS if name in filters), None):
        is_large = dict(zip(TABLES, tx.rows(_LARGE)[0], strict=True))
        if large := tuple(pair for pair in tables if is_large[pair]):
            found = tx.scan(_following(lead, large, names), {**params, "leads": [filters[lead]]})
            rows += executions(tx, states, {"ids": [job for (job,) in found]}, limit)
            tables = tuple(pair for pair in tables if pair not in large)
    if tables:
        rows += tx.rows(_reading(tables, names), params)
    return sorted({row[0]: row for row in rows}.values(), reverse=True)[:limit]


def last_error(job_id: Expression) -> Expression:
    newest = sa.select(failures.c.error).where(failures.c.job_id == job_id)
    return (
        newest.order_by(failures.c.id.desc())
        .limit(constant(1))
        .correlate_except(failures)
        .scalar_subquery()
    )


def recorded(column: Expression, job_id: Expression) -> Expression:
    record = jobs.alias()
    found = sa.select(record.c[column.name]).where(record.c.id == job_id)
    return found.correlate_except(record).scalar_subquery()


@functools.cache
def _reading(tables: Tables, filters: frozenset[str]) -> Statement:
    def newest(state: State, table: sa.Table) -> sa.Select[object]:
        rows = (
            sa.select(
                table.c.job_id,
                constant(state).label("state"),
                *table.c["queue", "priority", "due_at", "since", "attempts", "crashes"],
                table.c.get("process_id", sa.null()).label("worker"),
                table.c.get("semaphore", sa.null()).label("semaphore"),
                table.c.get("line", sa.null()).label("line"),
            )
            .where(*(_condition(table.c.job_id, table.c.__getitem__, name) for name in filters))
            .order_by(table.c.job_id.desc())
            .limit(param("limit"))
        )
        return sa.select(rows.subquery())

    return Statement(sa.union_all(*(newest(*pair) for pair in tables)))


@functools.cache
def _following(lead: str, tables: Tables, filters: frozenset[str]) -> Scan:
    index, column, job_id = _LEADS[lead]
    # Each subquery names the outer row by text: the Scan's FROM is not SQLAlchemy's to see.
    outer: Expression = sa.literal_column(f"{job_id.table.name}.{job_id.name}", job_id.type)

    def of_execution(name: str) -> Expression:
        found = (sa.select(t.c[name]).where(t.c.job_id == outer) for _, t in tables)
        return sa.func.coalesce(*(one.scalar_subquery() for one in found), sa.null())

    others = [_condition(outer, of_execution, name) for name in sorted(filters - {lead})]
    is_there = of_execution("queue").is_not(None)
    where = sa.and_(one_of(column, "leads"), column.is_not(None), *others, is_there)
    return Scan(column.table, index, [job_id], where, descending_within(column, job_id))


def _condition(
    job_id: Expression, of_execution: Callable[[str], Expression], name: str
) -> Expression:
    value, label = param(name, jobs.c.name), labels.alias()
    labelled = sa.select(label.c.label).where(label.c.job_id == job_id, label.c.label == value)
    return {
        "id": job_id == value,
        "ids": one_of(job_id, "ids"),
        "before": job_id < value,
        "queue": of_execution("queue") == value,
        "until": of_execution("since") <= param("until"),
        "name": recorded(jobs.c.name, job_id) == value,
        "group": recorded(jobs.c.group_name, job_id) == value,
        "batch": recorded(jobs.c.batch_id, job_id) == value,
        "error": last_error(job_id) == value,
        "label": labelled.correlate_except(label).scalar_subquery().is_not(None),
    }[name]
