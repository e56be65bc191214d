"""A job queue in your own database."""

from typing import TYPE_CHECKING

from firm_core.exports import export_lazily

if TYPE_CHECKING:
    from firm_core.errors import FirmError as FirmError
    from firm_core.events import Event as Event
    from firm_queue.definition import JobDefinition as JobDefinition
    from firm_queue.enqueuer import Enqueuer as Enqueuer
    from firm_queue.errors import BadArguments as BadArguments
    from firm_queue.errors import BatchEnded as BatchEnded
    from firm_queue.errors import BatchNotFound as BatchNotFound
    from firm_queue.errors import DependencyFailed as DependencyFailed
    from firm_queue.errors import Interrupted as Interrupted
    from firm_queue.errors import JobCancelled as JobCancelled
    from firm_queue.errors import JobFailed as JobFailed
    from firm_queue.errors import JobNotFound as JobNotFound
    from firm_queue.errors import JobTimedOut as JobTimedOut
    from firm_queue.errors import LimitReached as LimitReached
    from firm_queue.errors import ScheduleNotFound as ScheduleNotFound
    from firm_queue.errors import Snooze as Snooze
    from firm_queue.errors import UnknownJob as UnknownJob
    from firm_queue.errors import WorkerCrashed as WorkerCrashed
    from firm_queue.middleware import OutgoingJob as OutgoingJob
    from firm_queue.model.batch import Batch as Batch
    from firm_queue.model.job import Failure as Failure
    from firm_queue.model.job import Job as Job
    from firm_queue.model.job import PreparedJob as PreparedJob
    from firm_queue.model.job import Progress as Progress
    from firm_queue.model.job import Run as Run
    from firm_queue.model.limit import Limit as Limit
    from firm_queue.model.limit import Rate as Rate
    from firm_queue.model.overview import Activity as Activity
    from firm_queue.model.overview import FailureGroup as FailureGroup
    from firm_queue.model.overview import LimitInfo as LimitInfo
    from firm_queue.model.overview import QueueInfo as QueueInfo
    from firm_queue.model.overview import WorkerInfo as WorkerInfo
    from firm_queue.model.retry import Retry as Retry
    from firm_queue.model.schedule import Schedule as Schedule
    from firm_queue.model.timing import Cron as Cron
    from firm_queue.model.timing import Every as Every
    from firm_queue.queue import Queue as Queue
    from firm_queue.running.current import RunningJob as RunningJob
    from firm_queue.running.current import current_job as current_job
    from firm_queue.running.journal import Cursor as Cursor
else:
    _HOMES = {
        "firm_core.errors": ["FirmError"],
        "firm_core.events": ["Event"],
        ".definition": ["JobDefinition"],
        ".enqueuer": ["Enqueuer"],
        ".errors": [
            "BadArguments",
            "BatchEnded",
            "BatchNotFound",
            "DependencyFailed",
            "Interrupted",
            "JobCancelled",
            "JobFailed",
            "JobNotFound",
            "JobTimedOut",
            "LimitReached",
            "ScheduleNotFound",
            "Snooze",
            "UnknownJob",
            "WorkerCrashed",
        ],
        ".middleware": ["OutgoingJob"],
        ".model.batch": ["Batch"],
        ".model.job": ["Failure", "Job", "PreparedJob", "Progress", "Run"],
        ".model.limit": ["Limit", "Rate"],
        ".model.overview": ["Activity", "FailureGroup", "LimitInfo", "QueueInfo", "WorkerInfo"],
        ".model.retry": ["Retry"],
        ".model.schedule": ["Schedule"],
        ".model.timing": ["Cron", "Every"],
        ".queue": ["Queue"],
        ".running.current": ["RunningJob", "current_job"],
        ".running.journal": ["Cursor"],
    }
    export_lazily(globals(), _HOMES)
