"""What can happen to an actor or the database. The seed decides which, to whom and for how long."""

import os
import random
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress

import psutil

from tests.campaign.stage import CAST, DEAD_AFTER, WORKERS
from tests.faults.fleet import eventually

_outage = threading.Lock()


@contextmanager
def crashing(stage, actor):
    """The only faults that may make a job run again, or cost a worker its slots."""
    since = time.monotonic()
    pids = actor.process.tree()
    yield pids
    stage.history.note("crash", victim=actor.who, pids=pids + actor.process.tree(), since=since)


def kill(stage, actor, seconds):
    with crashing(stage, actor):
        actor.process.kill_tree()
    actor.start()


def kill_worker(stage, actor, seconds):
    """Its supervisor stays."""
    with crashing(stage, actor), suppress(psutil.NoSuchProcess):
        for child in psutil.Process(actor.process.pid).children():
            child.kill()


def deploy(stage, actor, seconds):
    actor.process.stop()
    actor.process.kill_tree()
    actor.start()


def freeze(stage, actor, seconds):
    with crashing(stage, actor), suppress(ProcessLookupError):
        os.killpg(actor.process.pid, signal.SIGSTOP)
        time.sleep(seconds)
        os.killpg(actor.process.pid, signal.SIGCONT)


def cut(stage, actor, seconds):
    actor.proxy.cut()


def lose_a_commits_reply(stage, actor, seconds):
    actor.proxy.lose_reply_to(b"COMMIT", after=b"firm_")
    actor.proxy.fired.wait(2)


def stall(stage, actor, seconds):
    with crashing(stage, actor), actor.proxy.frozen():
        time.sleep(seconds)


def cut_off_its_host(stage, actor, seconds):
    with crashing(stage, actor):
        with actor.host.cut_off():
            time.sleep(2 * DEAD_AFTER)
        time.sleep(DEAD_AFTER)  # TCP has backed off by now, and takes its time to try again


def restart_the_server(stage, actor, seconds):
    with _outage:
        stage.server.stop()
        time.sleep(seconds / 4)
        stage.server.start()


def hold_the_write_lock(stage, actor, seconds):
    path = stage.url.removeprefix("sqlite:///")
    with _outage, closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as conn:
        conn.execute("BEGIN IMMEDIATE")
        time.sleep(seconds / 4)


def schedule(plan):
    """Each fault, with its victim and its length. Every kind comes once before any comes again."""
    draw = random.Random(plan.seed)
    weights = {kill: 4, kill_worker: 3, deploy: 1, freeze: 4}
    if plan.kind == "sqlite":
        weights[hold_the_write_lock] = 2
    else:
        weights |= {cut: 4, lose_a_commits_reply: 5, stall: 2, restart_the_server: 1}
    if plan.hosts:
        weights[cut_off_its_host] = 0.5
    kinds = draw.sample(list(weights), len(weights))
    kinds += draw.choices(list(weights), list(weights.values()), k=plan.faults)
    for fault in kinds[: plan.faults]:
        for_workers = fault in (kill_worker, deploy, cut_off_its_host) or draw.random() < 0.35
        seconds = draw.choice([0.2, 0.5, 1, 2, 1.5 * DEAD_AFTER])
        yield fault, draw.choice(WORKERS if for_workers else CAST), seconds


def inflict(stage, fault, who, seconds):
    actor = stage.actors[who]
    with actor.busy:
        if not actor.process.is_running:  # it started while the server was down, and said so
            stage.history.note("exit", victim=who, log=actor.process.log[-2000:])
            eventually(lambda: not actor.process.tree())
            actor.start()
        if fault:
            stage.history.note("fault", kind=fault.__name__, victim=who, seconds=seconds)
            fault(stage, actor, seconds)
