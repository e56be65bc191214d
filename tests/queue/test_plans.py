"""What keeps the queue fast, counted in statements and rows, never in time."""

import pytest
import sqlalchemy as sa

from firm_core import keys
from firm_queue.model.job import THREAD
from firm_queue.model.selection import parse_pools
from firm_queue.store import find
from firm_queue.store.claim import Request, Want, claim
from tests.harness.effort import effort

BACKLOG = 5000


@pytest.fixture
def noop(queue):
    @queue.job
    def noop(number): ...

    return noop


def take(tx, queues, count):
    (pool,) = parse_pools("queues", queues)
    return claim(tx, find.survey(tx), keys.new_key(), Request([Want(pool, THREAD, count)], {}))[0]


def test_a_plain_enqueue_is_at_most_two_statements(queue, noop, statements, kind):
    noop.enqueue(1)

    # MySQL sends its transaction as one script, without parameters.
    assert len(statements) == {"postgresql": 1, "sqlite": 2}.get(kind, 0)
    assert queue.counts()["ready"] == 1


def test_bulk_work_takes_a_few_statements_for_each_hundred_jobs(queue, noop, statements):
    queue.enqueue_many(noop.prepare(number) for number in range(BACKLOG))
    assert len(statements) < BACKLOG / 100

    statements.clear()
    assert queue.drain() == BACKLOG
    assert len(statements) < BACKLOG / 5


@pytest.mark.parametrize("backlog_priority", [-1, 0, 1])
@pytest.mark.parametrize(
    ("queues", "paused"), [("a,b", None), ("-other", None), ("a*,b*", None), ("*", "other")]
)
def test_a_claim_does_not_read_a_backlog_that_it_cannot_take(
    queue, noop, kind, queues, paused, backlog_priority
):
    other = noop.using(queue="other", priority=backlog_priority)
    queue.enqueue_many(other.prepare(number) for number in range(BACKLOG))
    queue.enqueue_many(noop.using(queue=name).prepare(0) for name in "abab")
    if paused:
        queue.pause(paused)
    claims = []

    def measure(tx):
        return effort(kind, tx, lambda: claims.extend(take(tx, queues, 10)))

    assert queue._database.write(measure) < BACKLOG / 5
    assert sorted(one.queue for one in claims) == ["a", "a", "b", "b"]


@pytest.mark.parametrize("queues", ["*", "a", "-other"])
def test_a_claim_reads_and_locks_only_what_it_takes(queue, noop, kind, queues):
    """The statistics are those of a table that was empty a moment ago, as a queue's often are."""
    noop.enqueue(0)
    queue.drain()
    queue.enqueue_many(noop.using(queue="ab"[n % 2]).prepare(n) for n in range(BACKLOG))

    def measure(tx):
        used = effort(kind, tx, lambda: take(tx, queues, 2))
        if kind != "sqlite":  # a sort would have locked every row, and left none for a rival
            assert len(queue._database.write(lambda rival: take(rival, queues, 2))) == 2
        return used

    assert queue._database.write(measure) < BACKLOG / 5


@pytest.mark.only("postgresql")
def test_a_claim_keeps_to_its_limit_when_the_statistics_say_one_row(queue, noop, engine):
    noop.enqueue(0)
    with engine.begin() as conn:
        conn.execute(sa.text("ANALYZE"))
    queue.enqueue_many(noop.prepare(number) for number in range(9))

    assert len(queue._database.write(lambda tx: take(tx, "*", 2))) == 2
    assert queue.counts()["claimed"] == 2
