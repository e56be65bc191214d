"""Transactions, batches, steps and the outbox, while workers are killed at random."""

import json
import os
import random
import signal
import time
from collections import defaultdict
from contextlib import suppress
from itertools import groupby

import pytest

from tests.faults import long_work
from tests.faults.fleet import QUICK
from tests.faults.watching import counts, reached, started
from tests.harness.receiver import Receiver, Reply

pytestmark = pytest.mark.slow

APP = {"long_work": 1}


@pytest.fixture
def outbox(queue):
    return long_work.define(queue)


@pytest.fixture
def work_under_fire(queue, fleet, outbox):
    """Kills a worker, `kills` times, as `done()` passes random marks on its way to `total`."""

    def work(done, total, kills=5):
        chance = random.Random(total)
        marks = sorted(chance.sample(range(total // 50, total * 7 // 10), kills))
        process, killed = fleet.start(app=APP, processes=2, crash_limit=50), set()
        deadline = time.monotonic() + 160
        while marks or counts(queue).keys() - {"finished", "failed"}:
            assert time.monotonic() < deadline, counts(queue)
            live = [one.pid for one in queue.workers() if one.pid not in killed]
            if marks and live and done() >= marks[0]:
                assert done() < total, "the work ended before the kills did"
                marks.pop(0)
                killed.add(victim := chance.choice(live))
                with suppress(ProcessLookupError):
                    os.kill(victim, signal.SIGKILL)
            time.sleep(0.02 if marks else 0.1)
        return process

    return work


def test_5000_transactional_jobs_leave_5000_rows(queue, outbox, work_under_fire, engine, sql):
    long_work.effects.create(engine)
    kinds = [queue.by_name(name) for name in ("effect", "async_effect")]
    queue.enqueue_many(kinds[number % 5 == 0].prepare(number) for number in range(5000))
    work_under_fire(lambda: queue.counts()["finished"], 5000)
    assert counts(queue) == {"finished": 5000}
    assert sorted(sql(long_work.effects.select())) == [(number,) for number in range(5000)]


def test_a_batch_of_10000_enqueues_each_callback_once(queue, outbox, work_under_fire):
    member, callback = queue.by_name("member"), queue.by_name("callback")

    def batch(name, numbers):
        whens = ("on_success", "on_failure", "on_finish")
        callbacks = {when: callback.prepare(f"{name} {when}") for when in whens}
        return queue.batch(map(member.prepare, numbers), **callbacks)

    bad, good = batch("bad", range(-1, 499)), batch("good", range(10_000))
    work_under_fire(lambda: queue.get_batch(good).finished, 10_000)
    assert (good.wait(60).finished, bad.wait(60).finished) == (10_000, 499)
    assert sorted(job.args[0] for job in queue.jobs(name="callback")) == [
        *("bad on_failure", "bad on_finish", "good on_finish", "good on_success")
    ]


def test_a_stepped_job_repeats_no_saved_step(queue, outbox, work_under_fire, ledger):
    jobs = queue.enqueue_many(queue.by_name("stepped").prepare(key, 150) for key in "abcdef")
    work_under_fire(lambda: len(ledger.runs()), 900)
    assert [len(queue.get(job).steps) for job in jobs] == [150] * 6
    assert counts(queue) == {"finished": 6}
    saved = {entry.key: entry.at for entry in reversed(ledger.entries("saved"))}
    assert [entry for entry in ledger.starts() if entry.at > saved[entry.key]] == []
    assert len(ledger.entries("saved")) > 900, "no job was cut short"


def test_2000_requests_reach_a_flaky_receiver_in_order(queue, outbox, work_under_fire):
    chance, accepted, keys = random.Random(1), defaultdict(list), defaultdict(set)

    def answer(request):
        group, number = json.loads(request.body)
        keys[group, number].add(request.headers["idempotency-key"])
        if (luck := chance.random()) < 0.1:
            return Reply(chance.choice([408, 429, 500, 503]))
        accepted[group].append(number)
        return Reply() if luck > 0.15 else lambda socket: None  # it is taken, and the reply is lost

    with Receiver() as receiver:
        receiver.answer = answer
        queue.enqueue_many(
            outbox.prepare("POST", receiver.url, json=[group, number], group=group)
            for number in range(40)
            for group in range(50)
        )
        work_under_fire(lambda: len(keys), 2000)
    assert counts(queue) == {"finished": 2000}
    in_turn = {group: [n for n, _ in groupby(numbers)] for group, numbers in accepted.items()}
    assert in_turn == {group: list(range(40)) for group in range(50)}
    assert {len(some) for some in keys.values()} == {1}


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_a_frozen_worker_that_comes_back_commits_nothing(queue, outbox, fleet, ledger, engine, sql):
    long_work.effects.create(engine)
    process = fleet.start(app=APP, **QUICK)
    job = queue.by_name("frozen_effect").enqueue("job")
    frozen, second = started(ledger, "job").pid, started(ledger, "job", 2).pid
    os.kill(frozen, signal.SIGCONT)
    ledger.open_gate("job")
    reached(queue, job, "finished")
    process.stop()
    assert sql(long_work.effects.select()) == [(second,)]
