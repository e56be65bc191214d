"""Our queue against the peer that sets each target."""

from benchmarks.contenders import FIRM_1, FLOOR, HUEY, OURS, PGQUEUER, Contender
from benchmarks.databases import MYSQL, POSTGRESQL, SQLITE, Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.speed import bare_insert, command_line, latency, supervised, throughput


def rows(database: Database, sizes: Sizes) -> list[Row]:
    return [
        *_drain(database, sizes),
        *(_drain_by_command(sizes) if database is POSTGRESQL else []),
        _bulk(database, sizes),
        _single(database, sizes),
        _latency(database, sizes),
    ]


def _drain(database: Database, sizes: Sizes) -> list[Row]:
    peer, jobs, factor = {
        POSTGRESQL: (PGQUEUER, sizes.bulk, 2),
        SQLITE: (HUEY, sizes.huey, 10),
        MYSQL: (FIRM_1, sizes.firm_1, 30),
    }[database]
    theirs = _throughput(peer, database, jobs, bulk=peer is PGQUEUER)
    return [
        Row(
            name=name,
            work=f"Drain {sizes.bulk:,} no-op `{kind}` jobs",
            unit="/s",
            target=Target("at least", factor),
            ours=Figure(_throughput(OURS, database, sizes.bulk, job=job, bulk=True), "drain"),
            other=Figure(theirs, "drain", _label(peer, jobs, sizes.bulk)),
        )
        for name, kind, job in [
            ("drain-def", "def", "noop"),
            ("drain-async", "async def", "async_noop"),
        ]
    ]


def _drain_by_command(sizes: Sizes) -> list[Row]:
    theirs = Trial(command_line, PGQUEUER, POSTGRESQL, (sizes.bulk,))
    return [
        Row(
            name=name,
            work=f"Drain {sizes.bulk:,} by `firm queue {command}`, start-up included",
            unit="/s",
            target=Target("at least", 2),
            ours=Figure(Trial(trial, OURS, POSTGRESQL, (sizes.bulk,)), "drain"),
            other=Figure(theirs, "drain", PGQUEUER.title),
        )
        for name, command, trial in [
            ("drain-command", "drain", command_line),
            ("drain-supervised", "start", supervised),
        ]
    ]


def _bulk(database: Database, sizes: Sizes) -> Row:
    if database is POSTGRESQL:
        theirs, factor = _throughput(PGQUEUER, database, sizes.bulk, bulk=True), 2.0
    else:
        theirs, factor = Trial(bare_insert, FLOOR, database, (sizes.bulk,)), 0.5
    return Row(
        name="bulk",
        work=f"Bulk enqueue {sizes.bulk:,}",
        unit="/s",
        target=Target("at least", factor),
        ours=Figure(_throughput(OURS, database, sizes.bulk, bulk=True), "enqueue"),
        other=Figure(theirs, "enqueue", theirs.contender.title),
    )


def _single(database: Database, sizes: Sizes) -> Row:
    if database is POSTGRESQL:
        peer, jobs, factor = PGQUEUER, sizes.single, 1.3
    else:
        peer, jobs, factor = FIRM_1, sizes.firm_1, 2.0
    theirs = _throughput(peer, database, jobs, bulk=False)
    return Row(
        name="single",
        work=f"Enqueue {sizes.single:,} one by one",
        unit="/s",
        target=Target("at least", factor),
        ours=Figure(_throughput(OURS, database, sizes.single, bulk=False), "enqueue"),
        other=Figure(theirs, "enqueue", _label(peer, jobs, sizes.single)),
    )


def _latency(database: Database, sizes: Sizes) -> Row:
    theirs = Figure(Trial(latency, PGQUEUER, database, (sizes.trickle,)), "wait", PGQUEUER.title)
    other, target = {
        POSTGRESQL: (theirs, Target("under", 1)),
        SQLITE: (None, Target("at most", 15)),
        MYSQL: (None, Target("at most", 60)),
    }[database]
    return Row(
        name="latency",
        work=f"Idle enqueue-to-start, median of {sizes.trickle}",
        unit=" ms",
        target=target,
        ours=Figure(Trial(latency, OURS, database, (sizes.trickle,)), "wait"),
        other=other,
    )


def _throughput(
    contender: Contender, database: Database, jobs: int, *, job: str = "noop", bulk: bool
) -> Trial:
    return Trial(throughput, contender, database, (jobs, job, bulk))


def _label(peer: Contender, its_jobs: int, our_jobs: int) -> str:
    return peer.title if its_jobs == our_jobs else f"{peer.title}, {its_jobs:,} jobs"
