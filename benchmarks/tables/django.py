"""Our Django backends against those that also keep their data in the project's database."""

from collections.abc import Iterator

from benchmarks.contenders import DATABASE_CACHE, DJANGO_TASKS_DB, OUR_DJANGO
from benchmarks.databases import Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.cache import get_and_set
from benchmarks.trials.speed import throughput


def rows(database: Database, sizes: Sizes) -> list[Row]:
    return [*_tasks(database, sizes), *_cache(database)]


def _tasks(database: Database, sizes: Sizes) -> Iterator[Row]:
    jobs, few = 2 * sizes.single, sizes.firm_1
    for job, kind, bulk in (("noop", "def", False), ("async_noop", "async def", True)):
        ours = Trial(throughput, OUR_DJANGO, database, (jobs, job, bulk))
        theirs = Trial(throughput, DJANGO_TASKS_DB, database, (few, job, bulk))
        enqueuing = f"Enqueue them {'in one `atomic()`' if bulk else 'one by one'}"
        for figure, work, target in (
            ("drain", f"Drain {jobs:,} no-op `{kind}` tasks", Target("at least", 10)),
            ("enqueue", enqueuing, None),
        ):
            other = Figure(theirs, figure, f"{DJANGO_TASKS_DB.title}, {few:,} tasks")
            yield Row("django-tasks", work, "/s", target, Figure(ours, figure), other)


def _cache(database: Database) -> Iterator[Row]:
    for entries, size in ((1_000, 1_000), (200, 100_000)):
        ours = Trial(get_and_set, OUR_DJANGO, database, (entries, size))
        theirs = Trial(get_and_set, DATABASE_CACHE, database, (entries, size))
        for call in ("get", "set"):
            work = f"`{call}`, {entries:,} entries of {size // 1000} kB"
            other = Figure(theirs, call, DATABASE_CACHE.title)
            yield Row("django-cache", work, "/s", Target("at least", 2), Figure(ours, call), other)
