"""The jobs of one outbox: the one that delivers, and those that call its callbacks."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Unpack

import msgspec

from firm_core import keys
from firm_core.errors import FirmError
from firm_core.events import Event
from firm_queue.definition import JobDefinition, JobOptions
from firm_queue.errors import DependencyFailed, WorkerCrashed
from firm_queue.model.entry import Attempt, Entry, Response, attempts_in
from firm_queue.model.job import Job, PreparedJob, State, Ties
from firm_queue.model.note import Note, decoded, encoded
from firm_queue.model.retry import Retry
from firm_queue.outbox.courier import Courier
from firm_queue.outbox.errors import DeliveryRefused
from firm_queue.outbox.request import Request
from firm_queue.running.current import RunningJob, current_job
from firm_queue.store import notes
lazy from firm_queue.queue import Queue


def entry_of(job: Job | RunningJob, noted: Sequence[Note] = (), state: State = "claimed") -> Entry:
    method, url, _, entity, meta = job.args
    texts = [one.value for one in noted if one.kind == "response"]
    response = decoded(texts[-1], Response) if texts and texts[-1] else None
    state = job.state if isinstance(job, Job) else state
    return Entry(job.id, state, method, url, entity, job.group, meta, attempts_in(noted), response)


class Deliveries:
    def __init__(
        self, queue: Queue, name: str, courier: Courier, retry: Retry, options: Mapping[str, Any]
    ) -> None:
        self.courier = courier
        self.has_options = bool(options)
        self._queue = queue
        self._retry = retry
        self._closes_lines = False
        self.job = self._define(
            self._deliver,
            name=name,
            queue=options.get("queue_name", "default"),
            limits=options.get("limits"),
            retry=[Retry(1, on=DeliveryRefused), retry],
            on_failure=self._failed_unrun,
        )
        self._callbacks = {
            state: self._define(self._calling(options[when]), name=f"{name}.{when}")
            for state, when in (("finished", "on_success"), ("failed", "on_failure"))
            if options.get(when)
        }

    def _define(
        self, function: Callable[..., Any], **options: Unpack[JobOptions]
    ) -> JobDefinition[..., Any]:
        job = JobDefinition(function, options, self._queue._intake)
        self._queue._definitions[job.name] = job
        return job

    async def _deliver(
        self, method: str, url: str, host: str, entity: str | None, meta: dict[str, Any]
    ) -> None:
        """The parameters are what listings show, and what the label of a limit can use."""
        job = current_job()
        noted: list[Note] = []
        if not self._closes_lines:
            self._closes_lines = True
            self._queue.on("worker_stopped")(self._close_lines)
        try:
            noted += await self._queue._offload(self._notes_of, job.id)
            await self._attempt(job, noted)
        except Exception as error:
            if not job._claim.notes:
                _keep(job, noted, _unsent(error), None)
            is_retried = self._retry.covers(error) and job.attempt < self._retry.attempts
            if isinstance(error, DeliveryRefused) or not is_retried:
                job._claim.sequel = self._callback(job, noted, "failed")
            raise
        job._claim.sequel = self._callback(job, noted, "finished")

    async def _attempt(self, job: RunningJob, noted: list[Note]) -> None:
        attached = [one.value for one in noted if one.kind == "attachment"]
        if not attached:
            raise DeliveryRefused("This job has no request. Add one with Outbox.request.")
        request = decoded(attached[0], Request)
        attempt, response, failure = await self.courier.attempt(entry_of(job, noted), request)
        _keep(job, noted, attempt, response)
        if failure:
            raise failure

    def _callback(self, job: RunningJob, noted: list[Note], state: State) -> PreparedJob | None:
        """It carries what it needs, so it does not depend on how long the entry is kept."""
        if state not in self._callbacks:
            return None
        entry = entry_of(job, noted, state)
        call = self._callbacks[state].using(queue=job.queue).prepare(job.id, entry.meta)
        ties = Ties(attachment=encoded(replace(entry, meta={})))
        return msgspec.structs.replace(call, meta=job._claim.meta, ties=ties)

    def _failed_unrun(self, job: RunningJob, error: BaseException) -> None:
        """No run has come to an end, so the callback could not go with its outcome."""
        if isinstance(error, WorkerCrashed | DependencyFailed):
            noted = self._notes_of(job.id)
            _keep(job, noted, _unsent(error), None)
            if call := self._callback(job, noted, "failed"):
                self._queue.enqueue_many([call])

    def _calling(self, callback: Callable[[Entry], Any]) -> Callable[..., Any]:
        def load(meta: dict[str, Any]) -> Entry:
            noted = self._notes_of(current_job().id)
            attached = next(one.value for one in noted if one.kind == "attachment")
            return replace(decoded(attached, Entry), meta=meta)

        def call(entry_id: str, meta: dict[str, Any]) -> Any:
            result = callback(load(meta))
            return result if inspect.iscoroutine(result) else None

        async def acall(entry_id: str, meta: dict[str, Any]) -> None:
            await callback(await self._queue._offload(load, meta))

        return acall if inspect.iscoroutinefunction(callback) else call

    def _notes_of(self, job_id: str) -> list[Note]:
        return self._queue._database.read(partial(notes.of_jobs, ids=[job_id])).get(job_id, [])

    async def _close_lines(self, event: Event) -> None:
        await self.courier.close()


def _keep(job: RunningJob, noted: list[Note], attempt: Attempt, response: Response | None) -> None:
    for note in (
        Note("delivery", keys.new_key(), encoded(attempt)),
        Note("response", "", encoded(response) if response else ""),
    ):
        noted.append(note)
        job._claim.note(note)


def _unsent(error: BaseException) -> Attempt:
    """Only our own messages are known to hold no credential."""
    cause = str(error) if isinstance(error, FirmError) else type(error).__name__
    return Attempt(datetime.now(UTC), None, f"It was not sent: {cause}", 0)
