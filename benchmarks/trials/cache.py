"""Trials of a cache. Rates are calls, or keys, a second."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.sandbox import Sandbox, sandbox
from benchmarks.trials import Figures

FEW = 1_000
#: A million entries of this size fit in the default `max_size`.
SMALL_VALUE = 100


@contextmanager
def filled(contender: Contender, database: Database, entries: int, size: int) -> Iterator[Sandbox]:
    with sandbox(contender, database, jobs=0) as box:
        box.call("cache.fill", entries=entries, size=size)
        yield box


def get_and_set(
    contender: Contender, database: Database, entries: int, size: int, local: bool = False
) -> Figures:
    settings = {"local_size": "64MB"} if local else {}
    with filled(contender, database, entries, size) as box:
        return box.call("cache.get_and_set", entries=entries, size=size, settings=settings)


def interfaces(contender: Contender, database: Database, size: int) -> Figures:
    with filled(contender, database, FEW, size) as box:
        return box.call("cache.interfaces", entries=FEW, size=size)


def crowded(
    contender: Contender,
    database: Database,
    entries: int,
    runs: int,
    peer: tuple[Contender, Database] | None,
) -> Figures:
    """Filling is the slow part, so each cache is filled once, and they are timed in turn."""
    sides = {"large": (contender, database, entries), "small": (contender, database, FEW)}
    if peer:
        sides["peer"] = (*peer, entries)
    samples = defaultdict(list)
    with ExitStack() as stack:
        boxes = {
            name: stack.enter_context(filled(*side, SMALL_VALUE)) for name, side in sides.items()
        }
        database.analyze(boxes["large"].url, vacuum=True)  # as autovacuum would within a minute
        for _ in range(runs):
            for name, box in boxes.items():
                given = {"entries": sides[name][2], "size": SMALL_VALUE, "settings": {}}
                for call, rate in box.call("cache.get_and_set", **given).items():
                    samples[f"{name} {call}"].append(rate)
    return {name: median(rates) for name, rates in samples.items()}
