"""The channel's own errors. No message quotes a name, which may hold a user's text."""

from firm_core.errors import FirmError


class BadName(FirmError, ValueError, TypeError):
    """A channel's name or a prefix is not text, or is too long."""


class MissedMessages(FirmError):
    """The messages after a position cannot all be delivered: they are trimmed, or it is unknown."""


class Unsubscribed(FirmError):
    """The subscription has ended, so no message will come."""
