"""Finding jobs by filter, and changing them in batches."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TypedDict

from firm_core import keys
from firm_core.database import Database
from firm_core.errors import ConfigurationError
from firm_core.names import checked_name
from firm_core.quantities import page_size
from firm_core.text import unknown
from firm_queue.errors import JobNotFound
from firm_queue.model.job import STATES, Job, State
from firm_queue.model.names import checked_queue
from firm_queue.running.current import RunningJob
from firm_queue.store import change, read

Jobs = Job | str | Iterable[Job | str]

# Each batch is a transaction of its own, so that a million jobs do not hold up the workers.
_BATCH = 1000


class Filters(TypedDict, total=False):
    """A job must match all that are given."""

    state: State | None
    queue: str | None
    name: str | None
    label: str | None
    group: str | None


def get(database: Database, job: Job | str) -> Job:
    job_id = _id_of(job)
    found = keys.is_key(job_id) and database.read(
        partial(read.search, filters={"id": job_id}, limit=1)
    )
    if not found:
        raise JobNotFound(
            f"No job has the id {job_id!r:.60}. Its transaction may be open or rolled back, "
            "or it ended longer ago than the retention."
        )
    return found[0]


def search(database: Database, filters: Filters, limit: int, before: Job | str | None) -> list[Job]:
    limit = page_size(limit, "Page on with before=.")
    conditions = _conditions(filters)
    if before is not None:
        conditions["before"] = _id_of(before)
        if not keys.is_key(conditions["before"]):
            raise ConfigurationError(f"before must be a job or its id, not {before!r:.60}")
    states = _states(filters, STATES, STATES)
    return database.read(partial(read.search, filters=conditions, limit=limit, states=states))


def change_listed(database: Database, how: change.Change, jobs: Jobs) -> int:
    listed = [jobs] if isinstance(jobs, Job | str) or not isinstance(jobs, Iterable) else jobs
    ids = iter(sorted({job_id for job_id in map(_listed_id, listed) if keys.is_key(job_id)}))
    return _change(database, how, list(how), iter(lambda: list(islice(ids, _BATCH)), []))


def change_matching(
    database: Database, how: change.Change, filters: Filters, default: Iterable[State]
) -> int:
    states, conditions = _states(filters, how, default), _conditions(filters)

    def batches() -> Iterator[list[str]]:
        # Ids only fall, so a job that is retried and fails again is not met a second time.
        while ids := database.read(lambda tx: read.ids(tx, states, conditions, _BATCH)):
            conditions["before"] = ids[-1]
            yield ids[::-1]

    return _change(database, how, states, batches())


def _change(
    database: Database, how: change.Change, states: list[State], batches: Iterable[list[str]]
) -> int:
    changed = 0
    for ids in batches:
        for _ in range(2):  # a waiter may just then be on its way back to ready
            moved = database.write(
                partial(change.apply, how=how, states=states, ids=ids), wake=True
            )
            changed += len(moved)
            if how is change.RETRY or not (ids := [job for job in ids if job not in moved]):
                break
    return changed


def _id_of(job: object) -> str:
    return str(getattr(job, "id", job)).strip().lower()


def _listed_id(job: object) -> str:
    """A count of zero would hide that the caller passed a job's function, or a row of theirs."""
    if not isinstance(job, Job | RunningJob | str):
        raise ConfigurationError(f"Give enqueued jobs or their ids, not {type(job).__name__}.")
    return _id_of(job)


def _states(filters: Filters, allowed: Iterable[State], default: Iterable[State]) -> list[State]:
    state = filters.get("state")
    if state is None:
        return list(default)
    if state not in STATES:
        raise unknown("state", state, STATES)
    if state not in allowed:
        raise ConfigurationError(f"That works on {' or '.join(allowed)} jobs, not {state} ones.")
    return [state]


def _conditions(filters: Mapping[str, object]) -> dict[str, str]:
    conditions = {}
    for name, value in filters.items():
        if name not in Filters.__annotations__:
            raise unknown("filter", name, Filters.__annotations__)
        if name != "state" and value is not None:
            conditions[name] = (
                checked_queue(value) if name == "queue" else checked_name(name, value)
            )
    return conditions
