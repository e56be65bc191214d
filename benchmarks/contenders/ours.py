"""This project's queue."""

import asyncio
import os
import signal
import time
from collections.abc import Iterable

from benchmarks.ledger import Ledger
from firm_queue import Queue

ledger = Ledger.inherited()
queue = Queue(os.environ["BENCH_URL"])


@queue.job
def noop(number: int) -> None:
    ledger.mark(number)


@queue.job
async def async_noop(number: int) -> None:
    ledger.mark(number)


@queue.job
def stamp(number: int) -> None:
    ledger.stamp(number)


@queue.job
def sleep_100_ms(number: int) -> None:
    time.sleep(0.1)
    ledger.mark(number)


@queue.job
async def async_sleep_1_s(number: int) -> None:
    await asyncio.sleep(1)
    ledger.mark(number)


JOBS = {
    "noop": noop,
    "async_noop": async_noop,
    "stamp": stamp,
    "sleep_100_ms": sleep_100_ms,
    "async_sleep_1_s": async_sleep_1_s,
}


def install() -> None:
    queue.migrate()


def enqueue_each(job: str, numbers: Iterable[int]) -> None:
    function = JOBS[job]
    for number in numbers:
        function.enqueue(number)


def enqueue_many(job: str, numbers: range) -> None:
    function = JOBS[job]
    queue.enqueue_many(function.prepare(number) for number in numbers)


def drain(numbers: range) -> None:
    queue.drain()


def serve() -> None:
    with queue.running():
        signal.pause()


def finished() -> int:
    return queue.counts()["finished"]


def ended() -> int:
    return finished() + queue.counts()["failed"]
