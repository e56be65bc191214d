"""How a job ended, even after retention has deleted it.

Nearly all deleted jobs had finished and were not young, so only the others leave a row. An id
without one counts as finished, unless it is young, or newer than any that has been deleted. Then it
is that of an enqueue which has not committed.
"""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from firm_core import keys
from firm_core.primitives import Fetch, InsertIfAbsent, Move, Take
from firm_core.sql import constant, now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.job import State
from firm_queue.schema import remains
from firm_queue.store import links, search

_KEPT = 30 * 86400 * 10**6
_YOUNG = 3600 * 10**6
#: The key of the row that is kept for as long as the newest deleted id counts.
_NEWEST = "newest"

_READ = Fetch(remains, [remains.c.state, remains.c.kept_until])
_BEGIN = InsertIfAbsent(
    remains,
    {"job_id": constant(_NEWEST), "state": constant("finished"), "kept_until": param("moment")},
)
_RAISE = Statement(
    sa.update(remains)
    .where(remains.c.job_id == constant(_NEWEST), remains.c.kept_until < param("moment"))
    .values(kept_until=param("moment"))
)
_OLD = remains.c.kept_until < now()
_FORGET = Move(Take(remains, "firm_queue_remains_by_age", _OLD, [remains.c.kept_until]), None)


def leave(tx: Transaction, deleted: Mapping[str, State]) -> None:
    awaited, moment = set(links.awaited(tx, deleted).values()), tx.now()
    rows = []
    for job, how in deleted.items():
        if how != "finished" or job in awaited:
            rows.append((job, how, moment + _KEPT))
        elif (grown_up := keys.moment_of(job) + _YOUNG) > moment:
            rows.append((job, how, grown_up))
    tx.insert_many(remains, rows)
    tx.move(_FORGET, {"limit": 2 * len(deleted)})
    tx.insert_if_absent(_BEGIN, newest := {"moment": keys.moment_of(max(deleted)) + _KEPT})
    tx.run(_RAISE, newest)


def states_of(tx: Transaction, ids: Collection[str]) -> dict[str, State]:
    """Leaves out an id that no job has had, and one whose job is too long gone to tell."""
    states = search.states_of(tx, ids)
    if not (gone := [job for job in ids if job not in states]):
        return states
    rows = {job: rest for job, *rest in tx.fetch(_READ, [_NEWEST, *gone])}
    moment = tx.now()
    newest = min(moment - _YOUNG, rows[_NEWEST][1] - _KEPT) if _NEWEST in rows else 0
    for job in gone:
        if job in rows:
            states[job] = rows[job][0]
        elif moment - _KEPT < keys.moment_of(job) <= newest:
            states[job] = "finished"
    return states
