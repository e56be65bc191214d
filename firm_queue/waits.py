"""Waiting for a job's result, or for the end of a batch."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from firm_core.database import Database
from firm_core.errors import UnstorableValue
from firm_core.quantities import Duration, seconds
from firm_core.text import unescaped
from firm_queue import operations
from firm_queue.definition import JobDefinition
from firm_queue.errors import JobCancelled, JobFailed
from firm_queue.model.batch import Batch
from firm_queue.model.job import Job
from firm_queue.model.note import Returned
from firm_queue.running.host import current_claim, heed_stop
from firm_queue.store import read

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.1


class NotYet(str):
    """Says what is still the case."""


class Wait[T]:
    def __init__(
        self, database: Database, look: Callable[[], T | NotYet], timeout: Duration | None
    ) -> None:
        self._offload = database.offload
        self._look = look
        self._timeout = math.inf if timeout is None else seconds("timeout", timeout)
        self._began = time.monotonic()

    def run(self) -> T:
        while isinstance(found := self._look(), NotYet):
            time.sleep(self._pause(found))
        return found

    async def arun(self) -> T:
        while isinstance(found := await self._offload(self._look), NotYet):
            await asyncio.sleep(self._pause(found))
        return found

    def _pause(self, state: NotYet) -> float:
        heed_stop(current_claim.get(None))
        waited = time.monotonic() - self._began
        if waited >= self._timeout:
            raise TimeoutError(f"{state} after {self._timeout:g} s.")
        return min(max(waited / 8, _SHORTEST_PAUSE), _LONGEST_PAUSE, self._timeout - waited)


class Waits:
    def __init__(
        self, database: Database, definitions: Mapping[str, JobDefinition[..., Any]]
    ) -> None:
        self._database = database
        self._definitions = definitions

    def for_result(self, job: Job | str, timeout: Duration | None) -> Wait[Any]:
        job_id = operations.id_of(job)
        return Wait(self._database, lambda: self._result(job_id, self._decode), timeout)

    def for_text(self, job: Job | str, timeout: Duration | None) -> Wait[str]:
        """The result as it is stored."""
        job_id = operations.id_of(job)
        return Wait(self._database, lambda: self._result(job_id, lambda _, text: text), timeout)

    def for_batch(self, queue: Any, batch_id: str, timeout: Duration | None) -> Wait[Batch]:
        def look() -> Batch | NotYet:
            batch: Batch = queue.get_batch(batch_id)
            left = f"Batch {batch_id} still has {batch.pending:,} pending"
            return batch if batch.ended_at else NotYet(left)

        return Wait(self._database, look, timeout)

    def _decode(self, name: str, text: str) -> Any:
        job = self._definitions.get(name)
        return (job.returned if job else Returned(name)).decode(text)

    def _result(self, job_id: str, decode: Callable[[str, str], Any]) -> Any:
        state, name, value, refusal = self._database.read(lambda tx: read.ending(tx, job_id))
        if state is None:
            raise operations.not_found(job_id)
        if refusal:
            raise UnstorableValue(unescaped(refusal))
        if state == "finished":
            return decode(name, value or "null")
        if state in ("failed", "discarded", "cancelled"):
            ended = operations.get(self._database, job_id)
            if (state := ended.state) in ("failed", "discarded", "cancelled"):  # or was retried
                raise _no_result(ended)
        return NotYet(f"Job {job_id} is still {state}")


def _no_result(job: Job) -> JobFailed:
    fate = "failed" if job.state == "failed" else f"was {job.state}"
    message = f"Job {job.name} {job.id} {fate}"
    if job.failures:
        message += f": {job.failures[-1].error}: {job.failures[-1].message}"
    error = (JobCancelled if job.state == "cancelled" else JobFailed)(message, job)
    if job.failures:
        error.add_note(job.failures[-1].traceback.rstrip())
    return error
