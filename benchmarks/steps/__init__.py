"""The timed parts of a trial. Each call gets a fresh process, and starts with its imports done."""

import time
from collections.abc import Callable


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started
