"""Find jobs in the execution tables. A job that moves meanwhile is seen once.

Small tables are read whole. If one is large, a filter leads the way: a label by its index, and the
others by one pass over the records. An index on the name would cost each enqueue a tenth.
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

_RECORDED = {"batch": jobs.c.batch_id, "group": jobs.c.group_name, "name": jobs.c.name}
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
    params, names = {**filters, "limit": limit}, frozenset(filters)
    if lead := next((name for name in ("label", *_RECORDED) if name in filters), None):
        is_large = dict(zip(TABLES, tx.rows(_LARGE)[0], strict=True))
        if any(is_large[pair] for pair in tables):
            # One statement for the small tables too, or a job could slip between the two.
            tables = tuple(sorted(tables, key=lambda pair: not is_large[pair]))
            found = (
                tx.scan(_by_label(tables, names), {**params, "labels": [filters[lead]]})
                if lead == "label"
                else tx.rows(_by_record(lead, tables, names), params)
            )
            return executions(tx, states, {"ids": [job for (job,) in found]}, limit)
    rows = tx.rows(_reading(tables, names), params)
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
def _by_label(tables: Tables, filters: frozenset[str]) -> Scan:
    label, job_id = labels.c.label, labels.c.job_id
    where = sa.and_(one_of(label, "labels"), *_found_in(tables, job_id, filters - {"label"}))
    order = descending_within(label, job_id)
    return Scan(labels, "firm_queue_labels_by_label", [job_id], where, order)


@functools.cache
def _by_record(lead: str, tables: Tables, filters: frozenset[str]) -> Statement:
    is_wanted = _RECORDED[lead] == param(lead, jobs.c.name)
    wanted = sa.select(jobs.c.id).where(is_wanted, *_found_in(tables, jobs.c.id, filters - {lead}))
    return Statement(wanted.order_by(jobs.c.id.desc()).limit(param("limit")))


def _found_in(tables: Tables, job_id: sa.Column[str], filters: frozenset[str]) -> list[Expression]:
    # Each subquery names the outer row by text: a Scan's FROM is not SQLAlchemy's to see.
    outer: Expression = sa.literal_column(f"{job_id.table.name}.{job_id.name}", job_id.type)

    def of_execution(name: str) -> Expression:
        found = (sa.select(table.c[name]).where(table.c.job_id == outer) for _, table in tables)
        return sa.func.coalesce(*(one.scalar_subquery() for one in found), sa.null())

    others = [_condition(outer, of_execution, name) for name in sorted(filters)]
    return [*others, of_execution("queue").is_not(None)]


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
        **{one: recorded(column, job_id) == value for one, column in _RECORDED.items()},
        "error": last_error(job_id) == value,
        "label": labelled.correlate_except(label).scalar_subquery().is_not(None),
    }[name]
