"""A computation that a test holds in the middle."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def never():
    raise AssertionError("It should not have been computed.")


@contextmanager
def held_fetch(cache, key, value, **options):
    """During the block another thread is computing `value`. It returns when the block ends."""
    started, go_on = threading.Event(), threading.Event()

    def compute():
        started.set()
        assert go_on.wait(60)
        return value

    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(cache.fetch, key, compute, **options)
        try:
            assert started.wait(30)
            yield go_on.set
        finally:
            go_on.set()
        assert call.result() == value
