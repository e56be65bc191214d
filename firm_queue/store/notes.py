"""Write and read what runs leave behind."""

from collections.abc import Sequence

import sqlalchemy as sa

from firm_core.batches import batches
from firm_core.primitives import Fetch
from firm_core.sql import constant, param
from firm_core.statements import Row, Statement
from firm_core.transactions import Transaction
from firm_queue.model.note import Kind, Note, key_of
from firm_queue.schema import notes

_BRIEF = ("progress", "delivery", "run")
_OF_JOBS = Fetch(notes, list(notes.c["noted_at", "kind", "name", "value"]))
_IN_BRIEF = Fetch(
    notes,
    [
        *notes.c["noted_at", "kind", "name"],
        sa.case((notes.c.kind.in_([*map(constant, _BRIEF)]), notes.c.value)),
    ],
)
_ONE = Statement(
    sa.select(notes.c.value).where(
        notes.c.job_id == param("job", notes.c.job_id), notes.c.id == param("key", notes.c.id)
    )
)


def write(tx: Transaction, by_job: Sequence[tuple[str, Note]]) -> None:
    if by_job:
        moment = tx.now()
        rows = [(job, one.key, one.kind, one.name, moment, one.value) for job, one in by_job]
        for some in batches(rows, lambda row: len(row[-1]), most=2000):
            tx.upsert_many(notes, some)


def value(tx: Transaction, job_id: str, kind: Kind, name: str = "") -> str | None:
    found: str | None = tx.value(_ONE, {"job": job_id, "key": key_of(kind, name)})
    return found


def of_jobs(tx: Transaction, ids: Sequence[str]) -> dict[str, list[Note]]:
    """Oldest first."""
    return _by_job(tx.fetch(_OF_JOBS, ids))


def in_brief(tx: Transaction, ids: Sequence[str]) -> dict[str, list[Note]]:
    """`of_jobs`, with no value but those of progress, deliveries and runs."""
    return _by_job(tx.fetch(_IN_BRIEF, ids))


def _by_job(rows: Sequence[Row]) -> dict[str, list[Note]]:
    found: dict[str, list[Note]] = {}
    for job, _, *note in sorted(rows, key=lambda row: row[1]):
        found.setdefault(job, []).append(Note(*note))
    return found
