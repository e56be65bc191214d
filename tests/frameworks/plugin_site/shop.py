from dataclasses import dataclass

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_queue import Every, Limit, Queue, Rate, Retry, current_job

NOWHERE = "sqlite:///production.db"

queue, cache, channel, audit = Queue(NOWHERE), Cache(NOWHERE), Channel(NOWHERE), AuditLog(NOWHERE)
ran = []


@queue.job
def send(order_id: int, to: Address | None = None):
    ran.append(order_id)
    channel.broadcast("orders", order_id)
    audit.record("sent")
    return order_id


@dataclass
class Address:
    town: str


@queue.job(retry=Retry(attempts=3, backoff=60))
async def flaky():
    if current_job().attempt < 3:
        raise TimeoutError("the vendor is slow")
    await send.aenqueue(3)


@queue.job(limits=Limit(label="vendor", rate=Rate(2, per=60)))
def call_vendor():
    pass


@queue.job(schedule=Every(days=7))
def report():
    ran.append("report")


@queue.job
def again():
    again.enqueue()
