"""The processes beside the workers. Each goes on through the database's errors, and no others."""

import itertools
import os
import random
import sys
import time
from contextlib import suppress

import sqlalchemy as sa

from firm_core.errors import DatabaseError
from tests.campaign import shop
from tests.campaign.app import audit, cache, channel, engine, history, part, queue

#: Jobs of each kind in a hundred.
MIX = {
    "plain": 66,
    "async": 12,
    "delayed": 5,
    "flaky": 4,
    "limited": 5,
    "once": 4,
    "paced": 2,
    "grouped": 1,
    "stepped": 1,
}
TROUBLE = (DatabaseError, sa.exc.DBAPIError)

who = part["who"]
draw = random.Random(f"{part['seed']} {who} {part['life']}")


def prepared(name):
    kind = draw.choices(list(MIX), list(MIX.values()))[0]
    options = {"delayed": {"delay": 0.3}, "grouped": {"group": f"{who}.{part['life']}"}}
    job = queue.by_name("plain" if kind == "delayed" else kind)
    return job.using(**options.get(kind, {})).prepare(name)


def in_one_transaction(order, jobs):
    """Returns whether it has committed."""
    mine = shop.versions.c.owner == who
    with engine.connect() as conn:
        conn.execute(shop.orders.insert().values(name=order))
        conn.execute(shop.versions.update().where(mine).values(number=shop.versions.c.number + 1))
        number = conn.scalar(sa.select(shop.versions.c.number).where(mine))
        queue.enqueue_many(jobs, conn=conn)
        channel.broadcast("orders", order, conn=conn)
        audit.record("order", data=order, conn=conn)
        cache.invalidate(who, conn=conn)
        if draw.random() < 0.1:
            return False
        conn.commit()
    history.note("version", key=who, number=number)
    return True


def produce():
    for count in itertools.count():
        if os.path.exists(f"{part['directory']}/enough"):
            return
        began, order = time.monotonic(), f"{who}.{part['life']}.{count:06}"
        how = draw.choice(["together", "together", "jobs", "jobs", "message", "event"])
        size = draw.choice([1, 10, 40]) if how in ("together", "jobs") else 0
        jobs = [prepared(f"{order}/{n:02}") for n in range(size)]
        history.note("order", name=order, how=how, jobs=size)
        with suppress(*TROUBLE):  # which leaves it open whether the write has happened
            is_accepted = True
            if how == "together":
                is_accepted = in_one_transaction(order, jobs)
            elif how == "jobs":
                queue.enqueue_many(jobs)
            elif how == "message":
                channel.broadcast("orders", order)
            else:
                audit.record("order", data=order)
            history.note("accepted" if is_accepted else "withdrawn", name=order, jobs=size)
        time.sleep(max(0.002, began + size / part["rate"] - time.monotonic()))


def subscribe():
    heard = [one.position for one in history.read("heard")["heard"] if one.who == who]
    while True:
        with suppress(*TROUBLE):
            subscription = channel.subscribe("orders", after=max(heard, default=0))
            break
        time.sleep(0.1)
    for message in subscription:
        history.note("heard", position=message.position, name=message.payload)


def use_the_cache():
    """It reads the producers' versions through the cache, and counts up a key of its own."""

    def version_of(owner):
        with engine.connect() as conn:
            found = conn.scalar(sa.select(shop.versions.c.number).filter_by(owner=owner))
        time.sleep(0.01)  # for an invalidation to come in between
        return found

    while True:
        time.sleep(0.02)
        owner, since = draw.choice(shop.PRODUCERS), time.monotonic()
        with suppress(*TROUBLE):
            number = cache.fetch(owner, lambda: version_of(owner), tags=owner)  # noqa: B023
            history.note("read", key=owner, number=number, since=since)
        history.note("counting")
        with suppress(*TROUBLE):
            history.note("counted", number=cache.increment("count"))


def keep_checkpoints():
    while True:
        time.sleep(0.5)
        with suppress(*TROUBLE):
            history.note("checkpoint", line=audit.checkpoint())


if __name__ == "__main__":
    roles = {"producer": produce, "subscriber": subscribe, "cacher": use_the_cache}
    roles.get(sys.argv[1], keep_checkpoints)()
