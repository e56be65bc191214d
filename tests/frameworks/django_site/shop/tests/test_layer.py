import asyncio
from contextlib import suppress

from asgiref.sync import async_to_sync, sync_to_async
from channels.exceptions import ChannelFull, MessageTooLarge
from channels.layers import get_channel_layer
from channels.testing import WebsocketCommunicator
from django.db import transaction
from django.test import TestCase, TransactionTestCase
from django.utils.safestring import mark_safe

from firm_contrib.django import ChannelLayer
from shop.consumers import Orders


async def next_of(layer, channel):
    return await asyncio.wait_for(layer.receive(channel), 20)


async def until_marker(layer, channel):
    """What has come ahead of a message that is sent now."""
    await layer.send(channel, {"type": "marker"})
    found = []
    while (message := await next_of(layer, channel)) != {"type": "marker"}:
        found.append(message["n"])
    return found


class WithAConsumer:
    async def test_a_consumer_hears_its_group(self):
        socket = WebsocketCommunicator(Orders.as_asgi(), "/")
        assert (await socket.connect(timeout=20))[0]
        await get_channel_layer().group_send("orders", {"type": "order.placed", "name": "a"})
        assert await socket.receive_json_from(timeout=20) == "a"
        await socket.disconnect(timeout=20)


class InATestCase(WithAConsumer, TestCase):
    async def test_a_message_does_not_outlast_its_test(self):
        assert await until_marker(get_channel_layer(), "named") == []
        await get_channel_layer().send("named", {"n": 1})

    test_nor_that_of_another = test_a_message_does_not_outlast_its_test


class Layers(WithAConsumer, TransactionTestCase):
    """Two layers stand for two processes."""

    def setUp(self):
        self.here, self.there = ChannelLayer(capacity=5), ChannelLayer(capacity=5)

    async def both_kinds(self, layer=None):
        return [await (layer or self.here).new_channel(), "named"]

    async def test_messages_arrive_whole_and_in_order(self):
        values = [b"\0\xff", "é\0", -(2**63), 0.1, None, True, {"a": [1]}, "x" * 1_000_000]
        for channel in await self.both_kinds():
            await self.there.send(channel, {"n": values})
            await self.there.send(channel, {"n": (mark_safe("<b>"), 2)})
            assert await until_marker(self.here, channel) == [values, ["<b>", 2]]

    async def test_a_full_channel_refuses_until_one_is_taken(self):
        for channel in await self.both_kinds():
            for n in range(5):
                await self.there.send(channel, {"n": n})
            with self.assertRaises(ChannelFull):
                await self.there.send(channel, {"n": 5})
            assert [await next_of(self.here, channel) for _ in "ab"] == [{"n": 0}, {"n": 1}]
            await self.there.send(channel, {"n": 6})
            assert await until_marker(self.here, channel) == [2, 3, 4, 6]

    async def test_each_message_of_a_named_channel_goes_to_one_reader(self):
        sender, heard = ChannelLayer(channel_capacity={"wor*": 500}), asyncio.Queue()

        async def read(layer):
            while True:
                heard.put_nowait((await layer.receive("work"))["n"])

        readers = [asyncio.create_task(read(one)) for one in (self.here, self.here, self.there)]
        for n in range(120):
            await sender.send("work", {"n": n})
        assert sorted([await asyncio.wait_for(heard.get(), 20) for _ in range(120)]) == [
            *range(120)
        ]
        for reader in readers:
            reader.cancel()
        assert await until_marker(ChannelLayer(), "work") == []
        assert heard.empty()

    async def test_a_group_has_what_is_sent_while_one_belongs(self):
        channels = [*await self.both_kinds(), await self.here.new_channel()]
        await self.there.group_send("room", {"n": 0})
        for channel in channels * 2:
            await self.there.group_add("room", channel)
        await self.there.group_send("room", {"n": [1]})
        await self.there.group_send("another", {"n": 2})
        for channel in channels:
            await self.here.group_discard("room", channel)
        await self.there.group_send("room", {"n": 3})
        for channel in channels:
            found = await until_marker(self.here, channel)
            assert found == [[1]]
            found[0].clear()  # each has its own copy

    async def test_a_seat_that_is_left_goes_to_one_of_those_who_join_next(self):
        for name in ("stays", "leaves"):
            await self.here.group_add("room", name)
        await self.here.group_discard("room", "leaves")
        await asyncio.gather(
            self.here.group_add("room", "first"), self.there.group_add("room", "second")
        )
        await self.there.group_send("room", {"n": 1})
        names = ("stays", "leaves", "first", "second")
        assert [await until_marker(self.here, name) for name in names] == [[1], [], [1], [1]]
        assert len(await sync_to_async(self.here._exchange._ledger._all_seats)("room")) == 3

    async def test_a_group_drops_what_a_full_member_cannot_hold(self):
        full, other = await self.here.new_channel(), await self.here.new_channel()
        await self.here.group_add("room", full)
        for n in range(8):
            await self.there.group_send("room", {"n": n})
        await until_marker(self.here, other)
        assert await until_marker(self.here, full) == [0, 1, 2, 3, 4]

    async def test_messages_and_memberships_expire(self):
        layer = ChannelLayer(expiry=1.5, group_expiry=1)
        channels = await self.both_kinds(layer)
        for channel in channels:
            await layer.group_add("room", channel)
            await layer.send(channel, {"n": 1})
        await asyncio.sleep(2.5)
        await layer.group_send("room", {"n": 2})
        assert [await until_marker(layer, channel) for channel in channels] == [[], []]

    async def test_a_cancelled_receive_loses_nothing(self):
        for channel in await self.both_kinds():
            for n in range(5):
                await self.there.send(channel, {"n": n})
            found = []
            while len(found) < 5:
                with suppress(TimeoutError):
                    found.append(await asyncio.wait_for(self.here.receive(channel), 0.0002))
            assert found == [{"n": n} for n in range(5)]

    async def test_flush_forgets_everything_and_prefixes_are_apart(self):
        apart, channels = ChannelLayer(prefix="apart"), await self.both_kinds()
        await apart.send("named", {"n": "apart"})
        for channel in channels:
            await self.here.group_add("room", channel)
            await self.here.send(channel, {"n": 1})
        await self.here.flush()
        await self.here.group_send("room", {"n": 2})
        assert [await until_marker(self.here, channel) for channel in channels] == [[], []]
        assert await until_marker(apart, "named") == ["apart"]

    async def test_bad_messages_and_names_are_refused(self):
        with self.assertRaises(MessageTooLarge):
            await self.here.send("named", {"n": "x" * 2**20})
        with self.assertRaisesMessage(TypeError, "message['n']"):
            await self.here.group_send("room", {"n": object()})
        for channel, message in (("a b", {}), ("named", [])):
            with self.assertRaises(TypeError):
                await self.here.send(channel, message)

    def test_a_send_commits_or_rolls_back_with_atomic(self):
        channels = async_to_sync(self.both_kinds)()
        for channel in channels:
            async_to_sync(self.here.group_add)("room", channel)
        for n in range(2):
            with transaction.atomic():
                async_to_sync(self.there.group_send)("room", {"n": n})
                transaction.set_rollback(n == 0)
        assert [async_to_sync(until_marker)(self.here, one) for one in channels] == [[1], [1]]
