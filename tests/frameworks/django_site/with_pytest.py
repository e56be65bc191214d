import asyncio

import pytest
from shop.models import Order
from shop.tasks import ship


@pytest.mark.parametrize(
    "round", [pytest.param(n, marks=pytest.mark.django_db(transaction=n > 1)) for n in range(4)]
)
def test_the_fixture_follows_djangos_database(firm, client, round):
    client.get("/order/a")
    firm.assert_enqueued(ship, order_id=Order.objects.get().pk)
    assert firm.drain() == 1
    assert Order.objects.get().state == "shipped"


def test_without_the_mark_nothing_is_written():
    with pytest.raises(RuntimeError, match="django_db"):
        ship.enqueue(1)


def test_nor_by_async_code_when_no_test_has_a_database():
    with pytest.raises(ValueError, match="no test database"):
        asyncio.run(ship.aenqueue(1))
