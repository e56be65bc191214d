"""Turns recorded outcomes into log lines, events, `on_failure` calls and figures."""

from collections.abc import Callable, Sequence
from typing import Any

from firm_core.text import nearest
from firm_queue.model.outcome import Claim, Outcome
from firm_queue.running.current import RunningJob
from firm_queue.running.meter import Meter
from firm_queue.runtime import Runtime
from firm_queue.store.claim import load_arguments


class Announcer:
    def __init__(self, runtime: Runtime, call: Callable[..., None], *, meters: bool = True) -> None:
        """`call` takes a hook and its arguments."""
        self._runtime = runtime
        self._call = call
        self._meters = meters
        self.meter = Meter(runtime.database)

    def emit(self, name: str, message: str, **details: Any) -> None:
        self._runtime.events.emit(name, message, call=self._call, **details)

    def outcomes(self, outcomes: Sequence[Outcome]) -> None:
        if self._meters:
            self.meter.add(outcomes)
        heard = self._runtime.events.is_heard("job_finished")
        for outcome in outcomes:
            if heard or outcome.state != "finished" or outcome.report:
                self._outcome(outcome)

    def _outcome(self, outcome: Outcome) -> None:
        claim, report = outcome.claim, outcome.report
        news = _news(outcome)
        if news is None:
            return
        event, what = news
        if report and outcome.state == "finished":
            message = f"Job {claim.name} {claim.id} has finished, but raised after its commit"
            self._call(self._runtime.events.error, message, report.exception)
        if outcome.state == "blocked" and (
            similar := nearest(claim.name, self._runtime.definitions)
        ):
            what += f" (this one knows {similar!r})"
        job = self._runtime.definitions.get(claim.name)
        on_failure = job.on_failure if job and outcome.state == "failed" else None
        if claim.arguments is None:
            self._call(self._load, claim)
        running = RunningJob.of(claim)
        self.emit(
            event,
            f"Job {claim.name} {claim.id} {what}"
            + (f": {report.error}: {report.message}" if report else ""),
            trace=report.traceback if report and outcome.ended else "",
            fields={
                "job_id": claim.id,
                "job": claim.name,
                "queue": claim.queue,
                "attempt": running.attempt,
                "duration": round(outcome.ended - outcome.started, 6),
                "error": report.error if report else None,
            },
            job=running,
            error=report.exception if report else None,
            duration=outcome.ended - outcome.started,
        )
        if on_failure and report:
            self._call(on_failure, running, report.exception)

    def _load(self, claim: Claim) -> None:
        claim.arguments = self._runtime.database.read(lambda tx: load_arguments(tx, claim.id))


def _news(outcome: Outcome) -> tuple[str, str] | None:
    attempt = f"on attempt {outcome.claim.attempts + 1}"
    match outcome.state:
        case "finished":
            return "job_finished", f"finished in {outcome.ended - outcome.started:.3f} s"
        case "failed":
            return "job_failed", f"failed {attempt}"
        case "discarded":
            return "job_discarded", f"was discarded {attempt}"
        case "cancelled":
            return "job_cancelled", "was cancelled"
        case "blocked":
            return "job_blocked", "is unknown to this worker, and waits for one that knows its name"
        case _ if outcome.delay is None:
            return None  # it was only released
        case _ if outcome.report:
            return "job_retrying", f"failed {attempt}, and runs again in {outcome.delay:.1f} s"
        case _:
            return "job_snoozed", f"snoozes for {outcome.delay:.1f} s"
