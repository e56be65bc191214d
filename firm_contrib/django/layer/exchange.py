"""The layer's operations, as broadcasts. They have one order, so a join holds for what follows.

A channel from `new_channel` has an owner, the process that made it, which keeps its groups and
picks its share of every group's messages. Any other channel is *named*, and anybody may read it.
"""

import re
import secrets
import threading
from contextlib import suppress
from math import inf
from typing import Any

from channels.exceptions import ChannelFull

from firm_cache import Cache
from firm_channel import Channel, Message, Subscription
from firm_contrib.django.layer.ledger import Ledger
from firm_contrib.django.layer.mailboxes import Letter, Mailboxes
from firm_core import forking

_OWNED = re.compile(r"\.firm-([0-9a-f]{16})-[0-9a-f]+!")


class Exchange:
    """Its methods block."""

    def __init__(self, layer: Any, channel: Channel, cache: Cache) -> None:
        self._layer = layer
        self._channel = channel
        self._ledger = Ledger(cache, layer.expiry, layer.group_expiry)
        self._everybody = f"{layer.prefix}:all"
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self.mailboxes = Mailboxes(self._layer.expiry, self._layer.group_expiry)
        self._process = secrets.token_hex(8)
        self._subscriptions: dict[str, Subscription] = {}
        self._flushed_at = 0
        self._opening, self._settling = threading.Lock(), threading.Lock()

    # Sending

    def send(self, channel: str, body: dict[str, Any]) -> None:
        shared = self._layer.non_local_name(channel)
        if not self._ledger.admit(shared, self._layer.get_capacity(channel)):
            raise ChannelFull(channel)
        try:
            ticket = None if _OWNED.search(channel) else self._ledger.issue()
            self._channel.broadcast(self._address(channel), ["send", channel, ticket, body])
        except BaseException:
            self._ledger.release(shared)
            raise

    def group_send(self, group: str, body: dict[str, Any]) -> None:
        self._channel.broadcast(self._everybody, ["group_send", group, body])
        for channel in self._ledger.members(group):
            with suppress(ChannelFull):
                self.send(channel, body)

    def group_add(self, group: str, channel: str) -> None:
        if _OWNED.search(channel):
            self._channel.broadcast(self._address(channel), ["join", group, channel])
        else:
            self._ledger.join(group, channel)

    def group_discard(self, group: str, channel: str) -> None:
        if _OWNED.search(channel):
            self._channel.broadcast(self._address(channel), ["leave", group, channel])
        else:
            self._ledger.leave(group, channel)

    def flush(self) -> None:
        self._ledger.clear()
        self._channel.broadcast(self._everybody, ["flush"])
        self._flushed_at = self._channel.position()  # what is on its way here is void too
        self.mailboxes.clear()

    # Receiving

    def new_channel(self, prefix: str) -> str:
        # Channels that differ only after the "!" would share one capacity.
        return f"{prefix.rstrip('.')}.firm-{self._process}-{secrets.token_hex(8)}!local"

    def is_listening(self, channel: str) -> bool:
        subscription = self._subscriptions.get(self._address(channel))
        return subscription is not None and subscription.is_open

    def listen(self, channel: str) -> None:
        address = self._address(channel)
        with self._opening:
            if self.is_listening(channel):
                return
            if _OWNED.search(channel):
                names, after = [address, self._everybody], None
            else:  # its messages may be older than its first reader
                names, after = [address], self._channel.stats().trimmed
            self._flushed_at = min(self._flushed_at, self._channel.position())
            self._subscriptions[address] = self._channel.subscribe(
                names, after=after, callback=self._hear
            )

    def settle(self, channel: str, letter: Letter) -> None:
        """Make a counted letter this process's own, or drop it if another process has it."""
        with self._settling:
            if not letter.is_counted:
                return
            if letter.ticket and not self._ledger.win(letter.ticket):
                self.mailboxes.take(channel, letter)
                return
            letter.is_counted = False
        self._ledger.release(self._layer.non_local_name(channel))

    def _address(self, channel: str) -> str:
        owned = _OWNED.search(channel)
        return f"{self._layer.prefix}:" + (f"process:{owned[1]}" if owned else f"named:{channel}")

    def _hear(self, message: Message) -> None:
        if message.position <= self._flushed_at:
            return
        mailboxes = self.mailboxes
        match message.payload:
            case "group_send", group, body:
                for channel in mailboxes.members(group):
                    mailboxes.put(channel, Letter(body), self._layer.get_capacity(channel))
            case "send", channel, ticket, body if not ticket or self._ledger.is_open(ticket):
                mailboxes.put(channel, Letter(body, is_counted=True, ticket=ticket), inf)
            case "join", group, channel:
                mailboxes.join(group, channel)
            case "leave", group, channel:
                mailboxes.leave(group, channel)
            case ["flush"]:
                mailboxes.clear()
