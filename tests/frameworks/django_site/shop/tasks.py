import asyncio
import time

from django.db import connection, transaction
from django.tasks import task

from firm_contrib.django import queue
from firm_queue import Cron, Limit, Rate, Retry, current_job
from shop.models import Order

ran = []


@task
def echo(*args, **kwargs):
    ran.append(args)
    return [args, kwargs]


@task
def ship(order_id: int):
    order = Order.objects.get(pk=order_id)
    order.state = "shipped"
    order.save()
    return order.name


@task
async def count_orders():
    return await Order.objects.acount()


@task
async def iterate():
    async for _ in Order.objects.aiterator(chunk_size=1):
        await asyncio.sleep(0.1)
    return "whole"


@task(discard_on=KeyError)
def fail(is_discarded=False):
    raise (KeyError if is_discarded else LookupError)("no such thing")


@task
def unserialisable(size=0):
    return "x" * size or object()


@task(takes_context=True, retry=Retry(attempts=3, backoff=60))
def third_time(context, word):
    if context.attempt < 3:
        raise TimeoutError
    return [word, context.task_result.id, len(context.task_result.errors)]


@task(limits=Limit(label=lambda account: account, rate=Rate(1, per=60)))
def limited(account):
    pass


@task(schedule=Cron("0 3 1 1 *"), queue_name="mail")
def new_year():
    ran.append("new year")


@task(timeout=1)
def hang():
    Order.objects.count()
    time.sleep(60)


@task
def break_connection():
    ends = {
        "postgresql": "SELECT pg_terminate_backend(pg_backend_pid())",
        "mysql": "KILL CONNECTION_ID()",
    }
    with connection.cursor() as cursor:
        cursor.execute(ends.get(connection.vendor, "SELECT 1"))


@task(backend="immediate")
def elsewhere():
    return "moved"


@queue.job
def plain(number):
    ran.append(number)


@queue.job
def import_rows():
    cursor = current_job().cursor("row", start=0)
    for row in (1, 2):
        with transaction.atomic():
            cursor.advance(row)
            transaction.set_rollback(row == 2)
    with transaction.atomic():
        Order.objects.create(name=f"up to {cursor.value}")
        current_job().finish(conn=connection)
