"""The outbox: each request is a job, whose arguments hold only what may be shown."""

import ssl
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, TypedDict, Unpack

import msgspec

from firm_core.borrowed import Conn
from firm_core.errors import ConfigurationError
from firm_core.events import check_callback
from firm_core.names import checked_name
from firm_core.offloading import Offloader, twin
from firm_core.quantities import Duration, interval, size
from firm_core.text import refuse_unknown
from firm_queue.errors import JobNotFound
from firm_queue.model.entry import Entry, entity_of
from firm_queue.model.job import Job, PreparedJob, State, Ties
from firm_queue.model.limit import Limit
from firm_queue.model.note import encoded
from firm_queue.model.options import Key
from firm_queue.model.retry import Retry, retry_rules
from firm_queue.operations import id_of
from firm_queue.outbox import request as requests
from firm_queue.outbox import signing
from firm_queue.outbox.courier import Courier
from firm_queue.outbox.deliveries import Deliveries, entry_of
from firm_queue.outbox.destinations import Destinations, refusal
from firm_queue.outbox.errors import BadRequest
from firm_queue.store import notes
lazy from firm_queue.queue import Queue

JOB_PREFIX = "firm.outbox."

_RETRY = Retry(attempts=15, backoff=5, max_backoff=6 * 3600)
_LONGEST_RESPONSE = 2**19
_PLACING = ("group", "queue", "priority", "delay", "at", "labels", "after")


class OutboxOptions(TypedDict, total=False):
    queue_name: str
    retry: Retry | int
    limits: Limit | list[Limit]
    timeout: Duration
    response_limit: int | str
    allow_private: bool | str | Iterable[str]
    secret: str | bytes | list[str] | Callable[[Entry], Any]
    credentials: Callable[[Entry], Any]
    tls: ssl.SSLContext
    on_success: Callable[[Entry], object]
    on_failure: Callable[[Entry], object]


class RequestOptions(requests.Parts, total=False):
    #: What it is about, to list it by: ("Order", 7).
    entity: object
    #: Yours, for callbacks and listings. It is not sent.
    meta: dict[str, Any] | None
    group: Key | None
    queue: str | None
    priority: int | None
    delay: Duration | None
    at: datetime | None
    labels: str | Iterable[str] | None
    after: Job | str | Iterable[Job | str] | None


class Outbox:
    """Options are given once for each `name`. Without any, it is the one that the queue has."""

    def __init__(
        self, queue: Queue, /, name: str = "default", **options: Unpack[OutboxOptions]
    ) -> None:
        refuse_unknown("Outbox option", options, OutboxOptions.__annotations__)
        self.name = checked_name("outbox name", name, 100)
        self._queue = queue
        #: The name of its jobs.
        self.job_name = JOB_PREFIX + self.name
        present = queue._outboxes.get(self.name)
        if options and present and present.has_options:
            raise ConfigurationError(
                f"The outbox {name!r} has its options already. Give this one another name."
            )
        if options or not present:
            queue._outboxes[self.name] = _set_up(queue, self.job_name, options)

    @property
    def _offload(self) -> Offloader:
        return self._queue._offload

    def __repr__(self) -> str:
        return f"<Outbox {self.name}>"

    def request(
        self, method: str, url: str, *, conn: Conn = None, **options: Unpack[RequestOptions]
    ) -> Entry:
        """Add a request, which is delivered at least once. Raises `BadRequest`."""
        return entry_of(self._queue._intake.one(self.prepare(method, url, **options), conn))

    async def arequest(
        self, method: str, url: str, *, conn: Conn = None, **options: Unpack[RequestOptions]
    ) -> Entry:
        """`request`, without blocking the event loop."""
        return entry_of(await self._queue._intake.aone(self.prepare(method, url, **options), conn))

    def prepare(self, method: str, url: str, **options: Unpack[RequestOptions]) -> PreparedJob:
        """Check and encode a request now, for `Queue.enqueue_many` or `Queue.batch`."""
        refuse_unknown("request option", options, RequestOptions.__annotations__)
        deliveries = self._queue._outboxes[self.name]
        request, host = requests.build(method, url, options, deliveries.courier.provides)
        if not deliveries.courier.destinations.may_allow(host):
            raise BadRequest(refusal(host))
        meta, about = options.get("meta") or {}, options.get("entity")
        if not isinstance(meta, dict):
            raise BadRequest(f"meta is a dict, not {type(meta).__name__}.")
        entity = None if about is None else entity_of(about)
        placing: dict[str, Any] = {name: options.get(name) for name in _PLACING}
        enqueuer = deliveries.job.using(**placing).using(labels=entity and _label(entity))
        job = enqueuer.prepare(request.method, request.shown_url, host, entity, meta)
        ties = msgspec.structs.replace(job.ties or Ties(), attachment=encoded(request))
        return msgspec.structs.replace(job, ties=ties)

    def get(self, entry: Entry | str) -> Entry:
        """The entry as it is now, with its last response. Raises `JobNotFound`."""
        job = self._queue.get(id_of(entry))
        if not _is_entry(job):
            raise JobNotFound(f"The job {job.id} is no entry of an outbox.")
        found = self._queue._database.read(partial(notes.of_jobs, ids=[job.id]))
        return entry_of(job, found.get(job.id, []))

    def entries(
        self,
        *,
        entity: object = None,
        group: Key | None = None,
        state: State | None = None,
        limit: int = 100,
        before: Entry | str | None = None,
    ) -> list[Entry]:
        """Matching entries, newest first. For the next page, pass the last one as `before`."""
        jobs = self._queue.jobs(
            name=self.job_name,
            label=None if entity is None else _label(entity_of(entity)),
            group=None if group is None else str(group),
            state=state,
            limit=limit,
            before=None if before is None else id_of(before),
        )
        return entries_of(self._queue, jobs)

    aget = twin(get)
    aentries = twin(entries)


def entries_of(queue: Queue, jobs: Iterable[Job]) -> list[Entry]:
    """For those of the jobs that are entries, of any outbox."""
    jobs = list(filter(_is_entry, jobs))
    found = queue._database.read(partial(notes.in_brief, ids=[job.id for job in jobs]))
    return [entry_of(job, found.get(job.id, [])) for job in jobs]


def _is_entry(job: Job) -> bool:
    """A callback's name starts alike, and it has fewer arguments."""
    return job.name.startswith(JOB_PREFIX) and len(job.args) == 5


def _label(entity: str) -> str:
    return f"entity:{entity}"


def _set_up(queue: Queue, job_name: str, options: OutboxOptions) -> Deliveries:
    given: dict[str, Any] = dict(options)
    for name in ("credentials", "on_success", "on_failure"):
        if given.get(name) is not None:
            check_callback(name, given[name], "entry")
    # A secret of None has failed to arrive, and must not count as not wanted.
    if "secret" in given and not callable(given["secret"]):
        given["secret"] = signing.keys_of(given["secret"])
    if not isinstance(given.get("tls"), ssl.SSLContext | None):
        raise ConfigurationError("tls must be an ssl.SSLContext.")
    if (limit := size("response_limit", given.get("response_limit", "64KB"))) > _LONGEST_RESPONSE:
        raise ConfigurationError(f"response_limit is at most {_LONGEST_RESPONSE >> 10}KB.")
    courier = Courier(
        Destinations(given.get("allow_private") or False),
        interval("timeout", given.get("timeout", 30)),
        limit,
        given.get("secret"),
        given.get("credentials"),
        given.get("tls"),
    )
    rules = retry_rules(given.get("retry", _RETRY))
    if len(rules) != 1:
        raise ConfigurationError("An outbox's retry is one Retry, or a number of attempts.")
    rule = (
        replace(_RETRY, attempts=rules[0].attempts) if type(given.get("retry")) is int else rules[0]
    )
    return Deliveries(queue, job_name, courier, rule, given)
