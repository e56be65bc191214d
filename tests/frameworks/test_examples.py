"""The applications on the Flask and FastAPI pages answer requests, as they are written there."""

import re
from contextlib import closing

import pytest

from firm_audit import AuditLog
from firm_queue import Queue
from tests.frameworks.conftest import ROOT
from tests.harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.only("sqlite")]


def save_example(page, project):
    text = (ROOT / "docs" / page).read_text()
    (project.folder / "app.py").write_text(re.search(r"```python\n(.*?)```", text, re.S)[1])


def test_flask_commits_a_job_with_its_session_and_keeps_strangers_from_the_dashboard(project):
    save_example("flask.md", project)
    client = project.gunicorn("app:create_app()")

    assert client.post("/orders/7").status_code == 201
    assert client.get("/firm/").status_code == 403
    assert "Ran 1 job" in project.run("-m", "flask", "firm", "queue", "drain")
    with closing(Queue(f"sqlite:///{project.folder}/instance/shop.db")) as queue:
        assert [(job.args, job.state) for job in queue.jobs()] == [((7,), "finished")]


def test_fastapi_runs_streams_and_records_an_order(project):
    save_example("fastapi.md", project)
    project.env["DASHBOARD_PASSWORD"] = "only for this test"
    client = project.uvicorn("app:app")

    with client.stream("GET", "/orders/live") as live:
        next(lines := live.iter_lines())
        assert client.post("/orders/7", headers={"x-request-id": "first"}).status_code == 200
        data = next(line for line in lines if line.startswith("data:"))
        assert data == 'data: {"channel": "orders", "payload": 7}'
    url = f"sqlite:///{project.folder}/shop.db"
    with closing(Queue(url)) as queue, closing(AuditLog(url)) as audit:
        wait_until(lambda: queue.counts()["finished"] == 1)
        assert [(e.action, e.correlation_id) for e in audit.history()] == [
            ("order.placed", "first")
        ]
