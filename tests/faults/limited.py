"""Jobs with limits and schedules, as each release of the application has them."""

import time

from firm_queue import Every, Limit, Rate, Retry, current_job
from tests.faults import jobs

RATE = Rate(12, per=2)
TICK = 0.25


def define(queue, release):
    def job(function, name, **options):
        queue.job(function, name=name, **options)

    def locks(first, second):
        return [Limit(label=first, running=1), Limit(label=second, running=1)]

    job(jobs.nap, "pair", limits=Limit(label="pair", running=2))
    job(jobs.held, "single", limits=Limit(label="single", running=1))
    job(jobs.tiny, "paced", limits=Limit(label="vendor", rate=RATE))
    job(both, "both", limits=locks(lambda first: first, lambda second: second))
    job(flaky, "flaky", retry=Retry(2, backoff=0.01))
    if release == "ticking":
        job(tick, "shop.tick", schedule=Every(seconds=TICK))
    elif release == "slower":
        job(tick, "shop.tick", schedule=Every(seconds=2 * TICK))
    elif release == "quiet":
        job(tick, "shop.tick")
    elif release == "limited ticks":
        job(slow_tick, "tick", schedule=Every(seconds=TICK), limits=Limit("pair", running=2))


def both(first, second):
    for what in ("start", "end"):
        jobs.ledger().note(what, first)
        jobs.ledger().note(what, second)
        time.sleep(0.01 * (what == "start"))


def flaky(key, number):
    jobs.nap(key, 0.002)
    if number % 4 == 0 and current_job().attempt == 1:
        raise TimeoutError
    jobs.ledger().note(key, number)


def tick():
    jobs.ledger().note("tick", current_job().tick.timestamp())


def slow_tick():
    jobs.nap("pair", 0.05)
