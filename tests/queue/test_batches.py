"""Batches: their counts, and their callbacks."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from firm_core.errors import ConfigurationError
from firm_queue import BadArguments, BatchEnded, BatchNotFound, Limit, Retry, current_job
from firm_queue.schema import batch_counts, batches
from tests.harness.command_line import firm_json
from tests.harness.waiting import wait_until
from tests.queue.states import census

WHENS = ("on_success", "on_failure", "on_finish")


@pytest.fixture
def called():
    """The callbacks that have run, each with the counts that it saw."""
    return []


@pytest.fixture
def callbacks(queue, called):
    @queue.job(name="callback")
    def callback(when):
        batch = current_job().get_batch()
        called.append((when, batch.finished, batch.total))

    return {when: callback.prepare(when) for when in WHENS}


def counts(queue, batch):
    now = queue.get_batch(batch)
    names = ("pending", "finished", "failed", "discarded", "cancelled")
    return now.state, {name: getattr(now, name) for name in names if getattr(now, name)}


def test_success_and_finish_follow_the_last_member(queue, note, callbacks, called):
    note.enqueue("no member")
    batch = queue.batch((note.prepare(n) for n in range(300)), name="pages", **callbacks)
    assert (batch.name, batch.total, batch.state) == ("pages", 300, "running")
    assert counts(queue, batch) == ("running", {"pending": 300})
    assert len(queue.jobs(batch=batch, limit=500)) == 300
    with pytest.raises(TimeoutError, match="300 pending"):
        batch.wait(0)
    assert queue.drain() == 303
    assert sorted(called) == [("on_finish", 300, 300), ("on_success", 300, 300)]
    ended = batch.wait()
    assert (ended.state, set(ended.callbacks)) == ("finished", {"on_finish", "on_success"})
    assert queue.get(ended.callbacks["on_success"]).args == ("on_success",)


def test_a_retry_of_the_failed_members_brings_success_and_nothing_twice(queue, callbacks, called):
    broken = {1, 2}

    @queue.job(retry=Retry(2, backoff=0))
    def member(number):
        assert number not in broken

    batch = queue.batch(map(member.prepare, range(4)), **callbacks)
    queue.drain()
    assert counts(queue, batch) == ("failed", {"finished": 2, "failed": 2})
    assert sorted(called) == [("on_failure", 2, 4), ("on_finish", 2, 4)]
    for mended, after in ((1, {"finished": 3, "failed": 1}), (2, {"finished": 4})):
        broken.remove(mended)
        queue.retry_all(batch=batch)
        assert queue.get_batch(batch).state == "running"
        queue.drain()
        assert counts(queue, batch)[1] == after
    assert called[2:] == [("on_success", 4, 4)]


def test_every_way_for_a_member_to_end_is_counted(queue, note, fail, callbacks, called):
    capped = queue.job(note.function, name="capped", limits=Limit(total=1, drop=True))
    parent = fail.enqueue()
    members = [
        *(capped.prepare(), capped.prepare(), fail.prepare(), note.using(after=parent).prepare()),
        queue.job(fail.function, name="dropped", discard_on=ValueError).prepare(),
        queue.by_name("unknown").prepare(),
        *[note.using(delay=3600).prepare()] * 2,
    ]
    batch = queue.batch(members, **callbacks)
    with queue.running(unknown_job_timeout=0):
        expected = {"pending": 2, "finished": 1, "failed": 3, "discarded": 2}
        wait_until(lambda: counts(queue, batch) == ("running", expected))
        assert queue.discard_all(batch=batch.id, name="fail") == 1
        assert called == []
        assert batch.cancel() == 2
        wait_until(lambda: len(called) == 2)
    assert counts(queue, batch)[1] == {"finished": 1, "failed": 2, "discarded": 3, "cancelled": 2}
    assert sorted(called) == [("on_failure", 1, 8), ("on_finish", 1, 8)]


@pytest.mark.parametrize("is_async", [False, True])
def test_members_add_members_and_the_batch_waits_for_them(queue, callbacks, called, is_async):
    def branch(depth):
        current_job().get_batch().add([tree.prepare(depth - 1)] * 2 * bool(depth))

    async def abranch(depth):
        batch = await current_job().aget_batch()
        await batch.aadd([tree.prepare(depth - 1)] * 2 * bool(depth))

    tree = queue.job(abranch if is_async else branch, name="tree")

    async def main():
        async with queue.running():
            batch = await queue.abatch([tree.prepare(4)], on_success=callbacks["on_success"])
            ended = await batch.await_end(30)
            await queue.aresult(ended.callbacks["on_success"], 30)
            assert await queue.abatches() == [ended]
            return batch

    batch = asyncio.run(main())
    assert called == [("on_success", 31, 31)]
    with pytest.raises(BatchEnded):
        batch.add([tree.prepare(0)])
    assert census(queue) == {"finished": 32}


def test_an_empty_batch_has_succeeded(queue, callbacks, called):
    queue.batch([], **callbacks)
    queue.drain()
    assert sorted(called) == [("on_finish", 0, 0), ("on_success", 0, 0)]


def test_a_batch_commits_or_rolls_back_with_the_callers_rows(queue, note, callbacks, engine):
    with engine.connect() as conn:
        undone = queue.batch([note.prepare()], conn=conn, **callbacks)
        conn.rollback()
        kept = queue.batch([note.prepare()], conn=conn, **callbacks)
        conn.commit()
    with pytest.raises(BatchNotFound):
        queue.get_batch(undone)
    assert queue.drain() == 3
    assert [one.id for one in queue.batches()] == [kept.id]


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_an_open_addition_holds_up_the_end_but_no_worker(queue, note, engine):
    with engine.connect() as conn, queue.running():
        other = queue.batch([note.using(delay=3600).prepare()])
        other.add([note.prepare("late")], conn=conn)
        other.cancel()
        assert queue.batch([note.prepare()]).wait(30).finished == 1
        assert queue.get_batch(other).state == "running"
        conn.commit()
        assert other.wait(30).finished == 1


def test_workers_that_end_a_batch_together_enqueue_its_callbacks_once(make_queue, queue):
    queues, called = [queue, make_queue(), make_queue()], []
    for one in queues:
        member = one.job(lambda: None, name="member")
        callback = one.job(lambda number: called.append(number), name="callback")
    for number in range(60):
        queue.batch([member.prepare()] * 5, on_finish=callback.prepare(number))
    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(lambda one: one.drain(), queues)) == 360
    assert sorted(called) == list(range(60))


def test_retention_keeps_a_batch_while_it_is_needed(queue, note, fail, callbacks, called, sql):
    slow = queue.batch([note.prepare(), note.using(queue="later").prepare()], **callbacks)
    broken = queue.batch([fail.prepare()])
    told_late = queue.by_name("callback").using(queue="later").prepare("late")
    quick = queue.batch([note.prepare()], on_success=told_late)
    with queue.running(retention=0, queues="default"):
        queue.batch([note.prepare()])
        wait_until(lambda: census(queue) == {"ready": 2, "failed": 1} and len(queue.batches()) == 3)
        assert {one.id for one in queue.batches()} == {slow.id, broken.id, quick.id}
        assert counts(queue, slow) == ("running", {"pending": 1, "finished": 1})
    queue.discard_all()
    with queue.running(retention=0):
        wait_until(lambda: not sql(sa.select(batches)))
    assert sorted(called) == [("late", 1, 1), ("on_finish", 2, 2), ("on_success", 2, 2)]
    assert sql(sa.select(batch_counts)) == []


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_a_lost_reply_makes_no_second_batch(make_queue, queue, note, callbacks, url, proxy):
    relay = proxy(url)
    producer = make_queue(relay.url)
    for members in ([note.prepare()] * 3, []):
        relay.lose_reply_to(b"COMMIT", after=b"firm_queue_batches")
        producer.batch(members, **callbacks)
    assert [one.total for one in queue.batches()] == [0, 3]
    assert queue.drain() == 7


@pytest.mark.only("sqlite")
def test_middleware_sees_the_callbacks_as_the_batch_is_made(queue, note, ran):
    @queue.around_enqueue
    def tenant(jobs):
        for job in jobs:
            job.meta["tenant"] = "acme"
        yield

    report = queue.job(lambda: ran.append(current_job().meta["tenant"]), name="report")
    queue.batch([note.prepare()], on_success=report.prepare())
    queue.drain()
    assert ran == [None, "acme"]


def test_the_commands_list_batches_and_their_members(queue, note, url):
    older, batch = queue.batch([]), queue.batch([note.prepare()] * 2, name="pages")
    note.enqueue()
    listed = firm_json("queue", "batches", "--database-url", url)
    assert [(one["name"], one["pending"]) for one in listed] == [("pages", 2), (None, 0)]
    assert [one.id for one in queue.batches(before=batch)] == [older.id]
    cancelled = firm_json("queue", "cancel", "--batch", batch.id, "--database-url", url)
    assert cancelled["cancelled"] == 2


def test_a_bad_batch_is_refused_before_anything_is_written(untouched):
    job = untouched.job(print, name="job")
    with pytest.raises(BadArguments, match="prepare"):
        untouched.batch([job.prepare()], on_success=job)
    with pytest.raises(BadArguments, match="list"):
        untouched.batch(job.prepare())
    with pytest.raises(ConfigurationError, match="Did you mean 'on_success'"):
        untouched.batch([], on_sucess=job.prepare())
    with pytest.raises(ConfigurationError, match="unique"):
        untouched.batch([job.using(unique="a").prepare()])
    with pytest.raises(ConfigurationError, match="batch"):
        untouched.jobs(batch="pages")


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_an_old_snapshot_does_not_get_members_into_a_batch_that_has_ended(queue, note, engine):
    batch = queue.batch([note.prepare()])
    with engine.connect() as conn:
        conn.execute(sa.select(batch_counts))
        queue.drain()
        with pytest.raises(BatchEnded):
            batch.add([note.prepare()], conn=conn)
