"""Trials of our queue alone: concurrency, fairness, idleness and start-up."""

import time

import psutil

from benchmarks.contenders import OUR_QUEUE, Contender
from benchmarks.databases import Database
from benchmarks.ledger import wait_until
from benchmarks.sandbox import sandbox
from benchmarks.trials import Figures

PROCESSES = 4
THREADS = 5


def sleepers(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        took = box.call("costs.run_sleepers", jobs=jobs)
        box.check(range(jobs))
    return {"took": took}


def sharing(contender: Contender, database: Database, jobs: int) -> Figures:
    pools = (f"--processes={PROCESSES}", f"--threads={THREADS}")
    with sandbox(contender, database, jobs=jobs) as box:
        box.call("common.install")
        with box.started(box.script("firm", "queue", "start", OUR_QUEUE, *pools)) as supervisor:
            _wait_for_start_up(supervisor.pid)
            took = box.call("costs.hand_out_slow_jobs", jobs=jobs)
        box.check(range(jobs))
    return {"took": took, "ideal": 0.1 * jobs / (PROCESSES * THREADS)}


def idling(contender: Contender, database: Database, seconds: float) -> Figures:
    with sandbox(contender, database, jobs=1) as box:
        box.call("common.install")
        with box.started(box.step("common.serve")) as worker:
            # A job proves that the worker is idle and not broken.
            box.call("common.trickle", jobs=1)
            share = share_of_a_core(worker.pid, seconds)
        box.check(range(1))
    return {"cpu": 100 * share}


def async_enqueue(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=3 * jobs) as box:
        took = box.call("costs.enqueue_three_ways", jobs=jobs)
        box.call("common.drain", jobs=3 * jobs)
        box.check(range(3 * jobs))
    return {way: 1e6 * seconds / jobs for way, seconds in took.items()}


def show_help(contender: Contender, database: Database) -> Figures:
    with sandbox(contender, database, jobs=0) as box:
        return {"took": 1000 * box.run(box.script("firm", "--help"))}


def _wait_for_start_up(pid: int) -> None:
    """Processes are busy while they import and connect, and go quiet once they wait for jobs."""
    wait_until(lambda: share_of_a_core(pid, 0.5) < 0.15, "the workers to start")


def share_of_a_core(pid: int, seconds: float) -> float:
    before = _cpu_seconds(pid)
    time.sleep(seconds)
    return (_cpu_seconds(pid) - before) / seconds


def _cpu_seconds(pid: int) -> float:
    parent = psutil.Process(pid)
    family = [process.cpu_times() for process in (parent, *parent.children(recursive=True))]
    return sum(times.user + times.system for times in family)
