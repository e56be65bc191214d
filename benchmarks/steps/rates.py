"""Calls a second, of a function that takes the next of some keys."""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

SECONDS = 0.4


def rate(call: Callable[[str], object], keys: Iterator[str]) -> float:
    for key in itertools.islice(keys, 10):  # connects, and prepares the statement
        call(key)
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SECONDS:
        for key in itertools.islice(keys, 10):
            call(key)
        calls += 10
    return calls / elapsed


async def async_rate(call: Callable[[str], Any], keys: Iterator[str], callers: int) -> float:
    async def caller(until: float) -> int:
        calls = 0
        while time.perf_counter() < until:
            await call(next(keys))
            calls += 1
        return calls

    for length in (SECONDS / 2, SECONDS):  # the first opens the connections
        started = time.perf_counter()
        calls = await asyncio.gather(*(caller(started + length) for _ in range(callers)))
    return sum(calls) / (time.perf_counter() - started)
