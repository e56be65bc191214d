"""Waiting for something that another thread or process brings about."""

import inspect
import time
from collections.abc import Callable


def wait_until[T](predicate: Callable[[], T | None], timeout: float = 10) -> T:
    """Return the predicate's first truthy value, or fail the test after `timeout` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := predicate()):
        if time.monotonic() >= deadline:
            raise AssertionError(f"Still {value!r} after {timeout:g} s: {_describe(predicate)}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def _describe(predicate: Callable[[], object]) -> str:
    if getattr(predicate, "__name__", None) == "<lambda>":
        try:
            return inspect.getsource(predicate).strip()
        except OSError:
            pass
    return getattr(predicate, "__qualname__", repr(predicate))
