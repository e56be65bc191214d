"""PgQueuer, on asyncpg and uvloop. Its jobs can only be `async def`."""

import asyncio
import functools
import json
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, AsyncpgPoolDriver, Job, Queries, QueueManager

from benchmarks.contenders import tuning
from benchmarks.ledger import Ledger

URL = os.environ["BENCH_URL"]

ledger = Ledger.inherited()
run = asyncio.Runner(loop_factory=uvloop.new_event_loop).run


async def noop(job: Job) -> None:
    ledger.mark(json.loads(job.payload))


async def stamp(job: Job) -> None:
    ledger.stamp(json.loads(job.payload))


@asynccontextmanager
async def worker() -> AsyncIterator[QueueManager]:
    size = tuning.PGQUEUER_POOL
    async with asyncpg.create_pool(URL, min_size=2, max_size=size) as pool:
        manager = QueueManager(Queries(AsyncpgPoolDriver(pool)))
        manager.entrypoint("noop")(noop)
        yield manager


@functools.cache
def connected() -> Queries:
    return Queries(AsyncpgDriver(run(asyncpg.connect(URL))))


def install() -> None:
    run(connected().install())


def enqueue_each(job: str, numbers: Iterable[int]) -> None:
    async def enqueue(queries: Queries) -> None:
        for number in numbers:
            await queries.enqueue(job, _payload(number))

    run(enqueue(connected()))


def enqueue_many(job: str, numbers: range) -> None:
    async def enqueue(queries: Queries) -> None:
        for start in range(0, len(numbers), tuning.PGQUEUER_CHUNK):
            payloads = [_payload(n) for n in numbers[start : start + tuning.PGQUEUER_CHUNK]]
            await queries.enqueue([job] * len(payloads), payloads, [0] * len(payloads))

    run(enqueue(connected()))


def drain(numbers: range) -> None:
    async def work() -> None:
        async with worker() as manager:
            running = asyncio.create_task(manager.run(batch_size=tuning.PGQUEUER_BATCH))
            while not (ledger.all_ran(numbers) or running.done()):
                await asyncio.sleep(0.005)
            # Stopping writes the last outcomes at once, where drain mode would wait for a timer.
            manager.shutdown.set()
            await running

    run(work())


def serve() -> None:
    manager = QueueManager(connected())
    manager.entrypoint("stamp")(stamp)
    run(manager.run())


def finished() -> int:
    count = "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"
    return run(connected().driver.fetch(count))[0]["count"]


def _payload(number: int) -> bytes:
    return json.dumps(number).encode()
