"""One run of one job. Whatever the job raises becomes an outcome."""

import inspect
import json
import os
import random
import sys
import traceback
from collections.abc import Callable
from time import monotonic, time_ns
from typing import NoReturn

from firm_core.errors import DatabaseError, UnstorableValue
from firm_core.events import Runner
from firm_core.text import escaped, printable
from firm_queue.errors import JobTimedOut
from firm_queue.model.note import Note
from firm_queue.model.outcome import Claim, Outcome, judge, released
from firm_queue.running.current import RunningJob
from firm_queue.running.host import Host, current_claim
from firm_queue.runtime import Runtime
from firm_queue.store.claim import load_arguments

_chance = random.SystemRandom().random  # jitter must differ even where jobs seed `random`


class Attempts:
    """Call each of these in a context of its own."""

    def __init__(self, runtime: Runtime, host: Host, run_on_loop: Runner) -> None:
        #: Runs an isolated job in its process. None means that it has to run here after all.
        self.elsewhere: Callable[[Claim], Outcome | None] = lambda claim: None
        self._definitions = runtime.definitions
        self._middleware = runtime.middleware
        self._database = runtime.database
        self._events = runtime.events
        self._host = host
        self._run_on_loop = run_on_loop
        self._pid = os.getpid()
        self._warned: set[str] = set()

    def run(self, claim: Claim) -> Outcome:
        if claim.arguments is None:
            self._load(claim)
        job = self._definitions[claim.name]
        if job.records_runs:
            self._note_run(claim)
        if job.is_isolated and (outcome := self.elsewhere(claim)):
            return outcome
        if not self.start(claim):
            return released(claim)
        result = None
        try:
            args, kwargs = job.arguments.decode(claim.arguments or "")
            if self._middleware.on_run:
                with self._middleware.running(RunningJob.of(claim)):
                    result = self._settled(job.function(*args, **kwargs))
            elif (result := job.function(*args, **kwargs)) is not None:
                result = self._settled(result)
        except BaseException as error:
            return self._end(claim, None, error)
        return self._end(claim, result, None)

    async def run_async(self, claim: Claim) -> Outcome:
        if claim.arguments is None:
            await self._database.offload(self._load, claim)
        if not self.start(claim):
            return released(claim)
        job, result = self._definitions[claim.name], None
        if job.records_runs:
            self._note_run(claim)
        try:
            args, kwargs = job.arguments.decode(claim.arguments or "")
            if self._middleware.on_run:
                async with self._middleware.running_async(RunningJob.of(claim)):
                    result = await job.function(*args, **kwargs)
            else:
                result = await job.function(*args, **kwargs)
        except BaseException as error:
            return self._end(claim, None, error)
        return self._end(claim, result, None)

    def start(self, claim: Claim) -> bool:
        """False if the job must not start."""
        now = monotonic()
        if claim.arguments is None or now > claim.safe_until:
            return False
        current_claim.set(claim)
        claim.host, claim.started = self._host, now
        return True

    def stopped(self, claim: Claim, where: str) -> Outcome:
        """The outcome of a run that was stopped before it could finish."""
        if claim.stop == "lost" or not claim.started:
            return released(claim)
        if claim.stop == "cancelled":
            return Outcome(claim, "cancelled", claim.started, monotonic())
        error = JobTimedOut(
            f"It ran past its timeout of {self._definitions[claim.name].timeout:g} s."
        )
        if where:
            error.add_note(f"It was stopped here:\n{where}")
        return self._judge(claim, error)

    def _note_run(self, claim: Claim) -> None:
        run = (attempt := claim.attempts + 1, self._host.worker_id, time_ns() // 1000)
        claim.note(Note("run", str(attempt), json.dumps(run)))

    def _settled(self, result: object) -> object:
        # An `async def` behind a plain decorator looks like a `def`, and has not run yet.
        return self._run_on_loop(result) if inspect.iscoroutine(result) else result

    def _load(self, claim: Claim) -> None:
        try:
            claim.arguments = self._database.read(lambda tx: load_arguments(tx, claim.id))
        except DatabaseError as error:
            self._events.error(f"Job {claim.id} goes back, as its arguments did not load", error)

    def _end(self, claim: Claim, result: object, error: BaseException | None) -> Outcome:
        if os.getpid() != self._pid:
            _exit_fork(error)
        if error is None:
            if result is not None:
                self._keep(claim, result)
            return Outcome(claim, "finished", claim.started, monotonic())
        if claim.stop:
            return self.stopped(claim, "".join(traceback.format_tb(error.__traceback__)[1:]))
        return self._judge(claim, error)

    def _judge(self, claim: Claim, error: BaseException) -> Outcome:
        job = self._definitions[claim.name]
        outcome = judge(claim, error, job.retry, job.discard_on, chance=_chance())
        outcome.started, outcome.ended = claim.started, monotonic()
        return outcome

    def _keep(self, claim: Claim, result: object) -> None:
        """The work is done, so a value that cannot be stored must not make it run again."""
        try:
            claim.note(Note("result", "", self._definitions[claim.name].returned.encode(result)))
        except Exception as error:  # an annotated class's own code may raise anything
            is_ours = isinstance(error, UnstorableValue)
            reason = str(error) if is_ours else f"Storing the result raised {type(error).__name__}"
            claim.note(Note("refusal", "", escaped(reason)))
            if claim.name not in self._warned:
                self._warned.add(claim.name)
                self._events.log.warning("%s", printable(reason))


def _exit_fork(error: BaseException | None) -> NoReturn:
    """The job has forked, and this is its child. Going on would run the parent's jobs again."""
    status = error.code if isinstance(error, SystemExit) else error
    try:
        if error is not None and not isinstance(error, SystemExit):
            traceback.print_exception(error)
        sys.stdout.flush()
    finally:
        os._exit(status if isinstance(status, int) else int(status is not None))
