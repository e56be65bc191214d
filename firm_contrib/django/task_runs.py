"""What a worker does round a task's function: its context, its signals and its result."""

import functools
from collections.abc import Callable
from inspect import Parameter, Signature, iscoroutinefunction
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks import TaskContext, TaskResultStatus
from django.tasks.signals import task_finished, task_started
from django.utils import timezone

from firm_contrib.django.cleanup import close_old_connections
from firm_contrib.django.task_results import amended, as_json, first_run, placed
from firm_core import codec
from firm_core.signatures import signature_of
from firm_queue import Event, RunningJob, current_job
from firm_queue.model.note import SIZE_LIMIT


class Runs:
    def __init__(self, backend: Any, task: Any) -> None:
        self.task = task
        self._backend = backend
        #: The results that this process has seen succeed, until their outcomes are recorded.
        self._returned: dict[str, Any] = {}

    def function(self) -> Callable[..., Any]:
        """The job. It has the task's parameters, without annotations: Django passes plain JSON."""
        task = self.task

        def run(*args: Any, **kwargs: Any) -> Any:
            result, first = self._start(job := current_job(), args, kwargs)
            return self._keep(job, result, task.func(*first, *args, **kwargs))

        async def run_async(*args: Any, **kwargs: Any) -> Any:
            start = functools.partial(self._start, job := current_job(), args, kwargs)
            # The first receiver is Django's own, which only logs.
            may_block = self._needs_its_record(job) or len(task_started.receivers) > 1
            result, first = await sync_to_async(start)() if may_block else start()
            return self._keep(job, result, await task.func(*first, *args, **kwargs))

        job: Any = functools.wraps(task.func)(run_async if iscoroutinefunction(task.func) else run)
        parameters = list(signature_of(task.func).parameters.values())[task.takes_context :]
        job.__signature__ = Signature([p.replace(annotation=Parameter.empty) for p in parameters])
        return job  # type: ignore[no-any-return]

    def ended(self, event: Event) -> None:
        """Once the job's final state is recorded."""
        result = self._returned.pop(event.job.id, None)
        if result is None or event.name != "job_finished":
            result = self._backend.get_result(event.job.id)
        send = functools.partial(task_finished.send, type(self._backend), task_result=result)
        try:
            if event.error:
                raise event.error
        except BaseException:  # Django logs the exception that is being handled
            send()
        else:
            send()
        finally:
            if len(task_finished.receivers) > 1:
                close_old_connections()

    def _needs_its_record(self, job: RunningJob) -> bool:
        return self.task.takes_context or job.attempt > 1

    def _start(self, job: RunningJob, args: object, kwargs: object) -> tuple[Any, list[Any]]:
        backend, task = self._backend, self.task
        if self._needs_its_record(job):
            result = backend.get_result(job.id)
        else:
            result = first_run(placed(task, backend.alias, job), job, args, kwargs)
        task_started.send(type(backend), task_result=result)
        return result, [TaskContext(task_result=result)] if task.takes_context else []

    def _keep(self, job: RunningJob, result: Any, value: object) -> Any:
        if value is not None:  # for Django, a task whose value cannot be stored has failed
            codec.encode_named("The task's return value", value := as_json(value), SIZE_LIMIT)
        if not job._claim.is_isolated:  # or another process hears of the outcome
            ending = {"status": TaskResultStatus.SUCCESSFUL, "finished_at": timezone.now()}
            self._returned[result.id] = amended(result, **ending, _return_value=value)
        return value
