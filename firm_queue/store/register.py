"""The rows by which workers are known to be alive.

A worker's row is also its fence. Every transaction of the worker locks it first, and recovery
deletes it, so a worker that has been presumed dead can neither record nor claim anything.
"""

import json
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from firm_core.primitives import Keyed, Move
from firm_core.quantities import from_moment, microseconds
from firm_core.sql import now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.overview import WorkerInfo
from firm_queue.model.selection import Pool, parse_pools
from firm_queue.schema import processes

_THIS = processes.c.id == param("worker_id", processes.c.id)
_NUMBER = param("number")
_RENEW = sa.update(processes).values(heartbeat_at=now(), expires_at=now() + param("lease"))

_BEAT = Statement(_RENEW.where(_THIS))
_ADVANCE = Statement(
    _RENEW.where(_THIS, processes.c.exchange < _NUMBER).values(
        exchange=_NUMBER, stopping=param("is_stopping", processes.c.stopping)
    )
)
_REMOVE = Move(Keyed(processes), None)
_LIST = Statement(
    sa.select(
        *processes.c["id", "hostname", "pid", "queues", "stopping", "started_at", "heartbeat_at"],
        processes.c.expires_at - now(),
        processes.c.job_names,
    ).order_by(processes.c.id)
)
_ABILITIES = Statement(sa.select(processes.c.job_names, processes.c.queues))


def register(
    tx: Transaction,
    worker_id: str,
    *,
    hostname: str,
    pid: int,
    queues: str,
    job_names: Collection[str],
    rulebook: str,
    schedules: Mapping[str, str],
    dead_after: float,
) -> None:
    if beat(tx, worker_id, dead_after):  # the reply to an earlier try was lost
        return
    moment = tx.now()
    times = (moment, moment, moment + microseconds(dead_after))
    code = (json.dumps(sorted(job_names)), rulebook, json.dumps(schedules, sort_keys=True))
    tx.insert_many(processes, [(worker_id, hostname, pid, *times, 0, 0, queues, *code)])


def beat(tx: Transaction, worker_id: str, dead_after: float) -> bool:
    """Whether the worker is still registered."""
    return bool(tx.run(_BEAT, {"worker_id": worker_id, "lease": microseconds(dead_after)}))


def advance(
    tx: Transaction, worker_id: str, dead_after: float, number: int, stopping: bool
) -> bool:
    """Beat, and note that exchange `number` has happened. False if it had, or the row is gone."""
    lease = microseconds(dead_after)
    params = {
        "worker_id": worker_id,
        "lease": lease,
        "number": number,
        "is_stopping": int(stopping),
    }
    return bool(tx.run(_ADVANCE, params))


def deregister(tx: Transaction, worker_id: str) -> bool:
    return bool(tx.move(_REMOVE, {"keys": [worker_id]}))


def workers(tx: Transaction) -> list[WorkerInfo]:
    found = []
    for *who, stopping, start, beaten, left, names in tx.rows(_LIST):
        times, known = (from_moment(start), from_moment(beaten)), tuple(json.loads(names))
        key, host, pid, queues = who
        found.append(WorkerInfo(key, host, pid, queues, bool(stopping), *times, left < 0, known))
    return found


def abilities(tx: Transaction) -> list[tuple[list[str], Pool]]:
    """Each pool of each worker, with the job names that the worker knows."""
    return [
        (json.loads(names), pool)
        for names, queues in tx.rows(_ABILITIES)
        for pool in parse_pools("queues", queues)
    ]
