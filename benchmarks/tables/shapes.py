"""Our queue on other inputs than the plainest, beside the fastest peer where that has the like."""

from collections.abc import Iterator

from benchmarks.contenders import OURS, PGQUEUER
from benchmarks.databases import DISTANT, POSTGRESQL, Database
from benchmarks.tables import Figure, Row, Sizes, Target
from benchmarks.trials import Trial
from benchmarks.trials.shapes import arriving, old_snapshot, shaped, transactional
from benchmarks.trials.speed import throughput

SHARED = {
    "large": "10 kB arguments",
    "queues": "100 queues and 7 priorities",
    "failing": "a tenth failing",
}
OWN = {
    "nested": "a nested argument",
    "labels": "two labels",
    "prefix": "100 queues, served as `q*`",
    "by-name": "`by_name`, from a queue that does not define them",
}
BOTH = (("Bulk enqueue", "enqueue"), ("Drain", "drain"))


def rows(database: Database, sizes: Sizes) -> list[Row]:
    joined = Figure(Trial(transactional, OURS, database, (sizes.single,)), "enqueue")
    work = f"Enqueue {sizes.single:,}, each in a caller's transaction"
    return [
        *_shapes(database, sizes),
        Row("shape-conn", work, "/s", None, joined),
        *(_conditions(sizes) if database is POSTGRESQL else []),
    ]


def _shapes(database: Database, sizes: Sizes) -> Iterator[Row]:
    for shape, words in (SHARED | OWN).items():
        jobs = sizes.bulk // (10 if shape == "large" else 2)
        ours = Trial(shaped, OURS, database, (shape, jobs))
        for verb, figure in BOTH:
            name, work = f"shape-{shape}", f"{verb} {jobs:,}: {words}"
            if shape in SHARED and database is POSTGRESQL:
                yield _against_pgqueuer(name, work, ours, figure, 2)
            else:
                yield Row(name, work, "/s", None, Figure(ours, figure))


def _conditions(sizes: Sizes) -> Iterator[Row]:
    jobs, few = sizes.bulk // 2, sizes.firm_1
    trial = Trial(arriving, OURS, POSTGRESQL, (jobs,))
    work = f"Drain {jobs:,} while another process enqueues them, by 100"
    yield _against_pgqueuer("shape-arriving", work, trial, "drain", 2)
    trial = Trial(throughput, OURS, DISTANT, (jobs, "noop", True))
    for verb, figure in BOTH:
        yield _against_pgqueuer("shape-distant", f"{verb} {jobs:,}", trial, figure, 2)
    trial = Trial(throughput, OURS, DISTANT, (few, "noop", False))
    yield _against_pgqueuer("shape-distant", f"Enqueue {few:,} one by one", trial, "enqueue", 1.3)
    trial = Trial(old_snapshot, OURS, POSTGRESQL, (2 * sizes.bulk,))
    for figure, when in (("held", "under an old snapshot"), ("after", "and a vacuum")):
        work = f"Drain {jobs // 5:,}, after {2 * sizes.bulk:,} {when}"
        before = Figure(trial, "before", "before")
        yield Row("shape-snapshot", work, "/s", None, Figure(trial, figure), before)


def _against_pgqueuer(name: str, work: str, ours: Trial, figure: str, factor: float) -> Row:
    theirs = Trial(ours.function, PGQUEUER, ours.database, ours.arguments)
    other = Figure(theirs, figure, PGQUEUER.title)
    return Row(name, work, "/s", Target("at least", factor), Figure(ours, figure), other)
