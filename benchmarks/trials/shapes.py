"""Trials of our queue on other inputs than the plainest. Rates are jobs a second."""

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.sandbox import sandbox
from benchmarks.trials import Figures


def shaped(contender: Contender, database: Database, shape: str, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        enqueuing = box.call("common.enqueue_shaped", shape=shape, jobs=jobs)
        database.analyze(box.url)
        draining = box.call("common.drain_shaped", shape=shape, jobs=jobs)
        box.ledger.check(range(jobs), finished=box.call("common.ended"))
    return {"enqueue": jobs / enqueuing, "drain": jobs / draining}


def arriving(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        box.call("common.install")
        with box.started(box.step("common.serve_many")):
            took = box.call("common.feed", jobs=jobs)
        box.check(range(jobs))
    return {"drain": jobs / took}


def old_snapshot(contender: Contender, database: Database, jobs: int) -> Figures:
    wave = jobs // 20
    with sandbox(contender, database, jobs=jobs + 3 * wave) as box:
        took = box.call("shapes.under_a_snapshot", wave=wave, waves=20)
        box.check(range(jobs + 3 * wave))
    return {name: wave / seconds for name, seconds in took.items()}


def transactional(contender: Contender, database: Database, jobs: int) -> Figures:
    with sandbox(contender, database, jobs=jobs) as box:
        took = box.call("shapes.enqueue_in_transactions", jobs=jobs)
        box.check(range(jobs))
    return {"enqueue": jobs / took}
