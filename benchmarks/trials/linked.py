"""Trials of long and linked work. Rates are jobs a second."""

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.sandbox import sandbox
from benchmarks.trials import Figures


def linked(contender: Contender, database: Database, shape: str | int, jobs: int) -> Figures:
    """A `shape` that is a number is that of an outbox's groups."""
    with sandbox(contender, database, jobs=jobs) as box:
        if isinstance(shape, int):
            took = box.call("linked.deliver", jobs=jobs, groups=shape)
        else:
            took = box.call("linked.run", shape=shape, jobs=jobs)
        box.check(range(jobs))
    return {part: jobs / seconds for part, seconds in took.items()}
