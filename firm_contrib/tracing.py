"""OpenTelemetry spans that follow a job from its enqueue to each of its runs."""

import asyncio
from collections.abc import Iterator
from weakref import WeakSet

from firm_core.errors import MissingExtra
from firm_core.secrecy import redacted_text
from firm_core.tracebacks import message_of
from firm_queue import Interrupted, OutgoingJob, Queue, RunningJob, Snooze

try:
    from opentelemetry import context, propagate, trace
except ImportError:
    raise MissingExtra("Tracing", "metrics") from None

_KEY = "firm.trace"
#: Baggage may be large, and a job's `meta` has little room.
_LONGEST_FIELD = 1000

_instrumented: WeakSet[Queue] = WeakSet()


def instrument(queue: Queue, tracer_provider: trace.TracerProvider | None = None) -> None:
    """Call it where the queue is made, so that it holds in those that enqueue and in workers."""
    if queue in _instrumented:
        return
    _instrumented.add(queue)
    tracer = trace.get_tracer("firm.queue", tracer_provider=tracer_provider)

    @queue.around_enqueue
    def trace_enqueue(jobs: list[OutgoingJob]) -> Iterator[None]:
        names, queues = {job.name for job in jobs}, {job.queue for job in jobs}
        attributes = _attributes("send", queues.pop() if len(queues) == 1 else None)
        attributes |= {"messaging.batch.message_count": len(jobs)} if len(jobs) != 1 else {}
        title = f"enqueue {names.pop() if len(names) == 1 else 'jobs'}"
        with tracer.start_as_current_span(
            title, kind=trace.SpanKind.PRODUCER, attributes=attributes
        ):
            carrier: dict[str, str] = {}
            propagate.inject(carrier)
            if carrier := {k: v for k, v in carrier.items() if len(v) <= _LONGEST_FIELD}:
                for job in jobs:
                    job.meta[_KEY] = carrier
            yield

    @queue.around_run
    def trace_run(job: RunningJob) -> Iterator[None]:
        attributes = _attributes("process", job.queue)
        attributes |= {"messaging.message.id": job.id, "firm.job.attempt": job.attempt}
        # Each run has a context of its own, so nothing needs to be detached.
        context.attach(propagate.extract(job.meta.get(_KEY, {})))
        with tracer.start_as_current_span(
            f"run {job.name}",
            kind=trace.SpanKind.CONSUMER,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Snooze:
                span.add_event("snoozed")
                raise
            except BaseException as error:
                is_stop = isinstance(error, Interrupted | asyncio.CancelledError)
                span.set_attribute("error.type", "stopped" if is_stop else type(error).__qualname__)
                span.set_status(trace.StatusCode.ERROR, redacted_text(message_of(error)))
                raise


def _attributes(operation: str, queue: str | None) -> dict[str, str | int]:
    attributes: dict[str, str | int] = {
        "messaging.system": "firm",
        "messaging.operation.type": operation,
    }
    return attributes | ({"messaging.destination.name": queue} if queue else {})
