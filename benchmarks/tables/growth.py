"""Our queue against itself as it grows, and against fixed budgets."""

from collections.abc import Iterator

from benchmarks.contenders import OURS
from benchmarks.databases import Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.costs import async_enqueue, idling, sharing, show_help, sleepers
from benchmarks.trials.growth import SMALL_BACKLOG, backlog, schedule

# "Does not grow" needs a number. Over a million jobs, this is a leak of five bytes a job.
ALLOCATOR_SLACK_MB = 5


def rows(database: Database, sizes: Sizes) -> list[Row]:
    return [
        *_backlog(database, sizes),
        *_async_enqueue(database, sizes),
        *_budgets(database, sizes),
    ]


def _backlog(database: Database, sizes: Sizes) -> Iterator[Row]:
    arguments = (sizes.backlog, sizes.backlog_runs)
    queued = Trial(backlog, OURS, database, arguments, repeats=False)
    scheduled = Trial(schedule, OURS, database, arguments, repeats=False)
    states = {"waiting": queued, "scheduled": scheduled, "paused": queued, "finished": queued}
    for state, trial in states.items():
        for work in ("claim", "enqueue"):
            yield Row(
                name=f"backlog-{state}",
                work=f"{work.capitalize()} with {sizes.backlog:,} {state}",
                unit=" µs",
                target=Target("at most", 1.5),
                ours=Figure(trial, f"{state} {work} large"),
                other=Figure(trial, f"{state} {work} small", f"with {SMALL_BACKLOG:,}"),
            )
    yield Row(
        name="backlog-memory",
        work=f"Worker's peak RSS with {sizes.backlog:,} queued",
        unit=" MB",
        target=Target("under", 100),
        ours=Figure(queued, "peak"),
    )
    yield Row(
        name="backlog-memory",
        work="Its growth while it drains them",
        unit=" MB",
        target=Target("under", ALLOCATOR_SLACK_MB),
        ours=Figure(queued, "growth"),
    )


def _async_enqueue(database: Database, sizes: Sizes) -> Iterator[Row]:
    trial = Trial(async_enqueue, OURS, database, (sizes.single // 2,))
    for way, callers, factor in [("alone", "one caller", 2), ("together", "50 callers", 1)]:
        yield Row(
            name="aenqueue",
            work=f"Async enqueue, {callers}, a job",
            unit=" µs",
            target=Target("at most", factor),
            ours=Figure(trial, way),
            other=Figure(trial, "sync", "sync"),
        )


def _budgets(database: Database, sizes: Sizes) -> Iterator[Row]:
    yield Row(
        name="sleepers",
        work="5,000 `async def` jobs of 1 s at concurrency 1,000",
        unit=" s",
        target=Target("at most", 7),
        ours=Figure(Trial(sleepers, OURS, database, (5_000,)), "took"),
    )
    shared = Trial(sharing, OURS, database, (400,))
    yield Row(
        name="processes",
        work="400 jobs of 100 ms on four processes of five threads",
        unit=" s",
        target=Target("at most", 1.2),
        ours=Figure(shared, "took"),
        other=Figure(shared, "ideal", "ideal"),
    )
    yield Row(
        name="idle",
        work="Idle worker with all roles, share of a core",
        unit="%",
        target=Target("under", 2),
        ours=Figure(Trial(idling, OURS, database, (sizes.idle_seconds,)), "cpu"),
    )
    yield Row(
        name="help",
        work="`firm --help`",
        unit=" ms",
        target=Target("at most", 150),
        ours=Figure(Trial(show_help, OURS, database), "took"),
    )
