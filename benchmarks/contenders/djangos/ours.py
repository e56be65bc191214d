from benchmarks.contenders.djangos.site import configure

APP = "firm_contrib.django"
configure(APP, f"{APP}.TaskBackend", {"BACKEND": f"{APP}.CacheBackend"})

from benchmarks.contenders.djangos.tasks import *  # noqa: E402, F403
from firm_contrib.django import queue  # noqa: E402


def drain(numbers: range) -> None:
    queue.drain()


def finished() -> int:
    return queue.counts()["finished"]
