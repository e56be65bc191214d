"""The unrelated `firm-channel` 1.0 from PyPI."""

from firm.channel import Channel

from benchmarks.contenders.firm_1_engines import database


def connect(url: str) -> Channel:
    return Channel(**database(url))


listen = Channel.subscribe
