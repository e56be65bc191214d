"""The application that the tests' processes run. `APP_*` variables choose how it is built.

As a script it takes a role: `embedded`, or `produce NAME COUNT`.
"""

import os
import signal
import sys
import time

from sqlalchemy import create_engine

from firm_queue import Queue
from tests.faults import jobs, limited, long_work
from tests.faults.fleet import end_with

ledger = jobs.ledger()


def pause_at(stage):
    if os.environ.get("APP_PAUSE_AT") == stage:
        ledger.note("paused", stage)
        ledger.wait_at_gate(stage)


def _embedded():
    stopped = []
    signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
    with queue.running():
        while not stopped:
            time.sleep(0.05)


def _produce(name, count):
    tiny = queue.by_name("tiny")
    queue.counts()
    ledger.note("producer", name)
    ledger.wait_at_gate("produce")
    for number in range(int(count)):
        # Each way into the tables takes its locks in an order of its own.
        if number % 3 == 0:
            queue.enqueue_many([tiny.prepare(f"{name}-{number}")])
        else:
            tiny.using(delay=0.01 * (number % 3 - 1)).enqueue(f"{name}-{number}")


end_with(int(os.environ["APP_TESTS"]))

ledger.note("import")
pause_at("first import" if os.getpid() == os.getpgrp() else "worker's import")
if ledger.is_open("break") and not ledger.is_open("mend"):
    raise RuntimeError("this release is broken")

if os.environ.get("APP_OWN_HANDLER"):
    signal.signal(signal.SIGTERM, lambda *_: None)

engine = create_engine(os.environ["APP_URL"])
queue = Queue(engine if os.environ.get("APP_OWN_ENGINE") else os.environ["APP_URL"])
jobs.define(queue)
if release := os.environ.get("APP_RELEASE"):
    limited.define(queue, release)
if os.environ.get("APP_LONG_WORK"):
    long_work.define(queue)
if os.environ.get("APP_NEW_RELEASE"):
    queue.job(jobs.tiny, name="novel")
for _event in ("supervisor_started", "worker_started"):
    queue.on(_event)(lambda event: pause_at(event.name))

if __name__ == "__main__":
    from firm_core.console import logs

    logs.configure()
    {"embedded": _embedded, "produce": _produce}[sys.argv[1]](*sys.argv[2:])
