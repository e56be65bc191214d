"""A job in a worker's hands, and the value that says what became of it."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from firm_core.errors import FirmError
from firm_core.names import LONGEST_NAME
from firm_core.tracebacks import message_of, traceback_of
from firm_queue.errors import Interrupted, Snooze, UnstorableStep, WorkerCrashed
from firm_queue.model.crashes import after_crash
from firm_queue.model.job import PreparedJob, State
from firm_queue.model.note import Note
from firm_queue.model.retry import Retry

Stop = Literal["cancelled", "timed out", "lost"]

# The fate in a claim's row, which overrules what its worker has to say of an unfinished run.
OPEN = 0
CANCELLED = 1
#: Its transaction has committed.
COMMITTED = 2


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
    batch: str | None = None
    #: The keys of the semaphores in which it has a slot, and whether one of them has a rate.
    slots: tuple[str, ...] = ()
    is_paced: bool = False
    #: The monotonic time at which it started.
    started: float = 0
    #: After this monotonic time the claim may have been recovered, so the job must not start.
    safe_until: float = 0
    #: Why its run is being stopped, once it is.
    stop: Stop | None = None
    #: Whether it runs in a process of its own.
    is_isolated: bool = False
    #: What its run has to store with the outcome, by key.
    notes: dict[str, Note] | None = None
    #: A job to enqueue with the outcome, if that is finished or failed.
    sequel: PreparedJob | None = None
    #: For `current_job()`: the worker that runs it, and its steps once they have been read.
    host: Any = None
    journal: Any = None

    def note(self, note: Note) -> None:
        self.notes = {**(self.notes or {}), note.key: note}  # the worker may be reading the old one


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


def fated(outcome: Outcome, fate: int) -> Outcome:
    if fate == OPEN:
        return outcome
    state: State = "finished" if fate == COMMITTED else "cancelled"
    report = outcome.report
    if report and isinstance(report.exception, Interrupted):  # that is how it heard of its fate
        report = None
    return msgspec.structs.replace(outcome, state=state, report=report, delay=None, waits_at=None)


def crashed(claim: Claim, what_died: str, *, was_alone: bool, limit: int) -> Outcome:
    claim.crashes, fails = after_crash(claim.crashes, was_alone=was_alone, limit=limit)
    if not fails:
        return released(claim)
    error = WorkerCrashed(
        f"The job crashed its worker {claim.crashes} times. "
        f"The last time it ran alone, and {what_died}."
    )
    return Outcome(claim, "failed", report=describe(error))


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
    if rule and attempt < rule.attempts and not isinstance(error, UnstorableStep):
        asked = getattr(error, "retry_after", None) if isinstance(error, FirmError) else None
        return _again(claim, max(rule.wait(attempt, chance=chance), asked or 0), report)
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
