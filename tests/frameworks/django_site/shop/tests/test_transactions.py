from contextlib import contextmanager, suppress

from asgiref.sync import async_to_sync
from django.core.cache import cache as djangos_cache
from django.db import transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase
from django.test.testcases import DatabaseOperationForbidden

from firm_contrib.django import audit, cache, channel
from firm_contrib.testing import Harness
from shop.models import Order
from shop.tasks import count_orders, echo, import_rows, plain

firm = Harness()


@contextmanager
def rolled_back():
    with suppress(ZeroDivisionError), transaction.atomic():
        yield
        raise ZeroDivisionError


def write(number):
    Order.objects.create(name=str(number))
    echo.enqueue(number)
    channel.broadcast("orders", number)
    audit.record("written", data=number)
    cache.invalidate(str(number))


async def awrite(number):
    await Order.objects.acreate(name=str(number))
    await echo.aenqueue(number)
    await channel.abroadcast("orders", number)
    await audit.arecord("written", data=number)
    await cache.ainvalidate(str(number))


class InEitherKindOfTest:
    """Each starts with nothing, so each also shows that the one before has left nothing."""

    def setUp(self):
        for number in "123":
            cache.set(number, number, tags=number)

    def assert_only(self, *numbers):
        assert [int(order.name) for order in Order.objects.order_by("pk")] == [*numbers]
        assert [job.args[0] for job in firm.enqueued()] == [*numbers]
        assert firm.broadcasts("orders") == [*numbers]
        assert [event.data for event in reversed(audit.history(action="written"))] == [*numbers]
        assert [int(key) for key in "123" if not cache.get(key)] == [*numbers]

    def test_all_commits_or_rolls_back_with_atomic(self):
        with transaction.atomic():
            write(1)
        with rolled_back():
            write(2)
        write(3)
        self.assert_only(1, 3)

    def test_a_savepoint_takes_only_its_own_with_it(self):
        with transaction.atomic():
            write(1)
            with rolled_back():
                write(2)
        self.assert_only(1)

    def test_async_code_joins_the_transaction_of_its_sync_caller(self):
        with transaction.atomic():
            async_to_sync(awrite)(1)
        with rolled_back():
            async_to_sync(awrite)(2)
        async_to_sync(awrite)(3)
        self.assert_only(1, 3)

    def test_the_cache_works_inside_a_transaction_that_has_written(self):
        with transaction.atomic():
            Order.objects.create(name="1")
            djangos_cache.set("key", 1)
            assert djangos_cache.incr("key") == djangos_cache.get("key") == 2
            assert cache.fetch("other", lambda: 3) == 3

    def test_a_jobs_cursor_goes_with_its_rows(self):
        import_rows.enqueue()
        firm.drain()
        assert Order.objects.get().name == "up to 1"

    def test_a_job_sees_the_tests_rows(self):
        Order.objects.create(name="1")
        result = count_orders.enqueue()
        plain.enqueue(1)
        assert firm.drain() == 2
        assert count_orders.get_result(result.id).return_value == 1

    async def test_an_async_test_enqueues_and_drains(self):
        await awrite(1)
        result = count_orders.enqueue()  # a sync call works there too
        firm.assert_enqueued(count_orders)
        assert firm.broadcasts("orders") == [1]
        assert await firm.adrain() == 2
        await result.arefresh()
        assert result.return_value == 1


class InATestCase(InEitherKindOfTest, TestCase):
    pass


class WithCommits(InEitherKindOfTest, TransactionTestCase):
    def test_a_subscriber_hears_only_after_the_commit(self):
        with channel.subscribe("orders") as subscription:
            with transaction.atomic():
                write(1)
                with self.assertRaises(TimeoutError):
                    subscription.get(timeout=0.2)
            assert subscription.get(timeout=10).payload == 1
        assert audit.verify(audit.checkpoint()).ok

    def test_a_transaction_by_hand_is_joined_too(self):
        transaction.set_autocommit(False)
        self.addCleanup(transaction.set_autocommit, True)
        echo.enqueue(1)
        transaction.rollback()
        transaction.set_autocommit(True)
        firm.assert_not_enqueued()


class WithoutADatabase(SimpleTestCase):
    def test_nothing_reaches_the_real_database(self):
        with self.assertRaises(DatabaseOperationForbidden):
            echo.enqueue()
