"""A shop that takes orders and sends receipts, on a SQLite file that is deleted afterwards."""

import asyncio
import logging
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import sqlalchemy as sa

from firm_queue import Queue, Retry, current_job

folder = tempfile.TemporaryDirectory()
url = f"sqlite:///{Path(folder.name) / 'shop.db'}"
engine = sa.create_engine(url)
queue = Queue(url)


@queue.job(queue="mail")
def send_receipt(order_id: int, total: Decimal) -> None:
    print(f"  sent the receipt for order {order_id}: {total} EUR")


@queue.job(retry=Retry(attempts=3, on=TimeoutError, backoff=0.2))
async def tell_warehouse(order_id: int) -> None:
    await asyncio.sleep(0.01)
    attempt = current_job().attempt
    if attempt == 1:
        raise TimeoutError("the warehouse did not answer")
    print(f"  told the warehouse about order {order_id}, on attempt {attempt}")


@queue.job
def count_stock(shelf: int) -> None:
    pass


@queue.on("job_retrying")
def show_retry(event) -> None:
    print(f"  {event.job.name} will be retried: {event.error}")


def place_order(order_id: int, total: Decimal, *, card_is_good: bool) -> None:
    with engine.begin() as conn:
        conn.execute(sa.text("INSERT INTO orders VALUES (:id)"), {"id": order_id})
        send_receipt.using(conn=conn).enqueue(order_id, total)
        tell_warehouse.using(conn=conn).enqueue(order_id)
        if not card_is_good:
            raise ValueError("the card was declined")


def main() -> None:
    logging.getLogger("firm").setLevel(logging.ERROR)
    with engine.begin() as conn:
        conn.execute(sa.text("CREATE TABLE orders (id INTEGER PRIMARY KEY)"))

    print("Each order and its jobs commit together, or not at all:")
    for order_id, card_is_good in [(1, True), (2, False)]:
        try:
            place_order(order_id, Decimal("19.90"), card_is_good=card_is_good)
            print(f"  order {order_id} was placed")
        except ValueError as error:
            print(f"  order {order_id} was rolled back with its jobs: {error}")

    print("A worker runs them:")
    with queue.running():
        while queue.counts()["finished"] < 2:
            time.sleep(0.05)

    print("And many more:")
    queue.enqueue_many(count_stock.prepare(shelf) for shelf in range(20_000))
    started = time.perf_counter()
    ran = queue.drain()
    print(f"  ran {ran:,} jobs in {time.perf_counter() - started:.2f} s")
    print({state: count for state, count in queue.counts().items() if count})


if __name__ == "__main__":
    with folder:
        main()
        queue.close()
        engine.dispose()
