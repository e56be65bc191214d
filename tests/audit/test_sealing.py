import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.audit.tampering import KEY, fill
from tests.harness.scripts import output_of
from tests.harness.waiting import wait_until


def test_a1_slow_commits_and_rollbacks_beside_sealers_never_raise_an_alarm(make_audit, engine):
    logs = [make_audit(seal=True, seal_interval=0.01) for _ in range(2)]

    def write(writer):
        chance, committed = random.Random(writer), []
        for number in range(12):
            with engine.connect() as conn:
                logs[writer % 2].record("one", data=[writer, number], conn=conn)
                logs[writer % 2].record_many([{"action": "more"}] * 2, conn=conn)
                time.sleep(chance.random() * 0.02)
                if chance.random() < 0.7:
                    conn.commit()
                    committed.append([writer, number])
        return committed

    with ThreadPoolExecutor(8) as threads:
        writers = [threads.submit(write, number) for number in range(8)]
        checkpoints = []
        while not checkpoints or not all(writer.done() for writer in writers):
            checkpoints.append(logs[0].checkpoint())
            assert logs[1].verify(checkpoints).problem is None
    committed = [one for writer in writers for one in writer.result()]

    wait_until(lambda: logs[0].verify().unsealed == 0)
    assert logs[0].verify(checkpoints).verified == 3 * len(committed)
    assert sorted(event.data for event in logs[0].history(action="one")) == committed


@pytest.mark.only("postgresql", "mariadb", "mysql")
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "SERIALIZABLE"])
def test_an_open_transaction_holds_up_nothing_and_is_chained_when_it_commits(
    make_audit, engine, isolation
):
    audit = make_audit(timeout=4)
    engine = engine.execution_options(isolation_level=isolation)
    with engine.connect() as late:
        audit.record("late", actor=("User", 1), conn=late)
        audit.record_many([{"action": "late"}] * 5, conn=late)
        with engine.begin() as quick:
            audit.record("quick", conn=quick)
        fill(audit, 3)
        assert (audit.erase(("User", 1)), audit.prune(0), audit.verify().ok) == (1, 5, True)
        late.commit()
    result = audit.verify()
    assert (result.ok, result.unsealed) == (True, 6)
    assert "6 events not sealed yet" in result.unproven[-1]
    assert (audit.seal(), audit.verify().verified) == (6, 7)


@pytest.mark.only("postgresql")
def test_a_round_ends_though_writers_outpace_it(audit):
    audit.record_many([{"action": "a"}] * 2001)
    more = [{"action": "a"}] * 2000
    assert audit.seal(progress=lambda done, total: audit.record_many(more)) == 4000


def test_a_commit_long_after_its_write_is_sealed_without_another_write(make_audit, engine):
    audit = make_audit(seal=True, seal_interval=0.1)
    with engine.begin() as conn:
        audit.record("a", conn=conn)
        wait_until(lambda: not audit._upkeeps[0]._chore.is_running)
    wait_until(lambda: audit.verify().verified == 1)


@pytest.mark.only("sqlite", "postgresql")
def test_a_script_and_its_forked_child_seal_before_they_exit(audit, url, python):
    program = """
import multiprocessing
from firm_audit import AuditLog
audit = AuditLog(seal_interval=600)
audit.record("parent")
child = multiprocessing.get_context("fork").Process(target=audit.record, args=["child"])
child.start()
child.join()
assert audit.verify().verified == 2
audit.record("parent")
"""
    variables = {"FIRM_DATABASE_URL": url, "FIRM_AUDIT_KEY": KEY, "PYTHONWARNINGS": "ignore"}
    output_of(python(program, os.environ | variables))
    assert (audit.verify().verified, audit.verify().unsealed) == (3, 0)


def test_it_all_works_through_pgbouncer(make_audit, url, pgbouncer):
    audit = make_audit(pgbouncer(url))
    fill(audit, 10, per_seal=1)
    assert (audit.erase(("User", 1)), audit.verify().verified, audit.prune(0)) == (4, 11, 11)
