"""For tests: the roles take turns on the calling thread, and so do the jobs.

Claims, limits and outcomes go through the same statements as a worker's. As no other thread or
connection takes part, it also works inside a test's transaction that never commits.
"""

import inspect
from collections.abc import Iterator
from contextvars import Context
from dataclasses import replace
from functools import partial
from itertools import chain
from math import inf

from firm_core import keys
from firm_core.events import Runner
from firm_queue.model.outcome import Claim, Outcome
from firm_queue.roles.dispatcher import Dispatcher
from firm_queue.roles.scheduler import Scheduler
from firm_queue.running.announcer import Announcer
from firm_queue.running.attempt import Attempts
from firm_queue.running.backlog import has_more, one_of_each
from firm_queue.running.heartbeat import Heartbeat
from firm_queue.running.host import Host
from firm_queue.running.tenure import Tenure
from firm_queue.runtime import Runtime
from firm_queue.store.claim import Request

#: A job may sit in a debugger.
_DEAD_AFTER = 86400
_AT_ONCE = 0.002


class Inline:
    def __init__(self, runtime: Runtime, run_on_loop: Runner) -> None:
        settings = replace(runtime.settings, dead_after=_DEAD_AFTER, retention=None)
        self._runtime = runtime = replace(runtime, settings=settings)
        self._run_on_loop = run_on_loop
        self._call = partial(runtime.events.call, run=run_on_loop)
        self._announcer = Announcer(runtime, self._call, meters=False)
        self._dispatcher = Dispatcher(runtime, self._announcer)
        self._id = keys.new_key()
        host = Host(self._id, runtime.database, runtime.queue, lambda: False)
        self._attempts = Attempts(runtime, host, run_on_loop)
        self._tenure = Tenure(runtime, self._id, Heartbeat(runtime), lambda: None)

    def __enter__(self) -> Inline:
        """It registers, and makes the jobs of the schedules that are due."""
        self._tenure.begin()
        scheduler = Scheduler(self._runtime)
        while self._runtime.settings.scheduler and scheduler.tick() < _AT_ONCE:
            pass
        return self

    def __exit__(self, *error: object) -> None:
        self._tenure.leave([])

    def outcomes(self) -> Iterator[Outcome]:
        """Of each run, once it is recorded, until nothing is ready."""
        runtime = self._runtime
        while runtime.database.read(partial(has_more, runtime=runtime)):
            self._dispatcher.tick()
            known, rulebook = runtime.lanes(), self._tenure.rulebook
            request = Request(one_of_each(runtime), known, None, runtime.rules(), rulebook)
            for claim in sorted(self._exchange([], request), key=_place):
                outcome = self._run(claim) if claim.name in known else Outcome(claim, "blocked")
                self._exchange([outcome], Request([], known))
                if outcome.ended:
                    yield outcome

    def _exchange(self, outcomes: list[Outcome], request: Request) -> list[Claim]:
        self._tenure.propose(outcomes, request, stopping=False)
        reply = self._tenure.settle()
        assert reply, "a job has rolled back the transaction that its worker was registered in"
        self._announcer.outcomes(reply.recorded)
        return list(chain.from_iterable(reply.admission.claims))

    def _run(self, claim: Claim) -> Outcome:
        claim.safe_until = inf
        if not inspect.iscoroutinefunction(self._runtime.definitions[claim.name].function):
            return Context().run(self._attempts.run, claim)
        outcome = Context().run(self._run_on_loop, self._attempts.run_async(claim))
        assert isinstance(outcome, Outcome)
        return outcome


def _place(claim: Claim) -> tuple[int, int, str]:
    return claim.priority, claim.due_at, claim.id
