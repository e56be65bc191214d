"""Jobs that run after other jobs."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from firm_core import keys
from firm_core.errors import ConfigurationError
from firm_queue import Every, JobCancelled, JobFailed, JobNotFound, Limit, LimitReached
from firm_queue.schema import dependencies, remains
from tests.harness.command_line import firm_json
from tests.harness.waiting import wait_until
from tests.queue.states import census, states, wait_for


def test_a_job_waits_for_all_that_it_is_after_and_says_so(queue, note, ran, sql):
    first, second = note.enqueue("first"), note.using(queue="later").enqueue("second")
    last = note.using(after=[first, second.id, first], priority=-5).enqueue("last")
    assert (last.state, last.after) == ("blocked", (first.id, second.id))
    assert queue.drain(queues="default") == 1
    assert queue.get(last).after == (second.id,)
    assert queue.get(last).blocked_by == f"it runs after job {second.id}, which is ready"
    assert queue.drain() == 2
    again = asyncio.run(note.using(after=last).aenqueue("again"))
    assert queue.drain() == 1
    assert ran == ["first", "second", "last", "again"]
    assert (queue.get(again).after, sql(sa.select(dependencies))) == ((), [])


def test_a_delay_still_holds(queue, note):
    job = note.using(after=note.enqueue(), delay=3600).enqueue()
    queue.drain()
    assert (queue.get(job).state, queue.get(job).due_at) == ("scheduled", job.due_at)


def test_a_failure_fails_the_jobs_after_it_and_a_retry_of_all_runs_them_in_order(queue, note, ran):
    broken, heard = [True], []
    queue.on("job_failed")(lambda event: heard.append(event.job.id))

    @queue.job
    def root():
        assert not broken
        ran.append("root")

    child = note.using(after=(parent := root.enqueue())).enqueue("child")
    grandchild = note.using(after=child).enqueue("grandchild")
    queue.drain()
    assert sorted(heard) == [parent.id, child.id, grandchild.id]
    with pytest.raises(JobFailed, match=f"DependencyFailed: .* {child.id}, which has failed"):
        grandchild.result()
    queue.retry(child)
    assert (queue.drain(), census(queue)) == (0, {"failed": 3})
    broken.clear()
    assert queue.retry_all() == 3
    queue.drain()
    assert ran == ["root", "child", "grandchild"]


@pytest.mark.parametrize("verb", ["cancel", "discard"])
def test_giving_a_job_up_cancels_the_jobs_after_it_and_frees_their_groups(queue, note, ran, verb):
    parent = note.using(delay=3600).enqueue()
    child = note.using(after=parent, group="g").enqueue("child")
    behind = note.using(group="g").enqueue("behind")
    queue.drain()
    assert states(queue, child, behind) == ["blocked", "blocked"]
    getattr(queue, verb)(parent)
    queue.drain()
    with pytest.raises(JobCancelled, match=f"{parent.id}, which was {verb}"):
        child.result()
    assert ran == ["behind"]


def test_a_cancelled_dependent_stays_so_and_can_be_retried(queue, note, ran):
    child = note.using(after=note.enqueue("parent")).enqueue("child")
    assert child.cancel()
    assert queue.drain() == 1
    queue.retry(child)
    queue.drain()
    assert ran == ["parent", "child"]


def test_a_job_that_retention_has_deleted_counts_as_it_ended(queue, note, ran):
    done, dropped = note.enqueue("done"), note.using(delay=3600).enqueue()
    slow = note.using(queue="later").enqueue("slow")
    early = note.using(after=[done, slow]).enqueue("early")
    dropped.cancel()
    with queue.running(retention=0, queues="default"):
        wait_until(lambda: census(queue) == {"ready": 1, "blocked": 1})
    late, never = note.using(after=done).enqueue("late"), note.using(after=dropped).enqueue()
    queue.drain()
    assert states(queue, early, late, never) == ["finished", "finished", "cancelled"]


def test_a_job_that_never_was_is_refused_or_fails_the_dependent(queue, note, engine):
    with engine.connect() as conn:
        undone = note.using(conn=conn).enqueue()
        conn.rollback()
        with pytest.raises(JobNotFound, match=undone.id):
            queue.enqueue_many([note.prepare(), note.using(after=undone).prepare()])
        assert census(queue) == {}
        orphan = note.using(after=undone, conn=conn).enqueue()
        conn.commit()
    queue.drain()
    with pytest.raises(JobFailed, match="does not exist"):
        orphan.result()


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_an_open_enqueue_holds_up_no_worker_and_misses_no_end(queue, note, engine, ran):
    parent = note.enqueue("parent")
    with engine.connect() as conn:
        child = note.using(after=parent, conn=conn).enqueue("child")
        with queue.running(retention=0):
            wait_until(lambda: census(queue) == {})
        unseen = note.enqueue("unseen")  # by a snapshot that is older
        other = note.using(after=[unseen, child], conn=conn).enqueue("other")
        conn.commit()
    queue.drain()
    assert states(queue, child, other) == ["finished"] * 2
    assert ran[-1] == "other"


def test_a_random_graph_that_grows_while_workers_run_it_runs_in_order(make_queue, queue, ran):
    queues, chance = [queue, make_queue(), make_queue()], random.Random(7)
    for one in queues:
        node = one.job(lambda number: ran.append(number), name="node")

    def grow(start):
        jobs, parents = {}, {}
        for number in range(start, start + 70):
            near = list(jobs)[-6:]
            parents[number] = chance.sample(near, min(len(near), chance.randrange(3)))
            jobs[number] = node.using(after=[jobs[one] for one in parents[number]]).enqueue(number)
        return parents

    with (
        queues[0].running(),
        queues[1].running(),
        queues[2].running(),
        ThreadPoolExecutor() as pool,
    ):
        graphs = list(pool.map(grow, (0, 100, 200)))
        wait_until(lambda: census(queue) == {"finished": 210}, 60)
    assert len(ran) == 210
    for number, parents in (pair for graph in graphs for pair in graph.items()):
        assert all(ran.index(parent) < ran.index(number) for parent in parents)


def test_a_thousand_in_and_thousands_out(queue, note, ran):
    hub = note.using(after=queue.enqueue_many([note.prepare("in")] * 1000)).enqueue("hub")
    queue.enqueue_many([note.using(after=hub).prepare("out")] * 2100)
    assert queue.drain() == 3101
    assert ran == ["in"] * 1000 + ["hub"] + ["out"] * 2100


@pytest.mark.only("sqlite")
def test_a_dependent_counts_towards_a_limit_at_enqueue(queue, note):
    capped = queue.job(note.function, name="capped", limits=Limit(waiting=1))
    capped.using(after=note.enqueue()).enqueue()
    with pytest.raises(LimitReached):
        capped.enqueue()


@pytest.mark.only("sqlite")
def test_the_command_takes_after(queue, note, url):
    parent = note.enqueue()
    child = firm_json("queue", "enqueue", "note", "--after", parent.id, "--database-url", url)
    assert child["state"] == "blocked"
    with queue.running():
        wait_for(queue, child["id"], "finished")


def test_a_bad_after_is_refused(untouched):
    job, ids = untouched.job(print, name="job"), [keys.new_key() for _ in range(1001)]
    for after in (job, job.prepare(), 7, "seven", [None], ids):
        with pytest.raises(ConfigurationError, match="after takes"):
            job.using(after=after)
    with pytest.raises(ConfigurationError, match="either after= or unique="):
        job.using(unique="a").using(after=ids[0])
    with pytest.raises(ConfigurationError, match="after="):
        untouched.schedule("s", Every(hours=1), job.using(after=ids[0]).prepare())


@pytest.mark.only("postgresql", "mariadb", "mysql")
def test_a_job_that_has_not_committed_does_not_pass_for_a_deleted_one(queue, note, engine):
    with engine.connect() as conn:
        unseen, _ = note.using(conn=conn).enqueue(), note.enqueue()
        with queue.running(retention=0):
            wait_until(lambda: census(queue) == {})
        with pytest.raises(JobNotFound):
            note.using(after=unseen).enqueue()


def test_an_old_job_that_has_finished_leaves_no_row_and_still_counts(queue, note, sql, monkeypatch):
    monkeypatch.setattr("firm_queue.store.remains._YOUNG", 0)
    done = note.enqueue()
    with queue.running(retention=0):
        wait_until(lambda: census(queue) == {})
        assert sql(sa.select(remains.c.job_id)) == [("newest",)]
    late = note.using(after=done).enqueue()
    queue.drain()
    assert states(queue, late) == ["finished"]


@pytest.mark.only("sqlite")
def test_a_retry_of_all_begins_with_the_oldest(queue, note, fail, monkeypatch):
    monkeypatch.setattr("firm_queue.operations._BATCH", 2)
    jobs = queue.enqueue_many([fail.prepare()] * 5)
    queue.drain()
    write, order = queue._database.write, []
    monkeypatch.setattr(
        queue._database,
        "write",
        lambda work, **how: order.extend(work.keywords["ids"]) or write(work),
    )
    assert queue.retry_all() == 5
    assert order == [job.id for job in jobs]
