"""The example is the real FastAPI application."""

import json
from contextlib import closing

import pytest

from firm_audit import AuditLog
from firm_queue import Queue
from tests.frameworks.conftest import ROOT
from tests.harness.drivers import ASYNC_DRIVERS, with_driver

pytestmark = pytest.mark.slow

SHOP = ROOT / "examples" / "shop"
PASSWORD = "a long enough password"


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
def test_an_order_has_all_its_effects_or_none(project, url, driver):
    async_url = with_driver(url, driver).render_as_string(hide_password=False)
    project.env |= {"DATABASE_URL": async_url, "SHOP_PASSWORD": PASSWORD}
    client = project.copy(SHOP).uvicorn("shop:app")

    def order(quantity):
        headers = {"x-customer": "7", "x-request-id": f"for-{quantity}"}
        return client.post("/orders", json={"product_id": 1, "quantity": quantity}, headers=headers)

    assert client.get("/products/1").json() == {"name": "Teapot", "stock": 3}
    with client.stream("GET", "/orders/live") as live:
        assert live.headers["content-type"].startswith("text/event-stream")
        assert order(4).status_code == 409
        number = order(2).json()["order"]
        lines = (line for line in live.iter_lines() if line.startswith("data: "))
        heard = [json.loads(next(lines).removeprefix("data: "))["payload"] for _ in range(2)]
    assert heard == [{"order": number, "status": status} for status in ("placed", "receipt sent")]
    assert client.get("/products/1").json()["stock"] == 1

    assert client.get("/firm/").status_code == 401
    page = client.get("/firm/audit", headers={"authorization": f"Bearer {PASSWORD}"})
    assert "order.placed" in page.text
    client.process.terminate()
    client.process.wait(30)
    assert "Application shutdown complete" in client.process.log()
    assert "Traceback" not in client.process.log()
    with closing(Queue(url)) as queue, closing(AuditLog(url)) as audit:
        assert [(job.args, job.state) for job in queue.jobs()] == [((number,), "finished")]
        assert queue.workers() == []
        (event,) = audit.history()
        assert (event.actor, event.subject) == (("Customer", 7), ("Order", number))
        assert (event.correlation_id, event.context) == ("for-2", {"address": "127.0.0.1"})


def test_the_tour_shows_all_four_packages_and_leaves_nothing(project):
    output = project.run(SHOP / "tour.py")

    assert 'cache    {"name":"Teapot","stock":3}, after 2 hits' in output
    assert 'cache    {"name":"Teapot","stock":1}' in output
    assert output.count("channel  ") == 2
    assert output.count("queue    shop.send_receipt(1) has finished") == 1
    assert output.count("audit    Customer:7 order.placed Order:1") == 1
    assert [path.name for path in project.folder.iterdir()] == ["0.log"]
