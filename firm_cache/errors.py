"""The cache's own errors. No message quotes a key, which may hold a token or an address."""

from pickle import PicklingError

from firm_core.errors import FirmError, UnstorableValue


class BadKey(FirmError, ValueError, TypeError):
    """A key or tag is not text or is too long, or no key can be made from a call's arguments."""


class ValueTooLarge(UnstorableValue):
    """A value is over the size limit. Nothing was written."""


class Unpicklable(UnstorableValue, PicklingError):
    """The pickle coder cannot store a value. Nothing was written."""


class NotACounter(FirmError, TypeError, ValueError):
    """`increment` or `decrement` met something that is not an integer."""


class UnreadableEntry(FirmError):
    """Reported to `on_error`: the entry under `key` could not be decoded, and counts as a miss."""

    key = ""
