"""Processes that fork with connections open, and systems that cannot fork at all."""

import os
import signal

import pytest
from sqlalchemy import text

from tests.faults.ledger import once_each
from tests.faults.watching import counts, reached, started

_WITHOUT_FORK = """\
import os
del os.fork, os.forkpty, os.register_at_fork
open(f"without-fork-{os.getpid()}", "w").close()
"""


@pytest.mark.parametrize(
    ("parent", "own_engine"), [("idle", False), ("idle", True), ("busy", False), ("working", False)]
)
def test_a_fork_with_a_warm_pool_loses_no_commit(
    kind, fleet, queue, engine, ledger, parent, own_engine
):
    """Parent and children all enqueue, whether the parent was idle, enqueuing or running jobs."""
    queue.close()  # an open connection here would keep SQLite's log alive, and hide the loss
    server = fleet.start("preload", parent, app={"own_engine": own_engine})
    assert server.wait() == 0
    assert server.complaints == []
    accepted = ledger.entries("accepted")
    assert len({entry.pid for entry in accepted}) == 5
    if kind == "sqlite":
        with engine.connect() as conn:
            assert conn.scalars(text("PRAGMA integrity_check")).all() == ["ok"]
    queue.drain()
    assert ledger.runs() == once_each(entry.key for entry in accepted)
    assert counts(queue) == {"finished": len(accepted)}


@pytest.fixture
def without_fork(tmp_path):
    """The environment of an interpreter that has no `os.fork`, as on Windows."""
    directory = tmp_path / "site"
    directory.mkdir()
    (directory / "sitecustomize.py").write_text(_WITHOUT_FORK)
    return {**os.environ, "PYTHONPATH": str(directory)}


@pytest.mark.only("sqlite", "postgresql")
def test_a_supervisor_runs_and_replaces_workers_where_there_is_no_fork(
    fleet, queue, ledger, without_fork, tmp_path
):
    """Each of its processes has had the functions removed."""
    job = queue.by_name("held").enqueue("job")
    supervisor = fleet.start(env=without_fork)
    os.kill(started(ledger, "job").pid, signal.SIGKILL)
    heir = started(ledger, "job", run=2).pid
    ledger.open_gate("job")
    reached(queue, job, "finished")
    assert supervisor.stop() == 0
    assert all((tmp_path / f"without-fork-{pid}").exists() for pid in (supervisor.pid, heir))
    assert "Traceback" not in supervisor.log


@pytest.mark.only("sqlite", "postgresql")
def test_jobs_run_inside_the_application_where_there_is_no_fork(
    fleet, queue, without_fork, tmp_path
):
    """Both `def` and `async def` jobs do."""
    for name in ("tiny", "tiny_async"):
        queue.by_name(name).enqueue(name)
    drain = fleet.start("drain", env=without_fork)
    assert drain.wait() == 0
    assert counts(queue) == {"finished": 2}
    assert (tmp_path / f"without-fork-{drain.pid}").exists()
    assert drain.complaints == []
