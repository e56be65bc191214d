"""`firm status` and `firm doctor`."""

import sys

import pytest
import sqlalchemy as sa

from firm_queue.schema import processes
from tests.harness.command_line import firm, firm_json
from tests.harness.waiting import wait_until

APP = """
from firm_audit import AuditLog
from firm_queue import Queue

queue = Queue(threads=7, retention=60, processes={processes})
audit = AuditLog(key="s3cret-key-of-the-log")
"""


@pytest.fixture(autouse=True)
def _environment(_no_settings_from_environment, url, monkeypatch, tmp_path):
    monkeypatch.setenv("FIRM_DATABASE_URL", url)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("examined", None)


def test_status_covers_all_four_and_calls_out_a_backlog_with_no_worker(packages, stocked):
    text = firm("status").output
    for line in (
        "Queue: 1 scheduled, 1 ready, 7 blocked, 71 finished, 5 failed; 0 live workers",
        "Cache: 121 entries",
        "Channel: 12 messages kept",
        "Audit: 3 events, 0 not sealed yet",
        "Warning: No live worker serves the queue 'reports'",
    ):
        assert line in text
    assert len(firm_json("status", "--check", status=1)["warnings"]) == 1
    packages.queue.drain()
    assert "Warning" not in firm("status", "--check").output


def test_doctor_says_where_each_setting_came_from_and_hides_secrets(
    packages, tmp_path, monkeypatch, kind, url
):
    (tmp_path / "examined.py").write_text(APP.format(processes=2))
    monkeypatch.setenv("FIRM_QUEUE_RETENTION", "2h")
    status = int(kind != "sqlite")  # the tests' own servers do not sync
    report = firm_json("doctor", "--app", "examined:queue", status=status)
    assert all("a crash can lose commits" in one for one in report["problems"])
    settings = {
        row["setting"]: (row["value"], row["from"])
        for package in ("audit", "queue")
        for row in report["settings"][package]
    }
    assert [settings[name] for name in ("threads", "retention", "queues", "key")] == [
        *(("7", "code"), ("7200", "FIRM_QUEUE_RETENTION"), ("*", "default"), ("(hidden)", "code"))
    ]
    (database,) = report["databases"]
    assert database["server"].lower().startswith(kind)
    assert (database["from"], database["cache tables"]) == (
        "FIRM_DATABASE_URL",
        "up to date (0001)",
    )
    assert "18 for each of 2 workers" in database["connections needed"]
    assert ("connections allowed" in database) == (kind != "sqlite")
    text = firm("doctor", "--app", "examined:queue", status=status).output
    assert ("s3cret" in text, f":{sa.make_url(url).password}@" in text) == (False, False)


def test_doctor_finds_what_is_wrong(packages, tmp_path, monkeypatch, sql, kind):
    (tmp_path / "examined.py").write_text(APP.format(processes=1000))
    monkeypatch.setenv("FIRM_QUEUE_THREDS", "3")
    sql(sa.text("DROP TABLE firm_audit_version"))
    with packages.queue.running(heartbeat_interval=100, dead_after=300):
        wait_until(packages.queue.workers)
        sql(sa.update(processes).values(expires_at=0))
        problems = " ".join(firm_json("doctor", "--app", "examined", status=1)["problems"])
    assert "Did you mean 'FIRM_QUEUE_THREADS'" in problems
    assert "The audit tables are missing" in problems
    assert "is stale" in problems
    assert ("firm may open" in problems) == (kind != "sqlite")


def test_doctor_migrates_nothing(engine):
    engine.connect().close()
    assert "has no tables" in firm("doctor", status=1).output
    assert sa.inspect(engine).get_table_names() == []


def test_doctor_reports_a_server_that_is_down(own_server):
    url = own_server.create_database()
    own_server.stop()
    text = firm("doctor", "--database-url", url, status=1).output
    assert ("Problem: Cannot use" in text, "poll_interval" in text) == (True, True)


@pytest.mark.only("sqlite")
def test_status_calls_out_jobs_that_no_worker_knows(packages):
    packages.queue.by_name("ghost").enqueue()
    with packages.queue.running():
        wait_until(lambda: packages.queue.counts()["blocked"])
        assert "has known the name of 1 job" in firm("status", "--check", status=1).output
        assert packages.queue.queues()[0].latency > 0


@pytest.mark.only("sqlite")
def test_doctor_makes_no_file_and_checks_the_dashboards_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRM_DASHBOARD_PASWORD", "s3cret")
    text = firm("doctor", "--database-url", "sqlite:///typo.db", status=1).output
    assert ("Did you mean 'FIRM_DASHBOARD_PASSWORD'" in text, "does not exist" in text) == (
        True,
        True,
    )
    assert not (tmp_path / "typo.db").exists()
