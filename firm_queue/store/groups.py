"""Who is in each group. Joining is a plain insert, so an enqueue waits for nobody."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from firm_core.primitives import Keyed, Move
from firm_core.sql import narrowed, one_of
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.semaphore import Turn
from firm_queue.schema import members

#: The columns that a writer fills.
_GIVEN = narrowed(members, ["job_id", "semaphore"])
_OF_JOBS = Statement(
    sa.select(members.c.job_id, members.c.id).where(one_of(members.c.job_id, "ids"))
)
_DELETE = Move(Keyed(members), None)


def join(tx: Transaction, jobs_and_groups: Iterable[tuple[str, str]]) -> None:
    tx.insert_many(_GIVEN, [(job, Turn.key(group)) for job, group in jobs_and_groups])


def places_of(tx: Transaction, ids: Collection[str]) -> dict[str, int]:
    """For those of the jobs that are in a group."""
    return dict(tx.rows(_OF_JOBS, {"ids": ids})) if ids else {}


def leave(tx: Transaction, ids: Collection[str]) -> None:
    if places := places_of(tx, ids):
        tx.transfer(_DELETE, {"keys": sorted(places.values())})
