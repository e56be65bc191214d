"""Trials of our queue on other inputs than the plainest. Rates are jobs a second."""

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.sandbox import sandbox
from benchmarks.trials import Figures


def shaped(contender: Contender, database: Database, shape: str, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        took = box.call("shapes.enqueue_and_drain", shape=shape, jobs=jobs)
        box.check(range(jobs))
    return {name: jobs / seconds for name, seconds in took.items()}


def transactional(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        took = box.call("shapes.enqueue_in_transactions", jobs=jobs)
        box.check(range(jobs))
    return {"enqueue": jobs / took}
