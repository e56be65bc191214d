"""Steps that drain batches, dependents, and jobs that use the other parts of long work."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable

import sqlalchemy as sa

from benchmarks.ledger import Ledger
from benchmarks.steps import seconds
from firm_queue import Queue, current_job
from firm_queue.outbox import Outbox

STEPS = 10
_RECEIVER = """
import asyncio
async def serve(reader, writer):
    while not reader.at_eof():
        try: await reader.readuntil(b"\\r\\n\\r\\n[]")
        except (EOFError, OSError): break
        writer.write(b"HTTP/1.1 200 OK\\r\\ncontent-length: 0\\r\\n\\r\\n")
async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=500)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()
asyncio.run(main())
"""

ledger = Ledger.inherited()
queue = Queue(os.environ["BENCH_URL"])
effects = sa.Table("effects", sa.MetaData(), sa.Column("number", sa.Integer))


@queue.job
def plain(number: int) -> None:
    ledger.mark(number)


@queue.job
async def aplain(number: int) -> None:
    ledger.mark(number)


@queue.job
def returning(number: int) -> int:
    ledger.mark(number)
    return number


@queue.job(timeout=60)
def isolated(number: int) -> None:
    ledger.mark(number)


@queue.job(timeout=60)
async def atimed(number: int) -> None:
    ledger.mark(number)


@queue.job
def stepped(number: int) -> None:
    for step in range(STEPS):
        current_job().step(f"step {step}", int)
    ledger.mark(number)


@queue.job
def transactional(number: int) -> None:
    with current_job().transaction() as conn:
        conn.execute(effects.insert(), {"number": number})
    ledger.mark(number)


@queue.job
async def atransactional(number: int) -> None:
    async with current_job().transaction() as conn:
        await conn.execute(effects.insert(), {"number": number})
    ledger.mark(number)


def _chain(jobs: int) -> None:
    job = None
    for number in range(jobs):
        job = plain.using(after=job).enqueue(number)


def _pairs(jobs: int) -> None:
    firsts = queue.enqueue_many(map(plain.prepare, range(0, jobs, 2)))
    queue.enqueue_many(plain.using(after=job).prepare(2 * n + 1) for n, job in enumerate(firsts))


def _small_batches(jobs: int) -> None:
    for start in range(0, jobs, 50):
        queue.batch(map(plain.prepare, range(start, start + 50)))


SHAPES: dict[str, Callable[[int], object]] = {
    "batch": lambda jobs: queue.batch(map(plain.prepare, range(jobs))),
    "abatch": lambda jobs: asyncio.run(queue.abatch(map(aplain.prepare, range(jobs)))),
    "small batches": _small_batches,
    "chain": _chain,
    "pairs": _pairs,
}


def run(shape: str, jobs: int) -> dict[str, float]:
    """The seconds of the enqueue and of the drain."""
    queue.migrate()
    effects.create(queue._database.connector.engine)
    fill = SHAPES.get(shape) or (
        lambda jobs: queue.enqueue_many(map(globals()[shape].prepare, range(jobs)))
    )
    return {"enqueue": seconds(fill, jobs), "drain": seconds(queue.drain)}


def deliver(jobs: int, groups: int) -> dict[str, float]:
    """To a receiver of our own on loopback, which does nothing but answer."""
    queue.migrate()
    outbox = Outbox(queue, allow_private="127.0.0.1", secret=os.urandom(32))
    queue.on("job_finished")(lambda event: ledger.mark(event.job.args[-1]["number"]))
    with subprocess.Popen([sys.executable, "-c", _RECEIVER], stdout=subprocess.PIPE) as receiver:
        try:
            url = f"http://127.0.0.1:{int(receiver.stdout.readline())}/hook"
            requests = (
                outbox.prepare(
                    "POST", url, json=[], meta={"number": n}, group=n % groups if groups else None
                )
                for n in range(jobs)
            )
            return {"enqueue": seconds(queue.enqueue_many, requests), "drain": seconds(queue.drain)}
        finally:
            receiver.kill()
