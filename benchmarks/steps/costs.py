"""Steps of the trials in `trials.costs`."""

import asyncio
import time

from benchmarks.contenders import ours
from benchmarks.ledger import wait_until
from benchmarks.steps import seconds

CONCURRENCY = 1_000
CALLERS = 50


def run_sleepers(jobs: int) -> float:
    ours.install()
    ours.enqueue_many("async_sleep_1_s", range(jobs))
    started = time.perf_counter()
    with ours.queue.running(concurrency=CONCURRENCY):
        _wait_until_finished(jobs)
        return time.perf_counter() - started


def hand_out_slow_jobs(jobs: int) -> float:
    ours.enqueue_many("sleep_100_ms", range(jobs))
    return seconds(_wait_until_finished, jobs)


def enqueue_three_ways(jobs: int) -> dict[str, float]:
    ours.install()
    return {
        "sync": seconds(ours.enqueue_each, "noop", range(jobs)),
        "alone": seconds(asyncio.run, _enqueue(range(jobs, 2 * jobs), callers=1)),
        "together": seconds(asyncio.run, _enqueue(range(2 * jobs, 3 * jobs), callers=CALLERS)),
    }


async def _enqueue(numbers: range, *, callers: int) -> None:
    async def caller(share: range) -> None:
        for number in share:
            await ours.noop.aenqueue(number)

    await asyncio.gather(*(caller(numbers[first::callers]) for first in range(callers)))


def _wait_until_finished(jobs: int) -> None:
    # The ledger first, so that counting does not load the database while the jobs run.
    ours.ledger.wait_for(range(jobs))
    wait_until(lambda: ours.finished() >= jobs, "the jobs to be recorded")
