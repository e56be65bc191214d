"""Count jobs: by state, by queue, by error, and by the limit that holds them."""

from collections import defaultdict

import sqlalchemy as sa

from firm_core.primitives import Expression
from firm_core.quantities import from_moment, to_moment
from firm_core.sql import constant, now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import STATES, Job, State
from firm_queue.model.overview import FailureGroup, LimitInfo, QueueInfo
from firm_queue.model.semaphore import Slots, Turn
from firm_queue.model.why import MOST_AHEAD, Circumstances
from firm_queue.schema import TABLES, blocked, claimed, failed, jobs, limited, ready
from firm_queue.schema import semaphores as semaphore_rows
from firm_queue.store import register, search, semaphores
from firm_queue.store.pause import paused_queues

_LIVE: tuple[State, ...] = ("scheduled", "ready", "blocked", "claimed", "failed")
_COUNT = sa.func.count()


def _counting(rows: sa.Table | sa.Subquery) -> Expression:
    return sa.select(_COUNT).select_from(rows).scalar_subquery()


def _first(table: sa.Table) -> sa.Subquery:
    return sa.select(constant(1).label("one")).select_from(table).limit(param("most")).subquery()


_COUNTS = Statement(sa.select(*(_counting(table) for _, table in TABLES)))
_COUNTS_UP_TO = Statement(sa.select(*(_counting(_first(table)) for _, table in TABLES)))
_BY_QUEUE = Statement(
    sa.union_all(
        *(
            sa.select(
                constant("unknown" if table is blocked else state),
                table.c.queue,
                _COUNT,
                now() - sa.func.min(table.c.due_at),
            )
            # In the order of an index, where there is one.
            .group_by(*([table.c.lane] if table is ready else []), table.c.queue)
            for state, table in TABLES
            if state in _LIVE
        )
    )
)
_CLAIMED_QUEUES = Statement(sa.select(claimed.c.queue).distinct())

_failed = sa.select(
    search.recorded(jobs.c.name, failed.c.job_id).label("name"),
    search.last_error(failed.c.job_id).label("error"),
    *failed.c["job_id", "since"],
).subquery()
_BY_ERROR = Statement(
    sa.select(
        *_failed.c["name", "error"], _COUNT, *map(sa.func.max, _failed.c["job_id", "since"])
    ).group_by(*_failed.c["name", "error"])
)
_WAITERS = Statement(sa.select(limited.c.semaphore, _COUNT).group_by(limited.c.semaphore))
_SOME_SEMAPHORES = Statement(
    sa.select(semaphore_rows.c.id).order_by(semaphore_rows.c.expires_at).limit(param("limit"))
)
_own = ready.alias()
_ITS_LANE = sa.select(_own.c.lane).where(_own.c.job_id == param("job_id", jobs.c.id))
_PLACE = list(ready.c["priority", "due_at", "job_id"])
_FIRST_IN_QUEUE = (
    sa.select(*_PLACE)
    .where(
        ready.c.lane == _ITS_LANE.scalar_subquery(), ready.c.queue == param("queue", ready.c.queue)
    )
    .order_by(*_PLACE)
    .limit(constant(MOST_AHEAD))
    .subquery()
)
_AHEAD = Statement(
    sa.select(_COUNT)
    .select_from(_FIRST_IN_QUEUE)
    .where(sa.tuple_(*_FIRST_IN_QUEUE.c) < sa.tuple_(*(param(one.name, one) for one in _PLACE)))
)


def counts(tx: Transaction, most: int | None = None) -> dict[State, int]:
    found = dict.fromkeys(STATES, 0)
    (row,) = tx.rows(_COUNTS) if most is None else tx.rows(_COUNTS_UP_TO, {"most": most})
    for (state, _), count in zip(TABLES, row, strict=True):
        found[state] += count
    return found if most is None else {state: min(count, most) for state, count in found.items()}


def queues(tx: Transaction) -> list[QueueInfo]:
    paused, workers = paused_queues(tx), register.workers(tx)
    found: dict[str, dict[State, int]] = defaultdict(lambda: dict.fromkeys(_LIVE, 0))
    latency: dict[str, float] = defaultdict(float)
    unknown: dict[str, int] = defaultdict(int)
    for state, queue, count, overdue in tx.rows(_BY_QUEUE):
        found[queue]["blocked" if state == "unknown" else state] += count
        unknown[queue] += count * (state == "unknown")
        if state in ("ready", "unknown") or (state == "scheduled" and overdue > 0):
            latency[queue] = max(latency[queue], int(overdue) / 1e6, 1e-6)
    serving = {name: sum(one.serves(name) for one in workers) for name in sorted({*found, *paused})}
    return [
        QueueInfo(name, name in paused, found[name], latency[name], count, unknown[name])
        for name, count in serving.items()
    ]


def claimed_queues(tx: Transaction) -> list[str]:
    return [queue for (queue,) in tx.rows(_CLAIMED_QUEUES)]


def failure_groups(tx: Transaction) -> list[FailureGroup]:
    """The largest first."""
    groups = [
        FailureGroup(name or "(deleted)", error or "", count, example, from_moment(since))
        for name, error, count, example, since in tx.rows(_BY_ERROR)
    ]
    return sorted(groups, key=lambda group: (-group.count, group.name, group.error))


def limits(tx: Transaction, limit: int) -> list[LimitInfo]:
    """Those with the most waiters first."""
    waiting: dict[str, int] = dict(tx.rows(_WAITERS))
    busiest = sorted(waiting, key=waiting.__getitem__, reverse=True)[:limit]
    others = [key for (key,) in tx.rows(_SOME_SEMAPHORES, {"limit": limit})]
    found = []
    for key, one in semaphores.read(tx, {*busiest, *others}).items():
        count = waiting.get(key, 0)
        if isinstance(one, Slots) and not one.is_idle:
            rule = "; ".join(map(str, one.lines.values())) or None
            found.append(LimitInfo("label", one.label, rule, tuple(sorted(one.running)), count))
        elif isinstance(one, Turn) and one.head:
            found.append(LimitInfo("group", one.group, "1 running, in order", (one.head,), count))
    return sorted(found, key=lambda one: (-one.waiting, one.name))[:limit]


def circumstances(tx: Transaction, job: Job) -> Circumstances:
    place = {"priority": job.priority, "due_at": to_moment(job.due_at), "job_id": job.id}
    is_ready = job.state == "ready"
    ahead = tx.value(_AHEAD, {**place, "queue": job.queue}) if is_ready else 0
    is_paused = job.queue in paused_queues(tx)
    return Circumstances(from_moment(tx.now()), is_paused, register.workers(tx), ahead)
