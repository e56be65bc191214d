"""PgQueuer, on asyncpg and uvloop. Its jobs can only be `async def`."""

import asyncio
import functools
import itertools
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


async def work(job: Job) -> None:
    number, _, fails = json.loads(job.payload)
    ledger.mark(number)
    if fails:
        raise ValueError(number)


async def stamp(job: Job) -> None:
    ledger.stamp(json.loads(job.payload))


@asynccontextmanager
async def worker(shape: str = "") -> AsyncIterator[QueueManager]:
    size = tuning.PGQUEUER_POOL
    async with asyncpg.create_pool(URL, min_size=2, max_size=size) as pool:
        manager = QueueManager(Queries(AsyncpgPoolDriver(pool)))
        manager.entrypoint("noop")(noop)
        for name in _entrypoints(shape) if shape else ():
            manager.entrypoint(name)(work)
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


def enqueue_shaped(shape: str, numbers: range) -> None:
    names, levels = _entrypoints(shape), 7 if shape == "queues" else 1

    def payload(n: int) -> bytes:
        text = os.urandom(5000).hex() if shape == "large" else None
        return json.dumps([n, text, shape == "failing" and n % 10 == 0]).encode()

    async def enqueue(queries: Queries) -> None:
        for some in itertools.batched(numbers, tuning.PGQUEUER_CHUNK, strict=False):
            entrypoints = [names[n % len(names)] for n in some]
            await queries.enqueue(entrypoints, [*map(payload, some)], [n % levels for n in some])

    run(enqueue(connected()))


def drain(numbers: range) -> None:
    drain_shaped("", numbers)


def drain_shaped(shape: str, numbers: range) -> None:
    async def work() -> None:
        async with worker(shape) as manager:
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


def serve_many() -> None:
    async def work() -> None:
        async with worker() as manager:
            await manager.run(batch_size=tuning.PGQUEUER_BATCH)

    run(work())


def ended() -> int:
    count = "SELECT count(*) FROM pgqueuer_log WHERE status IN ('successful', 'exception')"
    return run(connected().driver.fetch(count))[0]["count"]


def finished() -> int:
    count = "SELECT count(*) FROM pgqueuer_log WHERE status = 'successful'"
    return run(connected().driver.fetch(count))[0]["count"]


def _payload(number: int) -> bytes:
    return json.dumps(number).encode()


def _entrypoints(shape: str) -> list[str]:
    """They are the nearest that it has to queues."""
    return [f"q{n}" for n in range(100 if shape == "queues" else 1)]
