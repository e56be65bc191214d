"""Trials of a channel. The publisher and the subscriber are two processes."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from subprocess import Popen

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.ledger import wait_until
from benchmarks.sandbox import Sandbox, sandbox
from benchmarks.trials import Figures
from benchmarks.trials.costs import share_of_a_core
from benchmarks.trials.growth import SMALL_BACKLOG


@contextmanager
def _listening(box: Sandbox, count: int, figures: Figures) -> Iterator[Popen[bytes]]:
    with box.started(box.step("channel.listen", count=count)) as listener:
        wait_until((box.directory / "listening").exists, "the subscriber to start")
        yield listener
        listener.wait()
    figures |= json.loads((box.directory / "heard").read_text())


def broadcast(contender: Contender, database: Database, count: int) -> Figures:
    with sandbox(contender, database, jobs=0) as box:
        return {"sent": box.call("channel.one_by_one", count=count, paced=False)}


def latency(contender: Contender, database: Database, count: int) -> Figures:
    with sandbox(contender, database, jobs=0) as box, _listening(box, count, figures := {}):
        box.run(box.step("channel.one_by_one", count=count, paced=True))
    return {"wait": figures["wait"]}


def bulk(contender: Contender, database: Database, count: int, size: int) -> Figures:
    with sandbox(contender, database, jobs=0) as box, _listening(box, count, figures := {}):
        box.run(box.step("channel.in_bulk", count=count, size=size))
    return {"delivered": figures["delivered"]}


def idling(contender: Contender, database: Database, seconds: float) -> Figures:
    with sandbox(contender, database, jobs=0) as box, _listening(box, 1, {}) as listener:
        share = share_of_a_core(listener.pid, seconds)
        box.run(box.step("channel.in_bulk", count=1, size=100))  # it was idle, and not broken
    return {"cpu": 100 * share}


def interfaces(contender: Contender, database: Database, subscribers: int) -> Figures:
    with sandbox(contender, database, jobs=0) as box:
        return box.call("channel.interfaces", subscribers=subscribers)


def crowded(contender: Contender, database: Database, count: int, runs: int) -> Figures:
    with (
        sandbox(contender, database, jobs=0) as large,
        sandbox(contender, database, jobs=0) as small,
    ):
        large.call("channel.fill", count=count)
        small.call("channel.fill", count=SMALL_BACKLOG)
        database.analyze(large.url, vacuum=True)  # as autovacuum would within a minute
        rates = [(large.call("channel.poll"), small.call("channel.poll")) for _ in range(runs)]
    return dict(zip(("large", "small"), map(median, zip(*rates, strict=True)), strict=True))
