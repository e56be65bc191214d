"""Trials of an audit log."""

import os
import subprocess
import time
from contextlib import suppress
from statistics import median

import psutil

from benchmarks.contenders import Contender
from benchmarks.contenders.audits.ours import KEY
from benchmarks.databases import Database
from benchmarks.ledger import RunFailed
from benchmarks.sandbox import Sandbox, sandbox
from benchmarks.trials import Figures
from benchmarks.trials.growth import SMALL_BACKLOG


def record(contender: Contender, database: Database, count: int) -> Figures:
    with sandbox(contender, database, jobs=0) as box:
        return {"recorded": box.call("audit.one_by_one", count=count)}


def bulk(contender: Contender, database: Database, count: int, size: int) -> Figures:
    with sandbox(contender, database, jobs=0) as box:
        return box.call("audit.in_bulk", count=count, size=size) | box.call(
            "audit.remove", count=count
        )


def interfaces(contender: Contender, database: Database) -> Figures:
    with sandbox(contender, database, jobs=0) as box:
        return box.call("audit.interfaces")


def crowded(contender: Contender, database: Database, count: int, runs: int) -> Figures:
    with (
        sandbox(contender, database, jobs=0) as large,
        sandbox(contender, database, jobs=0) as small,
    ):
        large.call("audit.fill", count=count)
        small.call("audit.fill", count=SMALL_BACKLOG)
        database.analyze(large.url, vacuum=True)  # as autovacuum would within a minute
        samples = [_survey(large, small, count) for _ in range(runs)]
    return {name: median(sample[name] for sample in samples) for name in samples[0]}


def _survey(large: Sandbox, small: Sandbox, count: int) -> Figures:
    figures = large.call("audit.pages", count=count)
    figures |= {
        f"small {name}": value
        for name, value in small.call("audit.pages", count=SMALL_BACKLOG).items()
    }
    for name, arguments, expected in [
        ("verify", ["verify"], f"{count:,} sealed events"),
        ("export", ["export", "--output", os.devnull], f"Exported {count:,} events"),
        ("csv", ["export", "--output", os.devnull, "--format=csv"], f"Exported {count:,} events"),
    ]:
        took, peak = _command(large, arguments, expected)
        figures |= {name: count / took, f"{name} memory": peak}
    return figures


def _command(box: Sandbox, arguments: list[str], expected: str) -> tuple[float, float]:
    """The seconds that a command takes from its start, and its peak in megabytes."""
    environment = box.environment | {"FIRM_DATABASE_URL": box.url, "FIRM_AUDIT_KEY": KEY}
    started = time.perf_counter()
    with subprocess.Popen(
        box.script("firm", "audit", *arguments),
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        peak, watched = 0, psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, watched.memory_info().rss)
            time.sleep(0.02)
        output = process.stdout.read()
    if process.returncode or expected not in output:
        raise RunFailed(f"firm audit {arguments[0]} said:\n{output}")
    return time.perf_counter() - started, peak / 1e6
