"""A backend for Django's `TASKS`. Each task is a job of the same name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.apps import apps
from django.core import checks
from django.tasks import Task
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone

from firm_contrib.django.objects import queue
from firm_contrib.django.task_results import as_json, placed, result_of
from firm_contrib.django.task_runs import Runs
from firm_core.errors import ConfigurationError
from firm_core.quantities import Duration
from firm_queue import Enqueuer, Event, Job, JobNotFound, Limit, Retry
from firm_queue.model.retry import Errors
from firm_queue.model.timing import Timing
lazy from firm_contrib.django.discovery import discover

_JOB_OPTIONS = ("retry", "discard_on", "limits", "schedule", "timeout", "isolated", "labels")

#: By name, as it was defined, or first given to one of our backends.
_tasks: dict[str, Runs] = {}


@queue.on("job_finished")
@queue.on("job_failed")
@queue.on("job_discarded")
@queue.on("job_cancelled")
def _signal_the_end(event: Event) -> None:
    if runs := _tasks.get(event.job.name):
        runs.ended(event)


@dataclass(frozen=True, slots=True, kw_only=True)
class FirmTask(Task):
    """`@task(...)` takes these options of `@queue.job` too."""

    retry: Retry | Sequence[Retry] | int | None = field(default=None, compare=False)
    discard_on: Errors | None = field(default=None, compare=False)
    limits: Limit | Sequence[Limit] | None = field(default=None, compare=False)
    schedule: Timing | Sequence[Timing] | None = field(default=None, compare=False)
    timeout: Duration | None = field(default=None, compare=False)
    isolated: bool | None = field(default=None, compare=False)
    labels: str | Iterable[str] | None = field(default=None, compare=False)


class TaskBackend(BaseTaskBackend):
    task_class = FirmTask
    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if self.options:
            raise ConfigurationError(
                f"TASKS[{alias!r}] takes no OPTIONS. The queue's settings go in FIRM['QUEUE']."
            )

    def validate_task(self, task: Any) -> None:
        super().validate_task(task)
        self.define(task)

    def define(self, task: Any) -> None:
        name = task.module_path
        if name in _tasks and _tasks[name].task.func is task.func:
            return
        given = {key: getattr(task, key, None) for key in _JOB_OPTIONS}
        runs = Runs(self, task)
        queue.job(
            runs.function(),
            name=name,
            queue=task.queue_name,
            priority=-int(task.priority),
            record_runs=True,
            **{key: value for key, value in given.items() if value is not None},
        )
        _tasks[name] = runs

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args, kwargs = as_json([args, kwargs])
        result = result_of(task, self._enqueuer(task).enqueue(*args, **kwargs))
        task_enqueued.send(type(self), task_result=result)
        return result

    async def aenqueue(self, task: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args, kwargs = as_json([args, kwargs])
        result = result_of(task, await self._enqueuer(task).aenqueue(*args, **kwargs))
        await task_enqueued.asend(type(self), task_result=result)
        return result

    def get_result(self, result_id: object) -> Any:
        try:
            job = queue.get(str(result_id))
            return result_of(self._task_of(job), job)
        except JobNotFound:
            raise TaskResultDoesNotExist(result_id) from None

    def check(self, **options: object) -> list[Any]:
        if apps.is_installed("firm_contrib.django"):
            return []
        return [checks.Error('Add "firm_contrib.django" to INSTALLED_APPS.', id="firm.E001")]

    def _enqueuer(self, task: Any) -> Enqueuer[...]:
        self.validate_task(task)
        if (at := task.run_after) and timezone.is_naive(at):
            at = timezone.make_aware(at)
        placing = {"queue": task.queue_name, "priority": -int(task.priority), "at": at}
        return queue.by_name(task.module_path).using(**placing)

    def _task_of(self, job: Job) -> Any:
        if job.name not in _tasks:
            discover()
        if job.name not in _tasks:
            raise TaskResultDoesNotExist(f"{job.id} is a job of {job.name}, which is not a task.")
        return placed(_tasks[job.name].task, self.alias, job)
