"""The outbox's errors. None of them holds a path, a query, a header's value or a body."""

from firm_core.errors import ConfigurationError, FirmError


class BadRequest(ConfigurationError):
    """The request could not be sent as it is, so it was not added."""


class DeliveryFailed(FirmError):
    """An attempt failed, and a later one may work."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class DeliveryRefused(DeliveryFailed):
    """The receiver, or the rule on destinations, said no. It is not tried again."""
