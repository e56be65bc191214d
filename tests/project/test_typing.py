"""What a type checker makes of the public API, in a user's program."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import firm_queue

PROGRAM = """
from datetime import timedelta
from typing import assert_type

from firm_audit import AuditLog, Event
from firm_cache import Cache
from firm_queue import Job, Limit, Queue, Rate, Retry

queue = Queue()

@queue.job
def send(order_id: int, *, express: bool = False) -> str:
    return ""

@queue.job(queue="mail", retry=Retry(attempts=5, on=TimeoutError), discard_on=LookupError)
async def fetch(url: str) -> bytes:
    return b""

async def main() -> None:
    assert_type(send(1), str)
    assert_type(await fetch("a"), bytes)
    assert_type(send.enqueue(1, express=True), Job)
    assert_type(await fetch.using(delay=timedelta(1)).aenqueue(url="a"), Job)
    assert_type(await queue.aget("a"), Job)
    assert_type(queue.enqueue_many([send.prepare(1), fetch.prepare("a")])[0], Job)
    queue.by_name("a").enqueue(1, anything=2)

    send.enqueue("1")  # arg-type
    send.enqueue()  # call-arg
    send.enqueue(1, expres=True)  # call-arg
    send.using(priority=1).enqueue(1, express="yes")  # arg-type
    send.prepare(None)  # arg-type
    await fetch.aenqueue(1)  # arg-type
    send.using(dely=1)  # call-arg
    send.using(priority="high")  # arg-type
    queue.job(retries=3)  # call-overload
    Retry(attemps=3)  # call-arg
    Limit(label=lambda order_id: order_id, rate=Rate(1, per=2))
    Limit(label="a", rate=10)  # arg-type
    await queue.ajobs(state="done")  # arg-type

cache = Cache()

@cache.memoize(ttl=60, tags=lambda product: [f"product:{product}"])
async def price(product: int) -> float:
    return 1.0

async def cached() -> None:
    assert_type(await price(1), float)
    assert_type(price.key_for(1), str)
    assert_type(cache.fetch("k", lambda: send(1), stale=5), str)
    assert_type(await cache.afetch("k", lambda: fetch("a")), bytes)
    assert_type(await cache.aincrement("k", ttl=timedelta(1)), int)

    await price("1")  # arg-type
    cache.get(1)  # arg-type
    await cache.aset("k", 1, tll=5)  # call-arg

audit = AuditLog()

async def audited() -> None:
    assert_type(await audit.ahistory(actor=("User", 7), limit=5), list[Event])
    assert_type((await audit.averify()).ok, bool)
    audit.record_many([{"action": "a", "subject": ("Invoice", 42)}])

    audit.record("a", acter="cron")  # call-arg
    audit.record_many([{"actor": "cron"}])  # typeddict-item
    audit.history(since="yesterday")  # arg-type
"""


@pytest.mark.slow
def test_mypy_checks_each_call_against_the_users_own_signatures(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    # Checking SQLAlchemy would take most of the time, and no signature here depends on it.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\n"
        "[mypy-sqlalchemy.*,alembic.*,django.*,asgiref.*]\nfollow_imports = skip\n"
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, "program.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(Path(firm_queue.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    found = re.findall(r"^program\.py:(\d+): error: .*\[([a-z-]+)\]$", checked.stdout, re.MULTILINE)
    lines = enumerate(PROGRAM.splitlines(), start=1)
    expected = [(str(number), line.partition("# ")[2]) for number, line in lines if "# " in line]
    assert found == expected, checked.stdout + checked.stderr
