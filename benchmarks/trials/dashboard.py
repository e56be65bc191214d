"""The trial of the dashboard."""

from benchmarks.contenders import Contender
from benchmarks.databases import Database
from benchmarks.sandbox import sandbox
from benchmarks.trials import Figures


def crowded(contender: Contender, database: Database, count: int, runs: int) -> Figures:
    """The worst of `runs`, each on a new server that has nothing worked out yet."""
    with sandbox(contender, database, jobs=0) as box:
        box.call("dashboard.fill", count=count)
        database.analyze(box.url, vacuum=True)  # as autovacuum would within a minute
        samples = [box.call("dashboard.pages") for _ in range(runs)]
    return {name: max(sample[name] for sample in samples) for name in samples[0]}
