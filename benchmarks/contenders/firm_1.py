"""The unrelated `firm-queue` 1.0 from PyPI."""

import os
from collections.abc import Iterable

import firm.queue
from firm.queue import schema
from firm.queue.worker import run_ready
from sqlalchemy import func, select

from benchmarks.contenders import tuning
from benchmarks.contenders.firm_1_engines import database
from benchmarks.ledger import Ledger

URL = os.environ["BENCH_URL"]

ledger = Ledger.inherited()
runtime = firm.queue.configure(**database(URL))


@firm.queue.job()
def noop(number: int) -> None:
    ledger.mark(number)


JOBS = {"noop": noop}


def install() -> None:
    schema.create_all(runtime.engine)


def enqueue_each(job: str, numbers: Iterable[int]) -> None:
    function = JOBS[job]
    for number in numbers:
        function.enqueue(number)


def drain(numbers: range) -> None:
    while run_ready(runtime, limit=tuning.FIRM_1_CLAIM):
        pass


def finished() -> int:
    with runtime.engine.connect() as connection:
        return connection.scalar(select(func.count(schema.jobs.c.finished_at)))
