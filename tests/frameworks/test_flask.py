import re
from contextlib import closing

import pytest

from firm_audit import AuditLog
from firm_queue import Queue
from tests.frameworks.conftest import HERE

pytestmark = pytest.mark.slow

FLASK = ("-m", "flask", "--app", "shop:create_app")


def test_a_request_a_worker_and_the_dashboard(project, url):
    project.copy(HERE / "flask_site").env["SHOP_URL"] = url
    project.run(*FLASK, "firm", "migrate")
    client = project.gunicorn("shop:create_app()")
    worker = project.start(*FLASK, "firm", "queue", "start")

    assert client.post("/orders?refused").status_code == 200
    ids = [client.post("/orders", headers=who).text for who in ({"user": "bob"}, {})]

    with closing(Queue(url)) as queue, closing(AuditLog(url)) as audit:
        assert [queue.result(job, timeout=60) for job in ids] == ["pigeon"] * 2
        assert len(queue.jobs()) == 2
        assert queue.by_name("shop.carrier").enqueue().result(timeout=60) == "pigeon"
        assert queue.by_name("shop.isolated").enqueue().result(timeout=60) == 2
        assert [e.actor for e in audit.history(action="order.created")] == [None, ("User", "bob")]

        assert [(e.actor, e.data) for e in audit.history(action="user.seen")] == [(None, "bob")]

        for who in ({"user": "bob"}, {}):
            assert client.get("/firm/", headers=who).status_code == 403
        client.headers["user"] = "ann"
        token = re.search(r'name="csrf" value="(.*?)"', client.get("/firm/queues").text)[1]
        form = {"csrf": token, "queue": "default", "action": "pause"}
        assert client.post("/firm/queues", data=form).headers["location"].startswith("/firm/")
        assert [one.name for one in queue.queues() if one.paused] == ["default"]
    assert "Traceback" not in worker.log() + client.process.log()
    assert not (project.folder / "firm.db").exists()
