"""What an orchestrator and a log collector see of a worker."""

import json
import signal
import socket

import httpx
import pytest

from tests.faults.fleet import eventually
from tests.faults.watching import reached, started
from tests.harness.daemon import HOST


@pytest.fixture
def port():
    with socket.create_server((HOST, 0)) as free:
        return free.getsockname()[1]


def probe(port):
    try:
        with httpx.Client(
            base_url=f"http://{HOST}:{port}", trust_env=False, verify=False
        ) as client:
            return [client.get(path).status_code for path in ("/live", "/ready")]
    except httpx.TransportError:
        return None


@pytest.mark.only("sqlite")
def test_it_is_ready_once_a_worker_is_and_live_until_it_has_stopped(queue, fleet, ledger, port):
    process = fleet.start(app={"pause_at": "worker's import"}, probes=port)
    eventually(lambda: probe(port) == [200, 503])
    ledger.open_gate("worker's import")
    eventually(lambda: probe(port) == [200, 200])
    queue.by_name("held").enqueue("job")
    started(ledger, "job")
    process.send(signal.SIGTERM)
    eventually(lambda: probe(port) == [200, 503])
    ledger.open_gate("job")
    assert (process.wait(), probe(port)) == (0, None)


@pytest.mark.only("postgresql")
def test_without_the_database_it_is_live_and_not_ready(make_queue, fleet, url, proxy, port):
    relay = proxy(url)
    fleet.start(url=relay.url, probes=f"{HOST}:{port}")
    running = make_queue(relay.url).running(heartbeat_interval=0.5)
    assert (running.is_live, running.is_ready) == (False, False)
    with running:
        eventually(lambda: probe(port) == [200, 200] and running.is_ready)
        with relay.frozen():
            eventually(lambda: probe(port) == [200, 503] and not running.is_ready)
            assert running.is_live
        eventually(lambda: probe(port) == [200, 200] and running.is_ready)


@pytest.mark.only("sqlite")
def test_each_line_of_a_json_log_is_an_object_with_the_jobs_fields(queue, fleet):
    process = fleet.start("start", "--log-format", "json")
    job = queue.by_name("throw").enqueue("s3cret", "SystemExit")
    reached(queue, job, "failed")
    process.stop()
    lines = [json.loads(line) for line in process.log.splitlines()]
    (failed,) = [line for line in lines if line.get("event") == "job_failed"]
    assert failed.items() >= {"level": "error", "job_id": job.id, "error": "SystemExit"}.items()
    assert failed["traceback"].startswith("Traceback")
    assert "s3cret" not in process.log
