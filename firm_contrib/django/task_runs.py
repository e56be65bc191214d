"""What a worker does round a task's function: its context, its signals and its result."""

import functools
from collections.abc import Callable
from inspect import Parameter, Signature, iscoroutinefunction
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks import TaskContext, TaskResultStatus
from django.tasks.signals import task_finished, task_started
from django.utils import timezone

from firm_contrib.django.objects import close_old_connections
from firm_contrib.django.task_results import amended, as_json, first_run, placed
from firm_core.signatures import signature_of
from firm_queue import RunningJob, current_job


class Runs:
    def __init__(self, backend: Any, task: Any) -> None:
        self._backend = backend
        self._task = task

    def function(self) -> Callable[..., Any]:
        """The job. It has the task's parameters, without annotations: Django passes plain JSON."""
        task = self._task

        def run(*args: Any, **kwargs: Any) -> Any:
            result, first = self._start()
            return self._finish(result, task.func(*first, *args, **kwargs))

        async def run_async(*args: Any, **kwargs: Any) -> Any:
            result, first = await sync_to_async(self._start)()
            value = await task.func(*first, *args, **kwargs)
            return await sync_to_async(self._finish)(result, value)

        job: Any = functools.wraps(task.func)(run_async if iscoroutinefunction(task.func) else run)
        parameters = list(signature_of(task.func).parameters.values())[task.takes_context :]
        job.__signature__ = Signature([p.replace(annotation=Parameter.empty) for p in parameters])
        return job  # type: ignore[no-any-return]

    def failed(self, job: RunningJob, error: BaseException) -> None:
        """After the last attempt, however that ended."""
        result = self._backend.get_result(job.id)
        try:
            raise error
        except BaseException:  # Django logs the exception that is being handled
            task_finished.send_robust(type(self._backend), task_result=result)
        finally:
            close_old_connections()

    def _start(self) -> tuple[Any, list[Any]]:
        job, backend, task = current_job(), self._backend, self._task
        if job.attempt > 1 or task.takes_context:
            result = backend.get_result(job.id)
        else:
            result = first_run(placed(task, backend.alias, job), job)
        task_started.send(type(backend), task_result=result)
        return result, [TaskContext(task_result=result)] if task.takes_context else []

    def _finish(self, result: Any, value: object) -> Any:
        value = value if value is None else as_json(value)
        status = TaskResultStatus.SUCCESSFUL
        amended(result, status=status, finished_at=timezone.now(), _return_value=value)
        # The work is done, so a receiver's error must not make it run again.
        task_finished.send_robust(type(self._backend), task_result=result)
        return value
