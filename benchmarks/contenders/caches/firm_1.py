"""The unrelated `firm-cache` 1.0 from PyPI."""

from firm.cache import Cache

from benchmarks.contenders.firm_1_engines import database


def connect(url: str) -> Cache:
    return Cache(**database(url))


fill = Cache.set_multi
