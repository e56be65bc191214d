"""Steps that drain jobs under limits, on a queue of their own, so that other rows have none."""

import os
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from benchmarks.ledger import Ledger, RunFailed, wait_until
from benchmarks.steps import seconds
from firm_queue import Every, Limit, PreparedJob, Queue, Rate

LABELS = 1000

ledger = Ledger.inherited()
queue = Queue(os.environ["BENCH_URL"])


def mark(number: int, account: int = 0) -> None:
    ledger.mark(number)


def _limited(name: str, **limit: object) -> Callable[[int, int], PreparedJob]:
    limits = Limit(label=lambda account: f"account-{account}", **limit)
    return queue.job(mark, name=name, limits=limits).prepare


plain = queue.job(mark, name="plain")
one, five = _limited("one", running=1), _limited("five", running=5)
paced = _limited("paced", rate=Rate(1000, per=1))
capped = _limited("capped", waiting=10_000)
crowd = queue.job(lambda: None, name="crowd", limits=Limit(rate=Rate(1, per=86400)))

PREPARE: dict[str, Callable[[int, int], PreparedJob]] = {
    "plain": lambda n, jobs: plain.prepare(n),
    "in turn": lambda n, jobs: one(n, n % LABELS),
    "at random": lambda n, jobs: one(n, random.randrange(LABELS)),
    "in runs": lambda n, jobs: one(n, n * LABELS // jobs),
    "five": lambda n, jobs: five(n, random.randrange(LABELS)),
    "rate": lambda n, jobs: paced(n, random.randrange(LABELS)),
    "waiting": lambda n, jobs: capped(n, random.randrange(LABELS)),
    "group": lambda n, jobs: plain.using(group=random.randrange(LABELS)).prepare(n),
    "unique": lambda n, jobs: plain.using(unique=n).prepare(n),
    "one label": lambda n, jobs: one(n, 0),
}


def enqueue(shape: str, jobs: int) -> float:
    queue.migrate()
    return seconds(queue.enqueue_many, (PREPARE[shape](number, jobs) for number in range(jobs)))


def drain() -> float:
    return seconds(queue.drain)


def block(jobs: int) -> float:
    """The seconds that a worker takes to get past so many jobs that must wait."""
    queue.migrate()
    queue.enqueue_many(crowd.prepare() for _ in range(jobs + 1))
    took = seconds(queue.drain)
    if (blocked := queue.counts()["blocked"]) != jobs:
        raise RunFailed(f"{blocked:,} of {jobs:,} jobs are blocked.")
    wait_until(lambda: queue.drain(retention=0) or not queue.counts()["finished"], "the prune")
    return took


def tick(schedules: int) -> float:
    """The seconds from a tick that so many schedules share until all their jobs have run."""
    queue.migrate()
    start = datetime.now(UTC) + timedelta(seconds=1 + schedules / 300)
    for number in range(schedules):
        queue.schedule(f"report-{number}", Every(days=1, start=start), plain.prepare(number))
    with queue.running():
        ledger.wait_for(range(schedules))
        return time.time() - start.timestamp()
