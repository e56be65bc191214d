"""Why a job is not running, in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from firm_core.text import counted, nearest, spoken
from firm_queue.model.job import Job
from firm_queue.model.overview import WorkerInfo

MOST_AHEAD = 10_000


@dataclass(frozen=True)
class Circumstances:
    now: datetime
    is_paused: bool
    workers: Sequence[WorkerInfo]
    #: The ready jobs of its queue that come before it, up to `MOST_AHEAD`.
    ahead: int


def why(job: Job, around: Circumstances) -> str:
    if job.state == "claimed":
        return _claimed(job, around)
    if job.state not in ("scheduled", "ready", "blocked"):
        return _ended(job, around)
    reasons = [*_own_reasons(job, around), *_lack_of_workers(job, around)]
    return " ".join(reasons or [_in_line(job, around)])


def _own_reasons(job: Job, around: Circumstances) -> Iterator[str]:
    if job.due_at > around.now:
        verb = f"Attempt {job.attempts + 1}" if job.attempts else "It"
        left = spoken((job.due_at - around.now).total_seconds())
        yield f"{verb} is scheduled for later: due in {left}, at {job.due_at:%Y-%m-%d %H:%M:%S}Z."
    if job.blocked_by:
        yield f"It is blocked: {job.blocked_by}."
    if around.is_paused:
        yield f"Its queue {job.queue!r} is paused."


def _lack_of_workers(job: Job, around: Circumstances) -> Iterator[str]:
    serving = [worker for worker in around.workers if worker.serves(job.queue)]
    known = {name for worker in serving for name in worker.job_names}
    if not serving:
        others = sorted({one.queues for one in around.workers if not (one.stale or one.stopping)})
        advice = "Start one with `firm queue start`."
        advice = f"Those that run serve {' and '.join(map(repr, others))}." if others else advice
        yield f"No live worker serves its queue {job.queue!r}. {advice}"
    elif job.name not in known:
        similar = nearest(job.name, known)
        advice = f"They know {similar!r}." if similar else "Check that they import its module."
        yield f"No live worker that serves {job.queue!r} knows the name {job.name!r}. {advice}"


def _in_line(job: Job, around: Circumstances) -> str:
    if job.state == "scheduled":
        return "It has just fallen due, and the dispatcher is about to make it ready."
    place = f"behind {counted(around.ahead, 'job')}" if around.ahead else "next"
    place += " or more" * (around.ahead >= MOST_AHEAD)
    serving = counted(sum(one.serves(job.queue) for one in around.workers), "worker")
    return f"It is ready, {place} in its queue, and waits for a free slot in {serving}."


def _claimed(job: Job, around: Circumstances) -> str:
    worker = next((one for one in around.workers if one.id == job.worker), None)
    who = f"worker {job.worker}" + (f" (pid {worker.pid} on {worker.hostname})" if worker else "")
    if worker and worker.stale:
        silence = spoken((around.now - worker.heartbeat_at).total_seconds())
        return f"It is claimed by {who}, silent for {silence}. Any worker that starts recovers it."
    return f"It is running: {who} claimed it {_ago(job, around)}."


def _ended(job: Job, around: Circumstances) -> str:
    verb = job.state if job.state in ("finished", "failed") else f"was {job.state}"
    cause = f" with {job.failures[-1].error}" if job.failures and job.state == "failed" else ""
    advice = " It stays until you retry or discard it." * (job.state == "failed")
    return f"It {verb} {_ago(job, around)}{cause}.{advice}"


def _ago(job: Job, around: Circumstances) -> str:
    return f"{spoken((around.now - job.since).total_seconds())} ago"
