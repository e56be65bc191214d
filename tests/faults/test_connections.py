"""Connections that break at the worst moment, and connections that are not what they seem."""

from functools import partial

import pytest
from sqlalchemy import NullPool, create_engine, text

from tests.faults.fleet import PATIENCE, eventually
from tests.faults.ledger import once_each
from tests.faults.watching import counts, reached, registered, settled, started

FAULTS = ["cut_before", "lose_reply_to"]
#: Settings under which a worker commits only when it has a job to claim or to record.
QUIET = {"heartbeat_interval": 100, "dead_after": 300}


def test_an_outcome_is_recorded_when_the_connection_is_cut_as_the_job_returns(
    fleet, queue, ledger, proxy
):
    """The same worker records it, whether its commit never arrived or only the reply was lost."""
    relay = proxy(fleet.url)
    fleet.start("embedded", url=relay.url, **QUIET)
    (worker,) = registered(queue, 1)
    for fault in ["cut", *FAULTS]:
        job = queue.by_name("held").enqueue(fault)
        started(ledger, fault)
        if fault == "cut":
            relay.cut()
        else:
            getattr(relay, fault)(b"COMMIT", after=job.id.encode())
        ledger.open_gate(fault)
        assert reached(queue, job, "finished").attempts == 1
        assert fault == "cut" or relay.fired.wait(PATIENCE)
    reached(queue, queue.by_name("tiny").enqueue("afterwards"), "finished")
    assert ledger.runs() == once_each(["cut", *FAULTS, "afterwards"])
    assert [one.id for one in queue.workers()] == [worker.id]
    assert fleet.complaints == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_claim_whose_commit_is_in_doubt_runs_once(fleet, queue, ledger, proxy, fault):
    """A job that was claimed without the worker hearing of it would be held for ever."""
    relay = proxy(fleet.url)
    job = queue.by_name("tiny").enqueue("job")
    getattr(relay, fault)(b"COMMIT", after=job.id.encode())
    fleet.start("embedded", url=relay.url, **QUIET)
    settled(queue, finished=1)
    assert relay.fired.is_set()
    assert ledger.runs() == {"job": 1}


def test_a_failure_whose_reply_is_lost_is_recorded_and_logged_once(fleet, queue, ledger, proxy):
    """Writing it again would spend a second attempt."""
    relay = proxy(fleet.url)
    relay.lose_reply_to(b"COMMIT", after=b"SystemExit")
    job = queue.by_name("throw").enqueue("job", "SystemExit")
    worker = fleet.start("drain", url=relay.url)
    assert worker.wait() == 0
    assert relay.fired.is_set()
    job = queue.get(job)
    assert (job.state, job.attempts, len(job.failures)) == ("failed", 1, 1)
    assert worker.log.count(f"{job.id} failed") == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_an_enqueue_whose_commit_is_in_doubt_makes_one_job(kind, url, make_queue, proxy, fault):
    """The caller gets the job that was stored, for a single, a delayed and a bulk enqueue."""
    relay = proxy(url)
    queue = make_queue(relay.url)
    tiny, arm = queue.by_name("tiny"), getattr(relay, fault)
    arm_commit = partial(arm, b"COMMIT", after=b"marked")

    # PostgreSQL takes a plain job in one statement, which is its own commit.
    arm(b"marked") if kind == "postgresql" else arm_commit()
    jobs = [tiny.enqueue("marked")]
    assert relay.fired.is_set()
    arm_commit()
    jobs.append(tiny.using(delay=600).enqueue("marked"))
    assert relay.fired.is_set()
    arm_commit()
    jobs += queue.enqueue_many(tiny.prepare(f"marked-{n}") for n in range(100))
    assert relay.fired.is_set()

    assert counts(queue) == {"ready": 101, "scheduled": 1}
    assert {job.id for job in queue.jobs(limit=1000)} == {job.id for job in jobs}


def test_jobs_run_once_while_connections_are_cut_again_and_again(fleet, queue, ledger, proxy):
    """The cuts land at every point of a worker's transactions."""
    relay = proxy(fleet.url)
    queue.enqueue_many(queue.by_name("nap").prepare(n, 0.01) for n in range(1000))
    fleet.start(url=relay.url, processes=2)
    workers = registered(queue, 2)
    for done in range(0, 1000, 50):
        eventually(lambda done=done: len(ledger.starts()) > done)
        relay.cut()
    settled(queue, finished=1000)
    assert ledger.runs() == once_each(range(1000))
    assert [worker.id for worker in queue.workers()] == [worker.id for worker in workers]


@pytest.mark.parametrize("own_engine", [False, True])
def test_everything_works_through_pgbouncer_in_transaction_mode(
    fleet, make_queue, ledger, pgbouncer, own_engine
):
    """Each transaction may land on another server connection, and nothing is left on one."""
    pooled = pgbouncer(fleet.url)
    engine = create_engine(pooled, poolclass=NullPool, connect_args={"prepare_threshold": None})
    queue = make_queue(pooled)
    supervisor = fleet.start(url=pooled, processes=2, app={"own_engine": own_engine})
    registered(queue, 2)
    tiny = queue.by_name("tiny")
    for n in range(30):
        tiny.enqueue(f"single-{n}")
        tiny.using(delay=0.1).enqueue(f"delayed-{n}")
        queue.enqueue_many(tiny.prepare(f"bulk-{n}-{m}") for m in range(60))
        with engine.begin() as conn:
            tiny.using(conn=conn).enqueue(f"joined-{n}")
    settled(queue, finished=30 * 63)
    assert supervisor.stop() == 0
    assert set(ledger.runs().values()) == {1}
    assert len(ledger.runs()) == 30 * 63
    assert fleet.complaints == []
    for _ in range(20):
        with engine.connect() as conn:
            assert (
                conn.scalar(
                    text(
                        "SELECT count(*) FROM pg_settings WHERE source = 'session' "
                        "AND name NOT IN ('application_name', 'TimeZone')"
                    )
                )
                == 0
            )
            assert conn.scalar(text("SELECT count(*) FROM pg_prepared_statements")) == 0
