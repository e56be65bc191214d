"""A job, as the `TaskResult` that Django's Tasks framework knows."""

import dataclasses
import json
from datetime import datetime, timedelta
from operator import attrgetter
from typing import Any

from django.conf import settings
from django.tasks import TaskResult, TaskResultStatus
from django.tasks.base import TaskError
from django.utils import timezone
from django.utils.json import normalize_json

from firm_core import keys
from firm_core.quantities import from_moment
from firm_queue import Job, RunningJob

#: On MySQL, the two times of a job that is due at once come from two statements.
_AT_ONCE = timedelta(seconds=1)
_PLACE = ("backend", "queue_name", "priority", "run_after")
_STATUSES = {
    "claimed": TaskResultStatus.RUNNING,
    "finished": TaskResultStatus.SUCCESSFUL,
    **dict.fromkeys(("failed", "discarded", "cancelled"), TaskResultStatus.FAILED),
}


def as_json(value: object) -> Any:
    """As Django promises it: a tuple becomes a list, a key a string, and a model is refused."""
    return json.loads(json.dumps(normalize_json(value), allow_nan=False))


def local(moment: datetime) -> datetime:
    return moment if settings.USE_TZ else timezone.make_naive(moment)


def placed(task: Any, alias: str, job: Job | RunningJob) -> Any:
    """The task as it was enqueued. It is not validated, as the settings may have changed since."""
    deferred_to = None
    if isinstance(job, Job) and job.due_at - job.enqueued_at > _AT_ONCE:
        deferred_to = job.due_at
    place = (alias, job.queue, -job.priority, deferred_to and local(deferred_to))
    if place == attrgetter(*_PLACE)(task):
        return task
    fields = {one.name: getattr(task, one.name) for one in dataclasses.fields(task)}
    return amended(object.__new__(type(task)), **fields | dict(zip(_PLACE, place, strict=True)))


def result_of(task: Any, job: Job) -> Any:
    status = _STATUSES.get(job.state, TaskResultStatus.READY)
    runs = [(run.worker, run.started_at) for run in job.runs]
    if job.state == "claimed":
        runs.append((job.worker or "", job.since))
    errors = [_error(failure.error, failure.traceback) for failure in job.failures]
    value = job.result(timeout=0) if job.state == "finished" else None
    has_ended = status in (TaskResultStatus.SUCCESSFUL, TaskResultStatus.FAILED)
    result = TaskResult(
        task=task,
        id=job.id,
        status=status,
        enqueued_at=local(job.enqueued_at),
        started_at=local(runs[0][1]) if runs else None,
        last_attempted_at=local(runs[-1][1]) if runs else None,
        finished_at=local(job.since) if has_ended else None,
        args=job.args,
        kwargs=job.kwargs,
        backend=task.backend,
        errors=errors,
        worker_ids=[worker for worker, _ in runs],
    )
    return amended(result, _return_value=value)


def first_run(task: Any, job: RunningJob, args: object, kwargs: object) -> Any:
    """`result_of`, from what the worker already knows."""
    now = timezone.now()
    return TaskResult(
        task=task,
        id=job.id,
        status=TaskResultStatus.RUNNING,
        enqueued_at=local(from_moment(keys.moment_of(job.id))),
        started_at=now,
        last_attempted_at=now,
        finished_at=None,
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=[job.worker],
    )


def amended(frozen: Any, **fields: object) -> Any:
    """In place, as Django's own backends do it, since a task's context holds the same result."""
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)
    return frozen


def _error(name: str, traceback: str) -> Any:
    path = name if "." in name else f"builtins.{name}"
    return TaskError(exception_class_path=path, traceback=traceback)
