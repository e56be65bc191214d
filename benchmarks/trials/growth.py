"""What a large backlog costs, against a small one in the same state.

Filling is the slow part, so each trial runs once and repeats its probes instead, and one backlog
goes from paused to waiting to finished. Jobs are numbered backlog first, then probe by probe.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from statistics import median

import psutil

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.sandbox import Sandbox, sandbox
from benchmarks.trials import Figures

SMALL_BACKLOG = 1_000
PROBE_JOBS = 5_000


def backlog(contender: Contender, database: Database, jobs: int, runs: int) -> Figures:
    total = jobs + 3 * runs * PROBE_JOBS
    firsts = count(jobs, PROBE_JOBS)
    with sandbox(contender, database, jobs=total) as box:
        box.call("growth.fill", jobs=jobs, state="paused")
        figures = _compare(contender, database, box, "paused", firsts, runs)
        box.call("growth.resume")
        figures |= _compare(contender, database, box, "waiting", firsts, runs)
        figures |= _watch_memory(box, box.script(*contender.drain_command))
        figures |= _compare(contender, database, box, "finished", firsts, runs)
        box.check(range(total))
    return figures


def schedule(contender: Contender, database: Database, jobs: int, runs: int) -> Figures:
    total = jobs + runs * PROBE_JOBS
    with sandbox(contender, database, jobs=total) as box:
        box.call("growth.fill", jobs=jobs, state="scheduled")
        figures = _compare(contender, database, box, "scheduled", count(jobs, PROBE_JOBS), runs)
        box.check(range(jobs, total))
    return figures


def _compare(
    contender: Contender,
    database: Database,
    box: Sandbox,
    state: str,
    firsts: Iterator[int],
    runs: int,
) -> Figures:
    samples = defaultdict(list)
    for _ in range(runs):
        small = _probe_small(contender, database, state)
        large = box.call("growth.probe", first=next(firsts), jobs=PROBE_JOBS, state=state)
        for work in ("claim", "enqueue"):
            samples[f"{state} {work} small"].append(small[work])
            samples[f"{state} {work} large"].append(large[work])
    return {name: median(values) for name, values in samples.items()}


def _probe_small(contender: Contender, database: Database, state: str) -> Figures:
    total = SMALL_BACKLOG + PROBE_JOBS
    with sandbox(contender, database, jobs=total) as box:
        box.call("growth.fill", jobs=SMALL_BACKLOG, state=state)
        figures = box.call("growth.probe", first=SMALL_BACKLOG, jobs=PROBE_JOBS, state=state)
        if state == "waiting":
            box.call("common.drain", jobs=total)
        box.check(range(SMALL_BACKLOG if state in ("paused", "scheduled") else 0, total))
    return figures


def _watch_memory(box: Sandbox, command: list[str]) -> Figures:
    """Growth is from the second fifth of the run, when start-up is over, to the last fifth."""
    sizes = []
    with box.started(command) as worker, suppress(psutil.NoSuchProcess):
        process = psutil.Process(worker.pid)
        while worker.poll() is None:
            sizes.append(process.memory_info().rss / 1e6)
            time.sleep(0.02)
    fifth = len(sizes) // 5
    growth = median(sizes[-fifth:]) - median(sizes[fifth : 2 * fifth])
    return {"peak": max(sizes), "growth": growth}
