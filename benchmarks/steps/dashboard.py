"""Steps that fill a database as a busy shop would, and time the dashboard's pages on it."""

import logging
import os
import subprocess
import sys
import time
from statistics import median

import httpx

from benchmarks.ledger import RunFailed
from benchmarks.steps import audit as events
from firm_cache import Cache
from firm_channel import Channel
from firm_queue import Limit, Queue, Rate

_VISITS = 7

queue = Queue(url := os.environ["BENCH_URL"])


def _fail(number: int) -> None:
    raise (KeyError, OSError, ValueError)[number % 3](number)


def fill(count: int) -> None:
    """60% finished, 30% ready, 6% scheduled, 2% failed and 2% blocked. The rare ones are oldest."""
    cache, channel, share = Cache(url), Channel(url), count // 100
    for one in (queue, cache, channel):
        one.migrate()
    logging.disable()
    kinds = [queue.job(lambda n: None, name=f"kind{n}", queue=f"queue{n % 5}") for n in range(10)]
    paced = queue.job(lambda n: None, name="paced", limits=Limit(rate=Rate(1, per=86400)))
    rare = queue.job(lambda: None, name="rare", labels="rare", queue="rare")
    queue.batch([rare.using(group="rare").prepare()] * 3)
    queue.enqueue_many(map(queue.job(_fail, name="failing").prepare, range(2 * share)))
    queue.enqueue_many(map(paced.prepare, range(2 * share)))
    queue.enqueue_many(kinds[n % 10].prepare(n) for n in range(60 * share))
    queue.drain()
    queue.enqueue_many(map(kinds[0].using(delay=86400).prepare, range(6 * share)))
    queue.enqueue_many(kinds[n % 10].prepare(n) for n in range(30 * share))
    cache.set_many((f"page:{n}", "x" * 200) for n in range(2 * share))
    channel.broadcast_many((f"orders:{n % 100}", {"n": n}) for n in range(2 * share))
    channel.position()
    events.fill(count)


def pages() -> dict[str, float]:
    """For each kind of page, the ms of its slowest and median answers, and until it was whole."""
    states = ("ready", "scheduled", "blocked", "failed", "finished")
    kinds = {
        "overview": ["/", "/?range=24h"],
        "queues": ["/queues"],
        "jobs": ["/jobs", *(f"/jobs?state={state}" for state in states)],
        "common": ["/jobs?name=kind3", "/jobs?label=rare", "/jobs?queue=queue3"],
        "rare": [
            *(f"/jobs?{name}=rare" for name in ("name", "queue", "group")),
            *(f"/jobs?batch={queue.batches()[0].id}", "/jobs?name=kind3&state=finished", "/outbox"),
        ],
        "job": [f"/jobs/{queue.jobs(state=state, limit=1)[0].id}" for state in states],
        "failures": ["/failures", "/jobs?state=failed&name=failing&error=OSError"],
        "workings": [f"/{one}" for one in ("limits", "processes", "schedules", "batches")],
        "data": ["/performance", "/cache?key=page:7", "/channels"],
        "audit": [
            *("/audit", "/audit?actor=User:7", "/audit?action=order.", "/audit?action=none"),
            f"/audit/{events.audit.history(limit=1)[0].uid}",
        ],
    }
    command = [sys.executable, "-m", "firm_contrib", "dashboard", "--database-url", url, "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            link = next(line for line in server.stderr if "serves" in line).split()[-1]
            with httpx.Client(base_url=link.partition("/?")[0], trust_env=False) as client:
                client.get(link)
                return {
                    f"{kind} {name}": 1000 * max(figures)
                    for kind, paths in kinds.items()
                    for name, *figures in zip(
                        ("slowest", "median", "whole"),
                        *(_visits(client, path) for path in paths),
                        strict=True,
                    )
                }
        finally:
            server.terminate()


def _visits(client: httpx.Client, path: str) -> tuple[float, float, float]:
    first, answers, whole = time.perf_counter(), [], 0.0
    while not whole or len(answers) < _VISITS:
        began = time.perf_counter()
        response = client.get(path)
        answers.append(time.perf_counter() - began)
        if response.status_code != 200:
            raise RunFailed(f"{path} answered with {response.status_code}.")
        if not whole and "data-pending" not in response.text:
            whole = time.perf_counter() - first
        time.sleep(0.03)
    return max(answers), median(answers), whole
