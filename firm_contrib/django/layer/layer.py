"""A backend for `CHANNEL_LAYERS`."""

import asyncio
import functools
from collections.abc import Callable, Mapping
from typing import Any

from channels.exceptions import ChannelFull, MessageTooLarge
from channels.layers import BaseChannelLayer, InMemoryChannelLayer
from django.utils.functional import Promise

from firm_cache import Cache
from firm_channel.model.message import LARGEST_PAYLOAD
from firm_contrib.django import objects
from firm_contrib.django.configuration import options_of
from firm_contrib.django.database import database_named
from firm_contrib.django.layer.exchange import Exchange
from firm_core import codec
from firm_core.annotations import measure
from firm_core.names import checked_name
from firm_core.quantities import count, interval
from firm_core.text import refusing_unknown_options

#: It leaves room for the names that go with a message.
_LARGEST = LARGEST_PAYLOAD - 1024


def _in_memory_in_a_test_case[F: Callable[..., Any]](method: F) -> F:
    """Nothing commits there, so no broadcast would ever arrive."""

    @functools.wraps(method)
    async def either(self: ChannelLayer, *args: Any, **kwargs: Any) -> Any:
        if test := self._database.test_case:
            return await getattr(self._in_memory(test), method.__name__)(*args, **kwargs)
        return await method(self, *args, **kwargs)

    return either  # type: ignore[return-value]


@refusing_unknown_options
class ChannelLayer(BaseChannelLayer):
    """Layers with different prefixes share a database and nothing else."""

    extensions = ("groups", "flush")
    ChannelFull, MessageTooLarge = ChannelFull, MessageTooLarge

    def __init__(
        self,
        *,
        prefix: str = "asgi",
        expiry: float = 60,
        group_expiry: float = 86400,
        capacity: int = 100,
        channel_capacity: Mapping[Any, int] | None = None,
    ) -> None:
        super().__init__(interval("expiry", expiry), count("capacity", capacity))
        self.prefix = checked_name("prefix", prefix, 50)
        self.group_expiry = interval("group_expiry", group_expiry)
        self.channel_capacity = self.compile_capacities(channel_capacity or {})
        alike = (self.expiry, self.group_expiry, capacity, self.channel_capacity)
        self._in_memory = functools.lru_cache(1)(lambda test: InMemoryChannelLayer(*alike))
        self._database = database_named(options_of("channel")["database"])
        self._exchange = Exchange(self, objects.channel, _cache_of(prefix))
        self._offload = objects.channel._offload

    @_in_memory_in_a_test_case
    async def send(self, channel: str, message: dict[str, Any]) -> None:
        self.require_valid_channel_name(channel)
        await self._offload(self._exchange.send, channel, _checked(message))

    @_in_memory_in_a_test_case
    async def receive(self, channel: str) -> dict[str, Any]:
        self.require_valid_channel_name(channel)
        mailboxes = self._exchange.mailboxes
        while True:
            await self._listen(channel)  # again now and then, as a failover can end a subscription
            try:
                async with asyncio.timeout(self.expiry):
                    letter = await mailboxes.first(channel)
            except TimeoutError:
                continue
            if letter.is_counted:
                await self._offload(self._exchange.settle, channel, letter)
            elif mailboxes.take(channel, letter):
                copy: dict[str, Any] = _plain(letter.body)  # a group's members share the letter's
                return copy

    @_in_memory_in_a_test_case
    async def new_channel(self, prefix: str = "specific") -> str:
        await self._listen(channel := self._exchange.new_channel(prefix))
        return channel

    @_in_memory_in_a_test_case
    async def group_add(self, group: str, channel: str) -> None:
        self.require_valid_group_name(group)
        self.require_valid_channel_name(channel)
        await self._offload(self._exchange.group_add, group, channel)

    @_in_memory_in_a_test_case
    async def group_discard(self, group: str, channel: str) -> None:
        self.require_valid_group_name(group)
        self.require_valid_channel_name(channel)
        await self._offload(self._exchange.group_discard, group, channel)

    @_in_memory_in_a_test_case
    async def group_send(self, group: str, message: dict[str, Any]) -> None:
        self.require_valid_group_name(group)
        await self._offload(self._exchange.group_send, group, _checked(message))

    @_in_memory_in_a_test_case
    async def flush(self) -> None:
        await self._offload(self._exchange.flush)

    async def _listen(self, channel: str) -> None:
        if not self._exchange.is_listening(channel):
            await self._offload(self._exchange.listen, channel)


@functools.cache
def _cache_of(prefix: str) -> Cache:
    return Cache(database_named(options_of("cache")["database"]), namespace=f"layer.{prefix}")


def _checked(message: object) -> dict[str, Any]:
    if not isinstance(message, dict):
        raise TypeError(f"A message must be a dict, not {type(message).__name__}.")
    try:
        measure(message, _LARGEST)
        body: dict[str, Any] = _plain(message)
        codec.encode(body, limit=_LARGEST)
    except codec.TooBig:
        raise MessageTooLarge(f"A message has at most {_LARGEST:,} bytes as JSON.") from None
    except codec.Refusal as refusal:
        raise refusal.at("message") from None
    return body


def _plain(value: Any) -> Any:
    """A copy, with a tuple as a list, and a rendered or translated string as a plain one."""
    if isinstance(value, str | Promise):
        return str.__str__(str(value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
