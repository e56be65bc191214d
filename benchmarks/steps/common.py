"""Steps that time every contender with the same code."""

import os
import random
import time
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from benchmarks.ledger import Ledger, wait_until
from benchmarks.steps import seconds

GAP = (0.02, 0.15)

contender = import_module(f"benchmarks.contenders.{os.environ['BENCH_CONTENDER']}")
ledger = Ledger.inherited()


def install() -> None:
    contender.install()


def enqueue(job: str, jobs: int, bulk: bool) -> float:
    contender.install()
    return seconds(contender.enqueue_many if bulk else contender.enqueue_each, job, range(jobs))


def drain(jobs: int) -> float:
    return seconds(contender.drain, range(jobs))


def enqueue_shaped(shape: str, jobs: int) -> float:
    contender.install()
    return seconds(_shaping().enqueue_shaped, shape, range(jobs))


def drain_shaped(shape: str, jobs: int) -> float:
    return seconds(_shaping().drain_shaped, shape, range(jobs))


def _shaping() -> ModuleType:
    return (
        contender if hasattr(contender, "drain_shaped") else import_module(f"{__package__}.shapes")
    )


def ended() -> int:
    return contender.ended()


def serve_many() -> None:
    getattr(contender, "serve_many", contender.serve)()


def feed(jobs: int) -> float:
    """The first job shows that the worker is up."""
    contender.enqueue_many("noop", range(1))
    ledger.wait_for(range(1))
    started = time.perf_counter()
    for first in range(1, jobs, 100):
        contender.enqueue_many("noop", range(first, min(first + 100, jobs)))
    ledger.wait_for(range(jobs))
    took = time.perf_counter() - started
    wait_until(lambda: contender.finished() >= jobs, "the jobs to be recorded")
    return took


def serve() -> None:
    contender.serve()


def trickle(jobs: int) -> list[float]:
    """Hand jobs to an idle worker one by one. Return each one's seconds from enqueue to start."""
    waits = []

    def paced() -> Iterator[int]:
        for number in range(jobs):
            # A random gap keeps the producer out of step with a worker that polls.
            time.sleep(random.uniform(*GAP))
            sent_at = time.monotonic()
            yield number
            ledger.wait_for(range(number + 1))
            waits.append(ledger.started_at[number] - sent_at)

    contender.enqueue_each("stamp", paced())
    wait_until(lambda: contender.finished() >= jobs, "the jobs to be recorded")
    return waits


def finished() -> int:
    return contender.finished()


def stored() -> int:
    return contender.stored()
