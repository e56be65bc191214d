from decimal import Decimal

from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import F
from django.test import TestCase, TransactionTestCase, override_settings

from firm_contrib.django import audit, track
from firm_core.errors import ConfigurationError, UnstorableValue
from shop.models import GiftOrder, OpenOrder, Order, OrderLine, Tag, Token


class Counting(ModelBackend):
    def get_user(self, user_id):
        user = super().get_user(user_id)
        user.first_name += "+"
        user.save()
        return user


def last(count=1):
    return [(event.action, event.data) for event in reversed(audit.history(limit=count))]


class Tracking(TestCase):
    def test_a_rows_life_is_recorded_from_the_row(self):
        order = Order.objects.create(name="a", total="1.5", card_number="4242")
        row = {
            "id": order.pk,
            "name": "a",
            "state": "new",
            "total": Decimal("1.5"),
            "details": None,
        }
        Order.objects.update(name="changed behind its back")
        order.total = F("total") + 1
        order.save(update_fields=["total"])
        order.card_number = "1111"
        order.save(update_fields=["card_number"])
        order.delete()

        gone = row | {"name": "changed behind its back", "total": Decimal("2.5")}
        assert last(9) == [
            ("order.created", {"before": None, "after": row}),
            ("order.updated", {"before": {"total": 1.5}, "after": {"total": 2.5}}),
            ("order.deleted", {"before": gone, "after": None}),
        ]
        assert len(audit.history(subject=(Order, row["id"]))) == 3

    def test_secrets_are_hidden(self):
        User.objects.create_user("ann", password="hunter2")
        Order.objects.create(name="a", details={"card": {"pin": 1, "api_key": 2, "kind": 3}})
        Token.objects.create(key="s3cr3t")
        (_, user), (_, order), (_, token) = last(3)
        assert user["after"]["password"] == token["after"]["key"] == "[redacted]"
        hidden = {"pin": "[redacted]", "api_key": "[redacted]", "kind": 3}
        assert order["after"]["details"] == {"card": hidden}
        assert len(audit.history()[0].subject.id) == 64

    def test_proxies_subclasses_and_cascades(self):
        gift = GiftOrder.objects.create(name="a", greeting="hello", card_number="4242")
        OrderLine.objects.create(order=gift)
        proxy = OpenOrder.objects.get()
        proxy.state = "paid"
        proxy.save()
        assert [name for name, _ in last(9)] == [
            *("order.created", "gift_order.created", "order_line.created", "order.updated")
        ]
        Order.objects.all().delete()
        deleted = {"order.deleted", "gift_order.deleted", "order_line.deleted"}
        assert {name for name, _ in last(3)} == deleted
        assert len(audit.history(subject=proxy)) == 3
        assert "4242" not in repr(last(9))

    def test_links_are_recorded_from_either_side(self):
        order, (red, blue) = Order.objects.create(), (Tag.objects.create() for _ in "ab")
        order.tags.add(red)
        order.tags.add(red, blue)
        red.orders.remove(order)
        order.tags.remove(red)
        blue.orders.clear()
        assert last(4) == [
            (f"order.{verb}", {"field": "tags", "ids": [tag.pk]})
            for verb in ("linked", "unlinked")
            for tag in (red, blue)
        ]
        assert {event.subject for event in audit.history()} == {("Order", str(order.pk))}
        User.objects.create().groups.add(Group.objects.create())
        assert last()[0][0] == "user.linked"

    def test_a_requests_events_have_its_user_and_id(self):
        self.client.force_login(user := User.objects.create(username="ann"))
        for path in ("/order/a", "/note"):
            self.client.get(path, headers={"x-request-id": path})
            (event,) = audit.history(correlation_id=path)
            assert (event.actor, event.context) == (user, {"address": "127.0.0.1"})
        self.client.logout()
        self.client.get("/order/b")
        assert audit.history()[0].actor is None

    async def test_an_async_requests_too(self):
        await self.async_client.aforce_login(user := await User.objects.acreate(username="ann"))
        for path in ("/order/a", "/note"):
            await self.async_client.get(path, headers={"x-request-id": path})
            assert [e.actor for e in await audit.ahistory(correlation_id=path)] == [user]

    @override_settings(AUTHENTICATION_BACKENDS=[f"{__name__}.Counting"])
    def test_the_code_that_loads_a_user_may_save_it(self):
        self.client.force_login(user := User.objects.create(username="ann"))
        self.client.get("/order/a")
        assert [event.actor for event in audit.history(limit=2)] == [user, None]
        assert User.objects.get().first_name == "+"

    def test_a_misspelt_field_is_refused(self):
        with self.assertRaisesMessage(ConfigurationError, "Did you mean"):
            track(Tag, exclude=["nmae"])


class WithCommits(TransactionTestCase):
    def test_a_change_that_cannot_be_recorded_is_not_made(self):
        with self.assertRaises(UnstorableValue):
            Order.objects.create(details="x" * 2**20)
        with transaction.atomic():
            Order.objects.create()
            transaction.set_rollback(True)
        assert (Order.objects.count(), last()) == (0, [])
