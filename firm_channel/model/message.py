"""A message on its way in, as it is stored, and as a subscriber gets it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from firm_channel.model.names import located
from firm_core import codec
from firm_core.errors import ConfigurationError
from firm_core.quantities import from_moment
from firm_core.text import unescaped

LARGEST_PAYLOAD = 2**20


@dataclass(frozen=True, slots=True)
class Message:
    channel: str
    payload: Any
    #: Its place in the one order of all messages. Pass it as `after=` to go on from here.
    position: int
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Glimpse:
    """A message in a listing."""

    channel: str
    position: int
    created_at: datetime
    size: int
    #: Whether `payload` is the message's. One of over a kilobyte is left out.
    is_whole: bool
    payload: Any


class Outgoing(msgspec.Struct, array_like=True):
    channel_hash: int
    size: int
    channel: str
    payload: str

    @classmethod
    def of(cls, name: str, payload: object) -> Outgoing:
        channel, channel_hash = located(name)
        text = codec.encode_named("payload", payload, LARGEST_PAYLOAD)
        return cls(channel_hash, len(channel) + len(text), channel, text)


class Stored(NamedTuple):
    """Subscribers share it, and each opens a `Message` of its own."""

    position: int
    channel: str
    size: int
    created_at: int
    payload: str

    def opened(self) -> Message:
        payload, created_at = codec.decode(self.payload), from_moment(self.created_at)
        return Message(unescaped(self.channel), payload, self.position, created_at)


def checked_position(after: object) -> int | None:
    if after is None or (type(after) is int and 0 <= after < 2**63):
        return after
    raise ConfigurationError(f"after must be a message's position, an int, not {after!r:.80}.")
