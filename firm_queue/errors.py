"""The queue's own errors, and the exceptions that pass between a job and its worker."""

from firm_core.errors import FirmError
from firm_core.quantities import Duration, seconds


class BadArguments(FirmError, TypeError):
    """The arguments do not fit the job's signature."""


class JobNotFound(FirmError, LookupError):
    """No job has this id."""


class ScheduleNotFound(FirmError, LookupError):
    """No schedule has this name."""


class LimitReached(FirmError):
    """An enqueue would pass a limit, so nothing was added. Your transaction can go on."""

    def __init__(self, label: str, limit: str, size: str, retry_after: float | None = None) -> None:
        super().__init__(label, limit, size, retry_after)
        self.label = label
        #: "waiting", "total" or "enqueue_rate".
        self.limit = limit
        #: For a rate, the seconds until there is room for one more.
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"The label {self.label!r} is at its limit: {self.limit} is {self.args[2]}."


class WorkerCrashed(FirmError):
    """Why a job failed: its worker died each time that it ran."""


class UnknownJob(FirmError):
    """Why a job failed: no worker that knows its name came in time."""


class Snooze(Exception):
    """Raise this in a job to run it again after `delay`, without spending an attempt."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = seconds("Snooze's delay", delay)


class Interrupted(BaseException):
    """Raised inside a `def` job that its worker no longer owns. Let it pass."""
