"""While an old snapshot is held, the rows of past claims stay in the way of new ones."""

import pytest
import sqlalchemy as sa

from firm_queue import Queue
from firm_queue.model.job import THREAD
from firm_queue.store import find, lookout
from tests.harness.effort import effort

PAST = 5000


@pytest.fixture
def queue(url, engine):
    """With a snapshot from before `PAST` jobs, which `queue.old` holds."""
    queue = Queue(url)
    queue.migrate()
    queue.noop = queue.job(lambda: None, name="noop")
    with engine.connect() as queue.old:
        if engine.dialect.name == "postgresql":
            queue.old.execute(sa.text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
        queue.old.execute(sa.text("SELECT count(*) FROM firm_queue_jobs"))
        queue.enqueue_many([queue.noop.prepare()] * PAST)
        assert queue.drain() == PAST
        yield queue
    queue.close()


@pytest.mark.only("postgresql")
def test_a_busy_worker_reads_past_them_only_now_and_then(queue, kind, monkeypatch):
    monkeypatch.setattr(lookout, "_SLOW", 0)
    monkeypatch.setattr(lookout, "_REST_PER_SECOND_SURVEYED", 10**6)
    queue.noop.enqueue()
    watch = lookout.Lookout()

    def cost(*, is_busy):
        def work(tx):
            return effort(kind, tx, lambda: watch.survey(tx, is_busy=is_busy))

        return queue._database.write(work)

    assert min(cost(is_busy=True), cost(is_busy=True), cost(is_busy=False)) > PAST
    assert cost(is_busy=True) < 10

    queue.old.rollback()
    queue.old.execution_options(isolation_level="AUTOCOMMIT").execute(sa.text("VACUUM"))
    assert cost(is_busy=False) < 10


def test_going_on_from_a_survey_misses_only_what_is_more_urgent_and_no_pause(queue):
    def survey(after=None):
        return queue._database.read(lambda tx: find.survey(tx, after))

    first, second = queue.noop.enqueue(), queue.noop.using(priority=1).enqueue()
    earlier = survey()
    first.cancel()
    urgent = queue.noop.using(priority=-1).enqueue()
    queue.pause("other")

    assert survey(earlier).lanes[THREAD].job_id == second.id
    assert list(survey(earlier).paused) == ["other"]
    assert survey().lanes[THREAD].job_id == urgent.id
