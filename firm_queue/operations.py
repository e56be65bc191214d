"""Finding jobs by filter, and changing them in batches."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, TypedDict

from firm_core import keys
from firm_core.database import Database
from firm_core.errors import ConfigurationError
from firm_core.names import checked_name
from firm_core.quantities import Duration, aware, interval, microseconds, page_size, to_moment
from firm_core.text import refuse_unknown, unknown
from firm_queue.errors import GONE, JobNotFound
from firm_queue.model import why as reasons
from firm_queue.model.batch import Batch
from firm_queue.model.entry import Entry
from firm_queue.model.job import STATES, Job, State
from firm_queue.model.names import checked_queue
from firm_queue.model.overview import Activity
from firm_queue.running.current import RunningJob
from firm_queue.store import activity, batches, census, change, read

Jobs = Job | Entry | str | Iterable[Job | Entry | str]

# Each page is a transaction of its own, so that a million jobs do not hold up the workers.
_BATCH = 1000
_PAGE_ON = "Page on with before=."


class Filters(TypedDict, total=False):
    """A job must match all that are given."""

    state: State | None
    queue: str | None
    name: str | None
    label: str | None
    group: str | None
    batch: Batch | str | None
    #: The class of its last failure, as `Failure.error` has it.
    error: str | None
    #: It has been in its state since this time, or longer.
    until: datetime | None


def get(database: Database, job: Job | str) -> Job:
    job_id = id_of(job)
    found = keys.is_key(job_id) and database.read_as_caller(
        partial(read.search, filters={"id": job_id}, limit=1)
    )
    if not found:
        raise not_found(job_id)
    return found[0]


def get_many(database: Database, jobs: Iterable[Job | str]) -> list[Job]:
    ids = {job_id for job_id in map(_listed_id, jobs) if keys.is_key(job_id)}
    page_size(len(ids) or 1, "Get them in parts.")
    return database.read_as_caller(partial(read.by_ids, wanted=ids))


def not_found(job_id: str) -> JobNotFound:
    return JobNotFound(f"No job has the id {job_id!r:.60}. {GONE}")


def why(database: Database, job: Job | str) -> str:
    found = get(database, job)
    return reasons.why(found, database.read(partial(census.circumstances, job=found)))


def over_time(
    database: Database, span: Duration, step: Duration, queue: str | None
) -> list[Activity]:
    length, stretch = (microseconds(interval(*pair)) for pair in (("span", span), ("step", step)))
    if stretch % activity.MINUTE or max(length, stretch) > activity.KEPT:
        raise ConfigurationError("Activity goes by whole minutes, and is kept for a day.")
    name = None if queue is None else checked_queue(queue)
    return database.read(partial(activity.over_time, span=length, step=stretch, queue=name))


def get_batch(database: Database, batch: Batch | str) -> Batch:
    batch_id = id_of(batch)
    if not (
        found := keys.is_key(batch_id)
        and database.read_as_caller(partial(batches.read, ids=[batch_id]))
    ):
        raise batches.not_found(batch_id)
    return found[0]


def list_batches(database: Database, limit: int, before: Batch | str | None) -> list[Batch]:
    limit = page_size(limit, _PAGE_ON)
    start = None if before is None else _checked_id("before", "a batch", before)
    return database.read(partial(batches.page, limit=limit, before=start))


def search(database: Database, filters: Filters, limit: int, before: Job | str | None) -> list[Job]:
    limit = page_size(limit, _PAGE_ON)
    conditions = _conditions(filters)
    if before is not None:
        conditions["before"] = _checked_id("before", "a job", before)
    states = _states(filters, STATES, STATES)
    return database.read_as_caller(
        partial(read.search, filters=conditions, limit=limit, states=states)
    )


def change_listed(database: Database, how: change.Change, jobs: Jobs) -> int:
    listed = [jobs] if isinstance(jobs, Job | str) or not isinstance(jobs, Iterable) else jobs
    ids = iter(sorted({job_id for job_id in map(_listed_id, listed) if keys.is_key(job_id)}))
    return _change(database, how, list(how.sources), iter(lambda: list(islice(ids, _BATCH)), []))


def change_matching(
    database: Database, how: change.Change, filters: Filters, default: Iterable[State]
) -> int:
    states, conditions = _states(filters, how.sources, default), _conditions(filters)

    def page(before: str | None) -> list[str]:
        wanted = conditions | ({"before": before} if before else {})
        return database.read(lambda tx: read.ids(tx, states, wanted, _BATCH))

    def newest_first() -> Iterator[list[str]]:
        ids = page(None)
        while ids:
            yield ids[::-1]
            ids = page(ids[-1])

    def oldest_first() -> Iterator[list[str]]:
        """So that a job is back before those after it are, and none is met a second time."""
        for first, last in reversed([(ids[0], ids[-1]) for ids in newest_first()]):
            yield [job for job in reversed(page(keys.spell(int(last, 16) + 1))) if job >= first]

    return _change(database, how, states, oldest_first() if how is change.RETRY else newest_first())


def _change(
    database: Database, how: change.Change, states: list[State], pages: Iterable[list[str]]
) -> int:
    changed = 0
    for ids in pages:
        for _ in range(2):  # a waiter may just then be on its way back to ready
            moved = database.write(
                partial(change.apply, how=how, states=states, ids=ids), wake=True
            )
            changed += len(moved)
            if how is change.RETRY or not (ids := [job for job in ids if job not in moved]):
                break
    return changed


def _checked_id(name: str, kind: str, given: object) -> str:
    if not keys.is_key(key := id_of(given)):
        raise ConfigurationError(f"{name} must be {kind} or its id, not {given!r:.60}")
    return key


def id_of(job: object) -> str:
    return str(getattr(job, "id", job)).strip().lower()


def _listed_id(job: object) -> str:
    """A count of zero would hide that the caller passed a job's function, or a row of theirs."""
    if not isinstance(job, Job | RunningJob | Entry | str):
        raise ConfigurationError(f"Give enqueued jobs or their ids, not {type(job).__name__}.")
    return id_of(job)


def _states(filters: Filters, allowed: Iterable[State], default: Iterable[State]) -> list[State]:
    state = filters.get("state")
    if state is None:
        return list(default)
    if state not in STATES:
        raise unknown("state", state, STATES)
    if state not in allowed:
        raise ConfigurationError(f"That works on {' or '.join(allowed)} jobs, not {state} ones.")
    return [state]


def _conditions(filters: Mapping[str, object]) -> dict[str, Any]:
    conditions: dict[str, Any] = {}
    refuse_unknown("filter", filters, Filters.__annotations__)
    for name, value in filters.items():
        if name == "queue" and value is not None:
            conditions[name] = checked_queue(value)
        elif name == "until" and value is not None:
            conditions[name] = to_moment(aware(name, value))
        elif name == "batch" and value is not None:
            conditions[name] = _checked_id(name, "a batch", value)
        elif name != "state" and value is not None:
            conditions[name] = checked_name(name, value)
    return conditions
