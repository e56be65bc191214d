import os

from diskcache import Cache


def connect(url: str) -> Cache:
    return Cache(os.path.join(os.environ["BENCH_DIRECTORY"], "diskcache"))


def fill(cache: Cache, values: dict[str, str]) -> None:
    with cache.transact():
        for key, value in values.items():
            cache.set(key, value)
