"""Steps that time every channel with the same code. A message has its number and when it left."""

import asyncio
import itertools
import json
import os
import random
import threading
import time
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.ledger import PATIENCE, RunFailed
from benchmarks.steps import seconds
from benchmarks.steps.rates import async_rate, rate

GAP = (0.02, 0.15)

contender = import_module(f"benchmarks.contenders.{os.environ['BENCH_CONTENDER']}")
channel = contender.connect(os.environ["BENCH_URL"])
directory = Path(os.environ["BENCH_DIRECTORY"])


def text(number: int, size: int = 100) -> str:
    return f"{number} {time.monotonic()} ".ljust(size, "x")


def listen(count: int) -> None:
    """Hear `count` messages, and leave their timings in the file `heard`."""
    heard, done = [], threading.Event()

    def hear(payload: str | bytes) -> None:
        number, sent_at, _ = payload.split(maxsplit=2)
        heard.append((int(number), float(sent_at), time.monotonic()))
        if len(heard) == count:
            done.set()

    contender.listen(channel, "news", hear)
    (directory / "listening").touch()
    if not done.wait(PATIENCE) or [one[0] for one in heard] != list(range(count)):
        raise RunFailed(f"{len(heard):,} of {count:,} messages came, or not in order.")
    wait = median(heard_at - sent_at for _, sent_at, heard_at in heard)
    figures = {"wait": 1000 * wait, "delivered": count / (heard[-1][2] - heard[0][1])}
    (directory / "heard").write_text(json.dumps(figures))


def one_by_one(count: int, paced: bool) -> float:
    channel.broadcast("warm-up", text(0))

    def send() -> None:
        for number in range(count):
            if paced:  # a random gap keeps it out of step with a listener that polls
                time.sleep(random.uniform(*GAP))
            channel.broadcast("news", text(number))

    return count / seconds(send)


def in_bulk(count: int, size: int) -> float:
    messages = (("news", text(number, size)) for number in range(count))
    return count / seconds(channel.broadcast_many, messages)


def interfaces(subscribers: int) -> dict[str, float]:
    names = itertools.repeat("nobody")

    async def fan_out() -> float:
        subscriptions = await asyncio.gather(
            *(channel.asubscribe("all") for _ in range(subscribers))
        )

        async def hear(subscription: object) -> list[int]:
            return [(await subscription.aget(PATIENCE)).payload for _ in range(10)]

        started = time.perf_counter()
        heard = asyncio.gather(*map(hear, subscriptions))
        for number in range(10):
            await channel.abroadcast("all", number)
        if await heard != [list(range(10))] * subscribers:
            raise RunFailed("A subscriber got the wrong messages.")
        return 10 * subscribers / (time.perf_counter() - started)

    def asend(name: str) -> object:
        return channel.abroadcast(name, text(0))

    return {
        "sync": rate(lambda name: channel.broadcast(name, text(0)), names),
        "alone": asyncio.run(async_rate(asend, names, 1)),
        "together": asyncio.run(async_rate(asend, names, 50)),
        "fan-out": asyncio.run(fan_out()),
    }


def fill(count: int) -> None:
    channel.broadcast_many((f"room:{number % 100}", text(number)) for number in range(count))
    channel.position()


def poll() -> float:
    """Subscriptions a second that each read the last three messages of one of 100 channels."""
    after = channel.position() - 300

    def read_recent(name: str) -> None:
        with channel.subscribe(name, after=after) as subscription:
            for _ in range(3):
                subscription.get(PATIENCE)

    return rate(read_recent, itertools.cycle(f"room:{number}" for number in range(100)))
