"""Steps of the trials in `trials.growth`."""

import time
from statistics import median

from benchmarks.contenders import ours
from benchmarks.steps import seconds

BACKLOG = "backlog"
AHEAD, MIDDLE, BEHIND = range(3)
SINGLE_ENQUEUES = 200


def fill(jobs: int, state: str) -> None:
    ours.install()
    later = {"delay": 24 * 3600} if state == "scheduled" else {}
    job = ours.noop.using(queue=BACKLOG, priority=MIDDLE, **later)
    ours.queue.enqueue_many(job.prepare(number) for number in range(jobs))
    if state == "paused":
        ours.queue.pause(BACKLOG)
    elif state == "finished":
        ours.queue.drain()


def resume() -> None:
    ours.queue.resume(BACKLOG)


def probe(first: int, jobs: int, state: str) -> dict[str, float]:
    """Send jobs past the backlog. Return what one costs to enqueue and to claim, in µs."""
    # They overtake jobs that could run. All others sort first, so a careless claim wades through.
    if state == "waiting":
        job = ours.noop.using(queue=BACKLOG, priority=AHEAD)
    else:
        job = ours.noop.using(priority=BEHIND)
    numbers = range(first, first + jobs)
    enqueuing = median(seconds(job.enqueue, number) for number in numbers[:SINGLE_ENQUEUES])
    ours.queue.enqueue_many(job.prepare(number) for number in numbers[SINGLE_ENQUEUES:])
    started = time.perf_counter()
    with ours.queue.running():
        ours.ledger.wait_for(numbers)
        claiming = (time.perf_counter() - started) / jobs
    return {"enqueue": 1e6 * enqueuing, "claim": 1e6 * claiming}
