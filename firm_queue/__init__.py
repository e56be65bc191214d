"""A job queue in your own database."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firm_core.errors import FirmError as FirmError
    from firm_core.events import Event as Event
    from firm_queue.definition import JobDefinition as JobDefinition
    from firm_queue.enqueuer import Enqueuer as Enqueuer
    from firm_queue.errors import BadArguments as BadArguments
    from firm_queue.errors import Interrupted as Interrupted
    from firm_queue.errors import JobNotFound as JobNotFound
    from firm_queue.errors import Snooze as Snooze
    from firm_queue.errors import UnknownJob as UnknownJob
    from firm_queue.errors import WorkerCrashed as WorkerCrashed
    from firm_queue.middleware import OutgoingJob as OutgoingJob
    from firm_queue.model.job import Failure as Failure
    from firm_queue.model.job import Job as Job
    from firm_queue.model.job import PreparedJob as PreparedJob
    from firm_queue.model.retry import Retry as Retry
    from firm_queue.queue import Queue as Queue
    from firm_queue.running.current import RunningJob as RunningJob
    from firm_queue.running.current import current_job as current_job
else:
    # Imported on first use, so that a command can answer and catch signals before SQLAlchemy loads.
    _HOMES = {
        "firm_core.errors": ["FirmError"],
        "firm_core.events": ["Event"],
        ".definition": ["JobDefinition"],
        ".enqueuer": ["Enqueuer"],
        ".errors": [
            "BadArguments",
            "Interrupted",
            "JobNotFound",
            "Snooze",
            "UnknownJob",
            "WorkerCrashed",
        ],
        ".middleware": ["OutgoingJob"],
        ".model.job": ["Failure", "Job", "PreparedJob"],
        ".model.retry": ["Retry"],
        ".queue": ["Queue"],
        ".running.current": ["RunningJob", "current_job"],
    }
    __all__ = [name for names in _HOMES.values() for name in names]

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(home, __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
