"""Jobs as applications really enqueue them, where the other steps use the plainest there can be."""

import itertools
import os
import time
from collections.abc import Callable

import sqlalchemy as sa

from benchmarks.contenders import ours
from benchmarks.steps import seconds
from firm_core.urls import locate
from firm_queue import PreparedJob, Queue


@ours.queue.job
def work(number: int, payload: object = None, fails: bool = False) -> None:
    ours.ledger.mark(number)
    if fails:
        raise ValueError(number)


def _spread(number: int) -> PreparedJob:
    return work.using(queue=f"q{number % 100}", priority=number % 7).prepare(number)


by_name = Queue(os.environ["BENCH_URL"]).by_name(work.name)

PREPARE: dict[str, Callable[[int], PreparedJob]] = {
    "nested": lambda n: work.prepare(n, {"name": "Zoë", "lines": [{"sku": n, "price": 9.9}]}),
    "large": lambda n: work.prepare(n, os.urandom(5000).hex()),
    "labels": lambda n: work.using(labels=[f"account-{n % 100}", "import"]).prepare(n),
    "queues": _spread,
    "prefix": _spread,
    "failing": lambda n: work.prepare(n, fails=n % 10 == 0),
    "by-name": by_name.prepare,
}


def enqueue_shaped(shape: str, numbers: range) -> None:
    ours.queue.enqueue_many(map(PREPARE[shape], numbers))


def drain_shaped(shape: str, numbers: range) -> None:
    ours.queue.drain(queues="q*" if shape == "prefix" else "*")


def under_a_snapshot(wave: int, waves: int) -> dict[str, float]:
    """The seconds to drain a wave of jobs, at each of three times."""
    ours.install()
    firsts = itertools.count(0, wave)

    def drain() -> float:
        first = next(firsts)
        ours.enqueue_many("noop", range(first, first + wave))
        return seconds(ours.queue.drain)

    took = {"before": drain()}
    engine = sa.create_engine(locate(os.environ["BENCH_URL"]).url)
    with engine.execution_options(isolation_level="REPEATABLE READ").connect() as old:
        old.exec_driver_sql("SELECT 1")
        took["held"] = [drain() for _ in range(waves + 1)][-1]
    with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as conn:
        conn.exec_driver_sql("VACUUM")
    return took | {"after": drain()}


def enqueue_in_transactions(jobs: int) -> float:
    ours.install()
    with sa.create_engine(locate(os.environ["BENCH_URL"]).url).connect() as conn:
        started = time.perf_counter()
        for number in range(jobs):
            with conn.begin():
                work.using(conn=conn).enqueue(number)
        took = time.perf_counter() - started
    ours.queue.drain()
    return took
