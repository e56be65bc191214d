"""What every process of the campaign imports. `CAMPAIGN` has its part, as JSON."""

import asyncio
import json
import os
import time

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_core.errors import DatabaseError
from firm_queue import Limit, Queue, Rate, Retry, current_job
from tests.campaign import sabotage, shop
from tests.campaign.history import History
from tests.faults.fleet import end_with

part = json.loads(os.environ["CAMPAIGN"])
end_with(part["conductor"])
history = History(part["directory"], part["who"])

url = part["url"]
queue = Queue(url, heartbeat_interval=1, dead_after=part["dead_after"])
cache, channel, audit = Cache(url), Channel(url), AuditLog(url, key=shop.AUDIT_KEY)
engine = shop.engine_for(url)
if part["broken"]:
    sabotage.break_the_build()


def started(name, **details):
    job = current_job()
    history.note(
        "start", name=name, job=job.name, attempt=job.attempt, worker=job.worker, **details
    )


@queue.job(name="plain")
def plain(name):
    started(name)


@queue.job(name="async")
async def on_the_loop(name):
    started(name)
    await asyncio.sleep(0.02)


@queue.job(name="flaky", retry=Retry(attempts=2, backoff=0.05))
def flaky(name):
    started(name)
    if current_job().attempt == 1:
        raise TimeoutError


@queue.job(name="limited", limits=Limit(label="scarce", running=shop.RUNNING))
def limited(name):
    started(name)
    since = time.monotonic()
    time.sleep(0.01)
    history.note("held", name=name, since=since)


@queue.job(name="paced", limits=Limit(label="vendor", rate=Rate(shop.RATE, per=1)))
def paced(name):
    started(name)


@queue.job(name="grouped")
def grouped(name):
    started(name, group=current_job().group)


@queue.job(name="once", retry=Retry(attempts=1000, on=Exception, backoff=0.05, max_backoff=1))
def once(name):
    started(name)
    with current_job().transaction() as conn:
        conn.execute(shop.effects.insert().values(name=name))
        time.sleep(0.002)


@queue.job(
    name="stepped", retry=Retry(attempts=1000, on=DatabaseError, backoff=0.05, max_backoff=1)
)
def stepped(name):
    started(name)
    current_job().step("first", history.note, "step", name=name)
    history.note("saved", name=name)
    time.sleep(0.02)
