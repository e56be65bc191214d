"""A little of everything that the dashboard shows. Each name and text has `mark` in it."""

import asyncio
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

from firm_audit import Ref
from firm_queue import Cron, Every, Limit, Rate, Retry, current_job
from firm_queue.outbox import Outbox
from tests.harness.daemon import HOST
from tests.harness.receiver import Receiver, Reply


def stock(queue, cache, channel, audit, mark=""):
    """Returns some of the jobs, a batch and an event, by name."""

    def job(function, **options):
        return queue.job(function, name=f"shop.{function.__name__}{mark}", **options)

    def send_receipt(order_id, email, api_key=None):
        current_job().step(f"render{mark}", str)
        current_job().step("send", str)
        current_job().progress(2, 2, f"sent{mark}")
        return {"message": f"msg-{order_id}{mark}", "access_token": "s3cret"}

    def charge_card(order_id, amount):
        raise ConnectionError(f"The bank did not answer{mark} at https://shop:s3cret@bank.example")

    def resize_photo(path):
        raise type(f"BadImage{mark}", (ValueError,), {"__module__": "photos"})(f"{path} is cut off")

    async def sync_stock(sku):
        await asyncio.sleep(0)

    def nightly_report(): ...

    receipt = job(send_receipt, queue="mail")
    charge = job(charge_card, retry=Retry(2, backoff=0), queue=f"payments{mark.replace(';', '')}")
    resize, report = (
        job(resize_photo),
        job(nightly_report, schedule=Cron("0 6 * * *", "Europe/Berlin")),
    )
    sync = job(sync_stock, limits=Limit(label=f"warehouse{mark}", rate=Rate(3, per=3600)))
    made = SimpleNamespace(charge=charge)
    made.finished = receipt.using(labels=f"customer-7{mark}").enqueue(
        1041, f"ada{mark}@example.com", "s3cret"
    )
    queue.enqueue_many(receipt.prepare(n, f"buyer{n}@example.com") for n in range(1042, 1102))
    made.failed, *_ = queue.enqueue_many(
        charge.using(group=f"order-{n}{mark}").prepare(n, Decimal("19.90")) for n in (7, 8, 9)
    )
    made.blocked = receipt.using(group=f"order-7{mark}").enqueue(7, "ada@example.com")
    queue.enqueue_many(sync.prepare(f"sku-{n}") for n in range(8))
    made.batch = queue.batch(
        [resize.prepare(f"autumn/{mark}12.jpg"), *[report.prepare()] * 5],
        name=f"Autumn catalogue{mark}",
        on_finish=report.prepare(),
    )
    made.scheduled = receipt.using(delay=5400).enqueue(1103, "late@example.com")
    made.dependent = report.using(after=made.scheduled).enqueue()
    queue.schedule(f"Stock check{mark}", Every(minutes=15), sync.prepare("all"))
    outbox = Outbox(queue, allow_private=HOST, retry=Retry(2, backoff=0))
    with Receiver() as receiver:
        receiver.replies = [Reply(503, reason=f"Service Unavailable{mark}"), Reply(), Reply(410)]
        for number in (7, 8):
            made.entry = outbox.request(
                "POST",
                f"{receiver.url}/hooks/orders?key=s3cret",
                headers={"Authorization": "s3cret"},
                entity=("Order", f"{number}{mark}"),
                meta={"shop": f"north{mark}"},
                group="partner",
            )
        queue.drain()
    made.unserved = report.using(queue="reports").enqueue()
    queue.pause("imports")

    cache.set(f"product:7{mark}", {"name": f"Teapot{mark}", "password": "s3cret"}, tags="products")
    cache.set_many({f"page:{n}": "x" * 900 for n in range(120)})
    channel.broadcast_many(
        (f"orders:{n % 4}{mark}", {"state": f"paid{mark}", "token": "s3cret"}) for n in range(12)
    )
    actor = Ref("User", f"7{mark}", f"Ada{mark}")
    audit.record("user.signed_in", actor=actor, context={"address": "203.0.113.9"})
    audit.record(
        "invoice.paid", actor="cron", subject=("Invoice", 42), data={"on": date(2030, 1, 2)}
    )
    before = {"state": "new", f"note{mark}": None, "api_key": "s3cret"}
    made.event = audit.record(
        f"order.updated{mark}",
        actor=actor,
        subject=("Order", f"7{mark}"),
        correlation_id=f"request-1{mark}",
        data={"before": before, "after": {**before, "state": "paid", f"note{mark}": f"Gift{mark}"}},
    )
    audit.seal()
    return made
