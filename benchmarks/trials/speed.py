"""Trials that any contender can run. Rates are jobs a second."""

import time
from contextlib import closing
from statistics import median

from benchmarks.contenders import OUR_QUEUE, Contender
from benchmarks.databases import Database
from benchmarks.ledger import RunFailed, wait_until
from benchmarks.sandbox import sandbox
from benchmarks.trials import Figures
from firm_queue import Queue

WARM_UP_JOBS = 2


def throughput(
    contender: Contender, database: Database, jobs: int, job: str, bulk: bool
) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        enqueuing = box.call("common.enqueue", job=job, jobs=jobs, bulk=bulk)
        database.analyze(box.url)
        draining = box.call("common.drain", jobs=jobs)
        box.check(range(jobs))
    return {"enqueue": jobs / enqueuing, "drain": jobs / draining}


def command_line(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        box.call("common.enqueue", job="noop", jobs=jobs, bulk=True)
        database.analyze(box.url)
        draining = box.run(box.script(*contender.drain_command))
        box.check(range(jobs))
    return {"drain": jobs / draining}


def supervised(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        box.call("common.enqueue", job="noop", jobs=jobs, bulk=True)
        database.analyze(box.url)
        with closing(Queue(box.url)) as queue:
            queue.counts()  # connects before the clock starts
            started = time.perf_counter()
            with box.started(box.script("firm", "queue", "start", OUR_QUEUE)):
                box.ledger.wait_for(range(jobs))
                wait_until(lambda: not queue.jobs(state="claimed", limit=1), "the last outcomes")
                draining = time.perf_counter() - started
        box.check(range(jobs))
    return {"drain": jobs / draining}


def bare_insert(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=0) as box:
        enqueuing = box.call("common.enqueue", job="noop", jobs=jobs, bulk=True)
        if (stored := box.call("common.stored")) != jobs:
            raise RunFailed(f"{stored:,} of {jobs:,} jobs were stored.")
    return {"enqueue": jobs / enqueuing}


def latency(contender: Contender, database: Database, jobs: int) -> Figures:
    """The first jobs are left out: they wait for the worker to start and connect."""
    jobs += WARM_UP_JOBS
    with sandbox(contender, database, jobs=jobs) as box:
        box.call("common.install")
        with box.started(box.step("common.serve")):
            waits = box.call("common.trickle", jobs=jobs)
        box.check(range(jobs))
    return {"wait": 1000 * median(waits[WARM_UP_JOBS:])}
