"""Huey, on SQLite."""

import os
from collections.abc import Iterable

from huey import SqliteHuey

from benchmarks.contenders import tuning
from benchmarks.ledger import Ledger

ledger = Ledger.inherited()
huey = SqliteHuey(
    filename=os.environ["BENCH_URL"].removeprefix("sqlite:///"), fsync=True, results=False
)


@huey.task()
def noop(number: int) -> None:
    ledger.mark(number)


JOBS = {"noop": noop}


def install() -> None:
    huey.storage.initialize_schema()


def enqueue_each(job: str, numbers: Iterable[int]) -> None:
    task = JOBS[job]
    for number in numbers:
        task(number)


def drain(numbers: range) -> None:
    consumer = huey.create_consumer(workers=tuning.HUEY_THREADS, periodic=False)
    consumer.start()
    ledger.wait_for(numbers)
    consumer.stop(graceful=True)


def finished() -> int:
    """Huey keeps no record of a finished job, so count those that ran and left its table."""
    return ledger.total() - huey.pending_count()
