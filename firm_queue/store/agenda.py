"""All that a dispatcher might have to do next, in the one statement that an idle poll costs."""

import math
from typing import NamedTuple

import sqlalchemy as sa

from firm_core.primitives import Expression
from firm_core.sql import constant, now
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.schema import batch_counts, dependencies, scheduled, semaphores, uniques


class Agenda(NamedTuple):
    #: The seconds until a job falls due, and until a semaphore expires. Below zero if one has.
    next_job: float
    next_review: float
    any_debounced: bool
    any_links: bool


def _countdown(column: Expression) -> Expression:
    return sa.select(column - now()).order_by(column).limit(constant(1)).scalar_subquery()


def _any_flagged(column: Expression) -> Expression:
    return sa.select(column).where(column == constant(1)).limit(constant(1)).scalar_subquery()


_AGENDA = Statement(
    sa.select(
        *map(_countdown, (scheduled.c.due_at, semaphores.c.expires_at)),
        *map(_any_flagged, (uniques.c.is_retimed, dependencies.c.is_due, batch_counts.c.is_new)),
    )
)


def read(tx: Transaction) -> Agenda:
    ((*times, retimed, dependency, count),) = tx.rows(_AGENDA)
    job, review = (math.inf if left is None else int(left) / 1e6 for left in times)
    return Agenda(job, review, bool(retimed), bool(dependency or count))
