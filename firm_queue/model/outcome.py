"""A job in a worker's hands, and the value that says what became of it."""

from collections.abc import Sequence

import msgspec

from firm_core.names import LONGEST_NAME
from firm_core.tracebacks import message_of, traceback_of
from firm_queue.errors import Snooze
from firm_queue.model.job import State
from firm_queue.model.retry import Retry


class Claim(msgspec.Struct, gc=False):
    id: str
    queue: str
    priority: int
    lane: int
    due_at: int
    attempts: int
    crashes: int
    name: str
    labels: str | None
    meta: str | None
    #: None until they are loaded, if they are large.
    arguments: str | None
    group: str | None = None
    unique: str | None = None
    #: The keys of the semaphores in which it has a slot, and whether one of them has a rate.
    slots: tuple[str, ...] = ()
    is_paced: bool = False
    #: The monotonic time at which it started.
    started: float = 0
    #: After this monotonic time the claim may have been recovered, so the job must not start.
    safe_until: float = 0


class Report(msgspec.Struct, frozen=True):
    """An exception, and the text of it that is stored and logged."""

    exception: BaseException
    error: str
    message: str
    traceback: str


class Outcome(msgspec.Struct):
    claim: Claim
    #: Where the job goes next.
    state: State
    #: Monotonic times of the run. Both are zero if the job did not start.
    started: float = 0
    ended: float = 0
    #: Set when the run failed, which spends an attempt.
    report: Report | None = None
    #: Set when the job runs again: the seconds until it is due.
    delay: float | None = None
    #: Set when a semaphore blocks it: its key, the line, and for a limit the worker's rulebook.
    waits_at: tuple[str, str, str | None] | None = None


def released(claim: Claim) -> Outcome:
    """The job goes back to its old place in the queue, as if it had never been claimed."""
    return Outcome(claim, "ready")


def judge(
    claim: Claim,
    error: BaseException,
    retry: Sequence[Retry],
    discard_on: tuple[type[BaseException], ...],
    *,
    chance: float,
) -> Outcome:
    """The outcome of a run that raised `error`. The first retry rule that covers it decides."""
    if isinstance(error, Snooze):
        return _again(claim, error.delay, None)
    report = describe(error)
    if isinstance(error, discard_on):
        return Outcome(claim, "discarded", report=report)
    attempt = claim.attempts + 1
    rule = next((rule for rule in retry if rule.covers(error)), None)
    if rule and attempt < rule.attempts:
        return _again(claim, rule.wait(attempt, chance=chance), report)
    return Outcome(claim, "failed", report=report)


def describe(error: BaseException) -> Report:
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    frames = error.__traceback__ and error.__traceback__.tb_next  # the first is the worker's own
    return Report(
        error, ascii(name)[1:-1][:LONGEST_NAME], message_of(error), traceback_of(error, frames)
    )


def _again(claim: Claim, delay: float, report: Report | None) -> Outcome:
    return Outcome(claim, "scheduled" if delay else "ready", report=report, delay=delay)
