"""Jobs as applications really enqueue them, where the other steps use the plainest there can be."""

import os
import time
from collections.abc import Callable

import sqlalchemy as sa

from benchmarks.contenders import ours
from benchmarks.steps import seconds
from firm_core.urls import locate
from firm_queue import PreparedJob, Queue, Retry, current_job


@ours.queue.job(retry=Retry(2, backoff=0))
def work(number: int, payload: object = None, fails_once: bool = False) -> None:
    if fails_once and current_job().attempt == 1:
        raise ValueError(number)
    ours.ledger.mark(number)


def _spread(number: int) -> PreparedJob:
    return work.using(queue=f"q{number % 100}", priority=number % 7).prepare(number)


by_name = Queue(os.environ["BENCH_URL"]).by_name(work.name)

PREPARE: dict[str, Callable[[int], PreparedJob]] = {
    "nested": lambda n: work.prepare(n, {"name": "Zoë", "lines": [{"sku": n, "price": 9.9}]}),
    "large": lambda n: work.prepare(n, os.urandom(5000).hex()),
    "labels": lambda n: work.using(labels=[f"account-{n % 100}", "import"]).prepare(n),
    "queues": _spread,
    "prefix": _spread,
    "failing": lambda n: work.prepare(n, fails_once=n % 10 == 0),
    "by-name": by_name.prepare,
}


def enqueue_and_drain(shape: str, jobs: int) -> dict[str, float]:
    ours.install()
    settings = {"queues": "q*"} if shape == "prefix" else {}
    return {
        "enqueue": seconds(ours.queue.enqueue_many, map(PREPARE[shape], range(jobs))),
        "drain": seconds(lambda: ours.queue.drain(**settings)),
    }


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
