"""Steps that time every audit log with the same events, whose parties are picked at random."""

import asyncio
import itertools
import os
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import import_module

from benchmarks.ledger import RunFailed
from benchmarks.steps import seconds
from benchmarks.steps.rates import async_rate, rate

ACTIONS = [
    f"{noun}.{verb}"
    for noun in ("invoice", "order", "user", "refund")
    for verb in ("created", "updated", "paid", "viewed", "deleted")
]
PAGE = 20

contender = import_module(f"benchmarks.contenders.{os.environ['BENCH_CONTENDER']}")
audit = contender.connect(os.environ["BENCH_URL"])


def details(number: int, parties: int = 1000, size: int = 40) -> dict[str, object]:
    return {
        "actor": ("User", random.randrange(parties)),
        "subject": ("Invoice", random.randrange(parties)),
        "data": {"number": number, "currency": "EUR", "note": os.urandom(size // 2).hex()},
        "correlation_id": f"request-{number // 3}",
    }


def entry(number: int, parties: int = 1000, size: int = 40) -> dict[str, object]:
    return {"action": ACTIONS[number % len(ACTIONS)], **details(number, parties, size)}


def expect(found: int, count: int) -> None:
    if found != count:
        raise RunFailed(f"It gave {found:,} events, and not {count:,}.")


def one_by_one(count: int) -> float:
    audit.record("warm.up")
    events = [(ACTIONS[number % len(ACTIONS)], details(number)) for number in range(count)]
    took = seconds(lambda: [audit.record(action, **rest) for action, rest in events])
    expect(len(audit.history(limit=count + 2)), count + 1)
    return count / took


def in_bulk(count: int, size: int) -> dict[str, float]:
    entries = [entry(number, size=size) for number in range(count)]
    figures = {"recorded": count / seconds(audit.record_many, entries)}
    figures["sealed"] = count / seconds(audit.seal)
    return figures | {"verified": count / seconds(lambda: expect(audit.verify().verified, count))}


def interfaces() -> dict[str, float]:
    import sqlalchemy as sa
    from sqlalchemy import orm

    from firm_core.urls import locate

    class Base(orm.DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        total: orm.Mapped[int]
        state: orm.Mapped[str] = orm.mapped_column(sa.String(20), default="new")

    Base.metadata.create_all(engine := sa.create_engine(locate(os.environ["BENCH_URL"]).url))
    session, numbers = orm.Session(engine, expire_on_commit=False), itertools.count()
    session.add(order := Order(total=-1))

    def update(number: int) -> None:
        order.total = number
        session.commit()

    def insert(number: int) -> None:
        session.add_all(Order(total=number) for _ in range(100))
        session.commit()

    def arecord(number: int) -> object:
        return audit.arecord("invoice.paid", **details(number))

    figures = {
        "sync": rate(lambda number: audit.record("invoice.paid", **details(number)), numbers),
        "alone": asyncio.run(async_rate(arecord, numbers, 1)),
        "together": asyncio.run(async_rate(arecord, numbers, 50)),
    }
    audit.seal()
    figures |= {"plain update": rate(update, numbers), "plain insert": 100 * rate(insert, numbers)}
    audit.track(Order)
    figures |= {"update": rate(update, numbers), "insert": 100 * rate(insert, numbers)}
    expect(len(audit.history(action="order.updated", limit=5)), 5)
    return figures


def fill(count: int) -> None:
    """Each party has 50 events, however many there are."""
    for start in range(0, count, 100_000):
        numbers = range(start, min(start + 100_000, count))
        audit.record_many(entry(number, count // 50) for number in numbers)
        audit.seal()


def pages(count: int) -> dict[str, float]:
    """Pages a second, for each way to search."""
    middle = audit.history(correlation_id=f"request-{count // 6}")[0]
    searches: dict[str, Callable[[], dict[str, object]]] = {
        "actor": lambda: {"actor": ("User", random.randrange(count // 50))},
        "action": lambda: {"action": random.choice(ACTIONS), "before": middle},
        "prefix": lambda: {"prefix": "order."},
        "time": lambda: {"until": datetime.now(UTC), "before": middle},
    }

    def search(name: str) -> None:
        expect(len(audit.history(limit=PAGE, **searches[name]())), PAGE)

    return {name: rate(search, itertools.repeat(name)) for name in searches}


def remove(count: int) -> dict[str, float]:
    started = time.perf_counter()
    erased = audit.erase(*(("User", number) for number in range(20)))
    figures = {"erased": erased / (time.perf_counter() - started), "pruned": 0.0}
    records = len(audit.history(action="audit.erased"))
    figures["pruned"] = count / seconds(lambda: expect(audit.prune(0), count + records))
    expect(audit.verify().verified, 1)
    return figures
