"""The queue's own errors, and the exceptions that pass between a job and its worker."""

from firm_core.errors import FirmError, UnstorableValue
from firm_core.quantities import Duration, seconds
from firm_queue.model.job import Job

GONE = "Its transaction may be open or rolled back, or it ended longer ago than the retention."


class BadArguments(FirmError, TypeError):
    """The arguments do not fit the job's signature."""


class JobNotFound(FirmError, LookupError):
    """No job has this id."""


class BatchNotFound(FirmError, LookupError):
    """No batch has this id."""


class BatchEnded(FirmError):
    """A batch takes no more jobs once all of its jobs have ended."""


class JobFailed(FirmError):
    """There is no result, as the job failed or was discarded. `job` is its snapshot."""

    def __init__(self, message: str, job: Job) -> None:
        super().__init__(message, job)
        self.job = job
        #: The last of the job's failures, if it has any.
        self.failure = job.failures[-1] if job.failures else None

    def __str__(self) -> str:
        return str(self.args[0])


class JobCancelled(JobFailed):
    """There is no result, as the job was cancelled."""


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


class JobTimedOut(FirmError, TimeoutError):
    """Why a run failed: it passed the job's `timeout`, and was stopped."""


class UnstorableStep(UnstorableValue):
    """A step has run and could not be saved. A retry would only repeat it, so there is none."""


class DependencyFailed(FirmError):
    """Why a job never ran: one that it was to run after did not finish."""


class Snooze(Exception):
    """Raise this in a job to run it again after `delay`, without spending an attempt."""

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = seconds("Snooze's delay", delay)


class Interrupted(BaseException):
    """Raised inside a job that is being stopped, or that its worker no longer owns. Let it pass."""
