"""Trials of our queue under limits. Rates are jobs a second."""

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.sandbox import sandbox
from benchmarks.trials import Figures


def limited(
    contender: Contender, database: Database, shape: str, jobs: int, waiters: int = 0
) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        figures = {"block": waiters / box.call("limits.block", jobs=waiters)} if waiters else {}
        figures["enqueue"] = jobs / box.call("limits.enqueue", shape=shape, jobs=jobs)
        database.analyze(box.url)
        figures["drain"] = jobs / box.call("limits.drain")
        box.check(range(jobs))
    return figures


def ticking(contender: Contender, database: Database, schedules: int) -> Figures:
    with sandbox(contender, database, jobs=schedules) as box:
        took = box.call("limits.tick", schedules=schedules)
        box.check(range(schedules))
    return {"tick": schedules / took}
