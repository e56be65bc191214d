"""One run of one job. Whatever the job raises becomes an outcome."""

import inspect
import os
import random
import sys
import traceback
from time import monotonic
from typing import NoReturn

from firm_core.errors import DatabaseError
from firm_core.events import Runner
from firm_queue.model.outcome import Claim, Outcome, judge, released
from firm_queue.running.current import RunningJob, current_claim
from firm_queue.runtime import Runtime
from firm_queue.store.claim import load_arguments

_chance = random.SystemRandom().random  # jitter must differ even where jobs seed `random`


class Attempts:
    """Call each of these in a context of its own."""

    def __init__(self, runtime: Runtime, run_on_loop: Runner) -> None:
        self._definitions = runtime.definitions
        self._middleware = runtime.middleware
        self._database = runtime.database
        self._events = runtime.events
        self._run_on_loop = run_on_loop
        self._pid = os.getpid()

    def run(self, claim: Claim) -> Outcome:
        if claim.arguments is None:
            self._load(claim)
        if not (started := _start(claim)):
            return released(claim)
        job = self._definitions[claim.name]
        try:
            args, kwargs = job.arguments.decode(claim.arguments or "")
            if self._middleware.on_run:
                with self._middleware.running(RunningJob.of(claim)):
                    self._settle(job.function(*args, **kwargs))
            elif (result := job.function(*args, **kwargs)) is not None:
                self._settle(result)
        except BaseException as error:
            return self._end(claim, started, error)
        return self._end(claim, started, None)

    async def run_async(self, claim: Claim) -> Outcome:
        if claim.arguments is None:
            await self._database.offload(self._load, claim)
        if not (started := _start(claim)):
            return released(claim)
        job = self._definitions[claim.name]
        try:
            args, kwargs = job.arguments.decode(claim.arguments or "")
            if self._middleware.on_run:
                async with self._middleware.running_async(RunningJob.of(claim)):
                    await job.function(*args, **kwargs)
            else:
                await job.function(*args, **kwargs)
        except BaseException as error:
            return self._end(claim, started, error)
        return self._end(claim, started, None)

    def _settle(self, result: object) -> None:
        # An `async def` behind a plain decorator looks like a `def`, and has not run yet.
        if inspect.iscoroutine(result):
            self._run_on_loop(result)

    def _load(self, claim: Claim) -> None:
        try:
            claim.arguments = self._database.read(lambda tx: load_arguments(tx, claim.id))
        except DatabaseError as error:
            self._events.error(f"Job {claim.id} goes back, as its arguments did not load", error)

    def _end(self, claim: Claim, started: float, error: BaseException | None) -> Outcome:
        if os.getpid() != self._pid:
            _exit_fork(error)
        if error is None:
            return Outcome(claim, "finished", started, monotonic())
        job = self._definitions[claim.name]
        outcome = judge(claim, error, job.retry, job.discard_on, chance=_chance())
        outcome.started, outcome.ended = started, monotonic()
        return outcome


def _start(claim: Claim) -> float | None:
    """The time, or None if the job must not start."""
    now = monotonic()
    if claim.arguments is None or now > claim.safe_until:
        return None
    current_claim.set(claim)
    claim.started = now
    return now


def _exit_fork(error: BaseException | None) -> NoReturn:
    """The job has forked, and this is its child. Going on would run the parent's jobs again."""
    status = error.code if isinstance(error, SystemExit) else error
    try:
        if error is not None and not isinstance(error, SystemExit):
            traceback.print_exception(error)
        sys.stdout.flush()
    finally:
        os._exit(status if isinstance(status, int) else int(status is not None))
