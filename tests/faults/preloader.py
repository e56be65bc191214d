"""A web server that loads the application, uses its connections, and then forks its workers.

It notes each job in the ledger as "accepted" once its commit has returned.
"""

import asyncio
import itertools
import os
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.faults.app import engine, ledger, queue

CHILDREN = 4
EACH = 10

tiny = queue.by_name("tiny")


def serve(name):
    for number in range(EACH):
        tiny.enqueue(f"{name}-{number}")
        with engine.begin() as conn:
            tiny.using(conn=conn).enqueue(f"{name}-joined-{number}")
        asyncio.run(tiny.aenqueue(f"{name}-async-{number}"))
        for key in (f"{name}-{number}", f"{name}-joined-{number}", f"{name}-async-{number}"):
            ledger.note("accepted", key)


def child(name):
    try:
        if engine.dialect.name != "sqlite":
            engine.dispose(close=False)  # what SQLAlchemy asks of an application that forks
        serve(f"{name}-early")
        ledger.note("waiting", name)
        # With an inherited SQLite connection, it is after the parent's close that commits are lost.
        ledger.wait_at_gate("parent closed")
        serve(f"{name}-late")
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


@contextmanager
def busy_threads(count):
    """Keep enqueues in flight, so that a fork finds connections and locks in use."""
    done = threading.Event()

    def enqueue(name):
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            tiny.enqueue(f"{name}-{number}")
            ledger.note("accepted", f"{name}-{number}")

    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(enqueue, f"thread{n}") for n in range(count)]
        try:
            yield
        finally:
            done.set()
    for call in calls:
        call.result()


def main(how):
    children = []
    with queue.running() if how == "working" else busy_threads(2 if how == "busy" else 0):
        serve("before")
        for number in range(CHILDREN):
            children.append(os.fork() or child(f"child{number}"))
    serve("after")
    while len(ledger.entries("waiting")) < CHILDREN:
        time.sleep(0.02)
    queue.close()
    engine.dispose()
    ledger.open_gate("parent closed")
    sys.exit(max(os.waitpid(pid, 0)[1] for pid in children) > 0)


if __name__ == "__main__":
    main(sys.argv[1])
