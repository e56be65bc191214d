"""The application's jobs with timeouts, steps, transactions and batches, and its outbox."""

import os
import re
import subprocess
import sys
import time

import sqlalchemy as sa

from firm_queue import Retry, Snooze, current_job
from firm_queue.outbox import Outbox
from tests.faults import jobs
from tests.harness.daemon import HOST

effects = sa.Table("effects", sa.MetaData(), sa.Column("number", sa.Integer))


def define(queue):
    for function in (jobs.nap, backtrack, shell_out, jobs.block_loop):
        queue.job(function, name=f"timed_{function.__name__}", timeout=1, isolated=True)
    for function in (jobs.held, jobs.kill_process, jobs.hold_gil, pid, complain, crawl):
        queue.job(function, name=f"isolated_{function.__name__}", timeout=600)
    for function in (effect, async_effect, frozen_effect, stepped, member, callback):
        queue.job(function, name=function.__name__)
    return Outbox(queue, allow_private=HOST, retry=Retry(100, backoff=0.01, max_backoff=0.05))


def backtrack(key):
    """It keeps the GIL, and takes no notice of an exception."""
    jobs.tiny(key)
    while True:
        try:
            re.match(r"(a+)+$", "a" * 60 + "b")
        except BaseException:
            continue


def shell_out(key):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    jobs.ledger().note("start", f"{key} {child.pid}")
    child.wait()


def pid() -> tuple[int, int]:
    return os.getpid(), os.getppid()


def complain():
    raise KeyError("from afar")


def crawl():
    job = current_job()
    cursor = job.cursor("page", start=0)
    jobs.tiny(f"from {cursor.value}")
    job.progress(cursor.value, message="crawling")
    while not job.stopping:
        time.sleep(0.01)
    cursor.advance(cursor.value + 1)
    raise Snooze(0)


def effect(number):
    with current_job().transaction() as conn:
        conn.execute(effects.insert().values(number=number))


async def async_effect(number):
    async with current_job().transaction() as conn:
        await conn.execute(effects.insert().values(number=number))


def frozen_effect(key):
    with current_job().transaction() as conn:
        conn.execute(effects.insert().values(number=os.getpid()))
        jobs.freeze_process(key, then_raise=False)


def stepped(key, steps):
    def step(number):
        jobs.tiny(f"{key} {number}")
        time.sleep(0.01)
        return number

    for number in range(steps):
        assert current_job().step(f"step {number}", step, number) == number
        jobs.ledger().note("saved", f"{key} {number}")


def member(number):
    time.sleep(0.002)
    assert number != -1


def callback(when):
    jobs.tiny(when)
