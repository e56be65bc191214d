"""The channel's own errors. No message quotes a name, which may hold a user's text."""

from typing import Any

from firm_core.errors import FirmError


class BadName(FirmError, ValueError, TypeError):
    """A channel's name or a prefix is not text, or is too long."""


class MissedMessages(FirmError):
    """The messages after a position cannot all be delivered: they are trimmed, or it is unknown."""

    #: At `on_error`, the subscription with a callback that it has ended.
    subscription: Any = None


class Unsubscribed(FirmError):
    """The subscription has ended, so no message will come."""
