"""Looking at jobs, changing them by hand, and letting them expire."""

import asyncio
import enum
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from firm_core.transactions import Transaction
from firm_queue import JobNotFound, Retry
from firm_queue.model.job import STATES
from firm_queue.schema import activity, metadata, remains, signatures
from tests.harness.waiting import wait_until
from tests.queue.gate import Gate
from tests.queue.states import census, states, wait_for

MOVES = {
    "retry": ("ready", {"failed", "discarded", "cancelled"}),
    "discard": ("discarded", {"scheduled", "ready", "blocked", "failed"}),
    "cancel": ("cancelled", {"scheduled", "ready", "blocked", "claimed"}),
}


@pytest.fixture
def in_each_state(queue, note, fail):
    """One job in each state. None of them moves by itself."""
    gate = Gate()
    jobs = {
        "scheduled": note.using(delay=3600).enqueue(),
        "ready": note.using(queue="unserved").enqueue(),
        "blocked": queue.by_name("unknown").enqueue(),
        "claimed": queue.job(gate.hold, name="held").enqueue(),
        "finished": note.enqueue(),
        "failed": fail.enqueue(),
        "discarded": queue.job(fail.function, name="dropped", discard_on=ValueError).enqueue(),
        "cancelled": note.using(delay=3600).enqueue(),
    }
    queue.cancel(jobs["cancelled"])
    with queue.running(queues="default"), gate:
        wait_until(lambda: states(queue, *jobs.values()) == list(jobs))
        queue.pause()
        yield jobs


def test_each_job_is_counted_and_listed_under_its_state(queue, in_each_state):
    assert queue.counts() == dict.fromkeys(STATES, 1)
    assert [job.state for job in queue.jobs()] == list(in_each_state)[::-1]
    for state, job in in_each_state.items():
        assert queue.jobs(state=state) == [queue.get(job)]
    assert "'unknown'" in queue.get(in_each_state["blocked"]).blocked_by


@pytest.mark.parametrize("verb", MOVES)
def test_a_change_moves_the_jobs_that_it_applies_to_and_no_other(queue, in_each_state, verb):
    target, sources = MOVES[verb]
    jobs = list(in_each_state.values())
    assert getattr(queue, verb)([*jobs, jobs[0].id, "0" * 24, "nonsense"]) == len(sources)
    expected = [target if one in sources else one for one in in_each_state]
    wait_until(lambda: states(queue, *jobs) == expected)
    assert getattr(queue, verb)(jobs) == getattr(queue, verb)([]) == 0


@pytest.mark.only("sqlite")
def test_a_change_of_all_touches_failed_or_waiting_jobs_unless_told_a_state(queue, in_each_state):
    assert queue.discard_all() == 1
    assert queue.retry_all() == 0
    assert queue.cancel_all() == 4
    wait_for(queue, in_each_state["claimed"], "cancelled")
    assert queue.retry_all(state="cancelled") == 5
    assert census(queue) == {"ready": 5, "finished": 1, "discarded": 2}


def test_a_retry_by_hand_gives_all_attempts_back_and_keeps_the_history(queue, fail):
    job = queue.job(fail.function, name="twice", retry=Retry(2, backoff=0)).enqueue()
    queue.drain()
    assert queue.retry(job.id) == 1
    assert (queue.get(job).state, queue.get(job).attempts) == ("ready", 0)
    assert queue.drain() == 2
    assert [failure.attempt for failure in queue.get(job).failures] == [1, 2, 1, 2]


def test_filters_combine_for_listing_and_for_changing(queue, note, fail):
    jobs = {
        (job.name, name, label): job.using(queue=name, labels=[label, "all"]).enqueue().id
        for job in (note, fail)
        for name in ("a", "b")
        for label in ("x", "y")
    }
    queue.drain()

    def found(**filters):
        return {job.id for job in queue.jobs(**filters)}

    assert found(label="all") == found(queue=None) == set(jobs.values())
    assert found(queue="a", label="y") == {jobs["note", "a", "y"], jobs["fail", "a", "y"]}
    assert found(name="note", queue="b", label="x") == {jobs["note", "b", "x"]}
    assert found(name="note", state="failed") == found(name="no%") == found(label="X") == set()
    assert queue.retry_all(queue="a", label="x") == 1
    assert queue.discard_all(name="fail", queue="b") == 2
    assert (queue.cancel_all(label="y"), queue.cancel_all(label="x")) == (0, 1)
    assert found(state="failed") == {jobs["fail", "a", "y"]}


def test_pages_run_from_newest_to_oldest_across_states(queue, note):
    jobs = queue.enqueue_many(note.using(delay=n % 2 * 60).prepare(n) for n in range(105))
    assert len(queue.jobs()) == 100
    seen = []
    while page := queue.jobs(limit=40, before=seen[-1] if seen else None):
        seen += page
    assert seen == jobs[::-1]


def test_a_change_covers_more_jobs_than_one_batch(queue, note):
    jobs = queue.enqueue_many([note.prepare()] * 2100)
    assert queue.cancel(job.id for job in jobs) == 2100
    assert queue.retry_all(state="cancelled") == 2100
    assert census(queue) == {"ready": 2100}


def test_a_job_is_cancelled_or_run_but_never_both_when_operators_race_a_worker(queue, note, ran):
    jobs = list(queue.enqueue_many(note.using(delay=n % 2 / 50).prepare(n) for n in range(600)))
    start = threading.Barrier(3)

    def cancel(some):
        start.wait()
        return sum(queue.cancel(some[at : at + 20]) for at in range(0, len(some), 20))

    with ThreadPoolExecutor() as threads:
        cancelled = threads.map(cancel, [jobs, jobs[::-1]])
        start.wait()
        queue.drain()
        # A claimed job may finish first.
        assert queue.counts()["cancelled"] <= sum(cancelled) <= 600
    queue.drain()
    never_ran = [job.args[0] for job in queue.jobs(state="cancelled", limit=1000)]
    assert sorted(ran + never_ran) == list(range(600))


def test_an_id_that_no_job_has_is_an_error_that_says_why_that_may_be(queue, note):
    job = note.enqueue()
    assert queue.get(f" {job.id.upper()}\n").id == job.id
    for missing in ("0" * 24, job.id[:-1], "", "' OR 1=1 --", "\0", 7, None):
        with pytest.raises(JobNotFound, match="rolled back"):
            queue.get(missing)


def test_each_operation_has_an_async_twin(queue, note, fail):
    async def main():
        assert await queue.amigrate() == await queue.aworkers() == []
        first, second = await queue.aenqueue_many([fail.prepare()] * 2)
        await queue.apause()
        assert [one.paused for one in await queue.aqueues()] == [True]
        assert (await queue.acancel(first), await queue.acancel_all()) == (1, 1)
        assert (await queue.aretry(first), await queue.aretry_all(state="cancelled")) == (1, 1)
        await queue.aresume()
        assert await queue.adrain() == 2
        assert [job.id for job in await queue.ajobs(state="failed")] == [second.id, first.id]
        assert (await queue.adiscard(first), await queue.adiscard_all()) == (1, 1)
        assert (await queue.aget(second.id)).state == "discarded"
        assert (await queue.acounts())["discarded"] == 2
        with pytest.raises(JobNotFound):
            await queue.aget("nonsense")

    asyncio.run(main())


def test_retention_deletes_every_trace_of_ended_jobs_and_keeps_the_rest(queue, note, fail, engine):
    labelled = fail.using(labels=["a", "b"])
    failed, discarded = labelled.enqueue(), labelled.enqueue()
    queue.drain()
    queue.retry(discarded)
    queue.enqueue_many([note.using(labels="a").prepare()] * 1100)
    queue.drain()
    queue.discard(discarded)
    queue.cancel(labelled.enqueue())
    waiting = note.using(delay=3600).enqueue()
    with queue.running(retention=0):
        wait_until(lambda: census(queue) == {"scheduled": 1, "failed": 1})
    with engine.connect() as conn:
        tables = [
            table
            for table in metadata.tables.values()
            if table not in (remains, activity, signatures)
        ]
        left = {row[0] for table in tables for row in conn.execute(table.select())}
    assert left == {failed.id, waiting.id}
    assert len(queue.get(failed).failures) == len(queue.jobs(label="b")) == 1


def test_a_job_is_kept_for_a_day_from_its_end(queue, note, engine):
    young, old = note.enqueue(), note.enqueue()
    queue.drain()
    with engine.begin() as conn:
        finished = metadata.tables["firm_queue_finished_executions"]
        for job, hours in ((young, 23), (old, 25)):
            since = finished.c.since - hours * 3600 * 10**6
            conn.execute(finished.update().where(finished.c.job_id == job.id).values(since=since))
    with queue.running(retention=None):
        # The dispatcher applies the retention in its first round, before this job can be due.
        last = wait_for(queue, note.using(delay=0.1).enqueue(), "finished")
    assert census(queue) == {"finished": 3}
    with queue.running():
        wait_until(lambda: [job.id for job in queue.jobs()] == [last.id, young.id])


def test_an_integer_may_be_an_enum(queue, note):
    two = enum.IntEnum("Size", {"TWO": 2}).TWO
    queue.enqueue_many(note.using(priority=two).prepare() for _ in range(3))
    assert [job.priority for job in queue.jobs(limit=two)] == [2, 2]


@pytest.mark.parametrize("at_first", ["ready", "cancelled"])
def test_a_search_finds_a_job_that_moves_between_its_statements(queue, monkeypatch, at_first):
    queue.enqueue_many([queue.by_name("crowd").prepare()] * 1100)
    job, rows = queue.by_name("mover").enqueue(), Transaction.rows
    if at_first == "cancelled":
        job.cancel()

    def moving_first(*arguments):
        monkeypatch.setattr(Transaction, "rows", rows)
        assert queue.cancel(job) or queue.retry(job)
        monkeypatch.setattr(Transaction, "rows", moving_first)
        return rows(*arguments)

    monkeypatch.setattr(Transaction, "rows", moving_first)

    assert [found.id for found in queue.jobs(name="mover")] == [job.id]
