"""The queue's own errors, and the exceptions that pass between a job and its worker."""

from firm_core.errors import FirmError
from firm_core.quantities import Duration, seconds


class BadArguments(FirmError, TypeError):
    """The arguments do not fit the job's signature."""


class JobNotFound(FirmError, LookupError):
    """No job has this id."""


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
