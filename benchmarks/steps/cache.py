"""Steps that time every cache with the same code. Rates are calls, or keys, a second."""

import asyncio
import itertools
import os
import random
from collections.abc import Callable, Iterator
from importlib import import_module

from benchmarks.ledger import RunFailed
from benchmarks.steps import seconds
from benchmarks.steps.rates import async_rate, rate

CHUNK = 10_000

contender = import_module(f"benchmarks.contenders.{os.environ['BENCH_CONTENDER']}")
URL = os.environ["BENCH_URL"]


def page(size: int) -> str:
    """Markup that compresses to about a third, as pages do."""
    draw = random.Random(size)
    words = ["".join(draw.choices("etaoinshrdlucm", k=draw.randint(2, 9))) for _ in range(500)]
    lines = (
        f"<li id={draw.randrange(999)}>{' '.join(draw.choices(words, k=8))}</li>"
        for _ in range(size // 30)
    )
    return "".join(lines)[:size]


def key_of(number: int) -> str:
    return f"product:{number:08}"


def keys_among(entries: int) -> Iterator[str]:
    return itertools.cycle([key_of(random.randrange(entries)) for _ in range(100_000)])


def fill(entries: int, size: int) -> None:
    cache, text = contender.connect(URL), page(size)[len(key_of(0)) :]
    for first in range(0, entries, CHUNK):
        keys = map(key_of, range(first, min(first + CHUNK, entries)))
        contender.fill(cache, {key: key + text for key in keys})


def get_and_set(entries: int, size: int, settings: dict[str, object]) -> dict[str, float]:
    cache, text = contender.connect(URL, **settings), page(size)[len(key_of(0)) :]

    def get(key: str) -> None:
        value = cache.get(key)
        if len(value) != size or not value.startswith(key):
            raise RunFailed(f"{key} has a wrong value.")

    keys = keys_among(entries)
    figures = {"get": rate(get, keys), "set": rate(lambda key: cache.set(key, key + text), keys)}
    for key in itertools.islice(keys, 20):
        get(key)
    return figures


def interfaces(entries: int, size: int) -> dict[str, float]:
    """Our other calls, on a cache that `fill` has filled."""
    cache, text, keys = contender.connect(URL, on_error=fail), page(size), keys_among(entries)
    everything = dict.fromkeys(map(key_of, range(entries)), text)
    new = map(key_of, itertools.count(entries))
    record = {
        "id": 7,
        "lines": [{"sku": f"A-{n}", "price": n / 4, "gift": False} for n in range(25)],
    }
    memoized = cache.memoize(lambda key: text, name="page")
    figures = {
        "get": rate(cache.get, keys),
        "aget": asyncio.run(async_rate(cache.aget, keys, 1)),
        "thread": asyncio.run(async_rate(lambda key: asyncio.to_thread(len, key), keys, 1)),
        "aget 50": asyncio.run(async_rate(cache.aget, keys, 50)),
        "set": rate(lambda key: cache.set(key, text), keys),
        "aset": asyncio.run(async_rate(lambda key: cache.aset(key, text), keys, 1)),
        "aset 50": asyncio.run(async_rate(lambda key: cache.aset(key, text), keys, 50)),
        "get_many": entries * rate_of_whole(lambda: cache.get_many(everything)),
        "set_many": entries * rate_of_whole(lambda: cache.set_many(everything)),
        "fetch hit": rate(lambda key: cache.fetch(key, fail), keys),
        "fetch cold": rate(lambda key: cache.fetch(key, lambda: text), new),
        "memoize": rate(memoized, keys_among(5)),
        "increment": rate(lambda key: cache.increment(f"count:{key}"), keys_among(5)),
    }
    for name, source, value, options in [
        ("tagged", cache, text, {"tags": ["shop", "products"]}),
        ("nested", cache, record, {}),
        ("encrypted", contender.connect(URL, encryption_keys=os.urandom(32)), text, {}),
    ]:
        source.set_many(dict.fromkeys(everything, value), **options)
        figures[name] = rate(source.get, keys)
        if source.get(next(keys)) != value:
            raise RunFailed(f"A {name} value came back wrong.")
    if misses := cache.stats().misses - (int(next(new)[-8:]) - entries) - 5:
        raise RunFailed(f"{misses} reads missed.")
    return figures


def fail(error: object = "a hit was computed") -> None:
    raise RunFailed(error)


def rate_of_whole(call: Callable[[], object]) -> float:
    call()
    return 5 / sum(seconds(call) for _ in range(5))
