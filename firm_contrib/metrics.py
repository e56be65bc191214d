"""Prometheus metrics. Each scrape reads them from the database, so they cover every worker."""

import logging
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_core.errors import ConfigurationError, DatabaseError, MissingExtra
from firm_queue import Queue

try:
    import prometheus_client as prometheus
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector as _Collector
except ImportError:
    raise MissingExtra("Prometheus metrics", "metrics") from None

__all__ = ["MEANINGS", "Collector", "prometheus"]

#: Each name follows `firm_`. One that ends in `_total` is a counter.
MEANINGS = {
    "up": "Whether the package's database answered.",
    "queue_jobs": "Jobs that have not ended, and failed ones.",
    "queue_latency_seconds": "How long the longest-waiting job has been due.",
    "queue_paused": "Whether the queue is paused.",
    "queue_serving_workers": "Live workers that serve the queue.",
    "queue_workers": "Workers: live, stopping or stale.",
    "queue_runs_total": "Runs that have ended.",
    "queue_outcomes_total": "Jobs that finished or failed, and runs that are to be retried.",
    "queue_wait_seconds_total": "Time from when runs were due until they started.",
    "queue_run_seconds_total": "Time that runs took.",
    "cache_entries": "Stored entries.",
    "cache_size_bytes": "Size of the stored entries.",
    "cache_oldest_age_seconds": "Age of the entry that is next to be evicted.",
    "cache_reads_total": "Hits and misses of this process.",
    "channel_messages": "Messages that are kept.",
    "channel_messages_sent_total": "Messages that have committed.",
    "channel_oldest_age_seconds": "Age of the oldest message.",
    "channel_subscriptions": "Subscriptions of this process.",
    "audit_events": "Events that are kept.",
    "audit_events_recorded_total": "Events that have committed.",
    "audit_unsealed_events": "Events that are not sealed yet.",
    "audit_seal_age_seconds": "Age of the last seal.",
}
_OF_THIS_PROCESS = ("cache_reads_total", "channel_subscriptions")

_log = logging.getLogger("firm.metrics")


class _Sample(NamedTuple):
    name: str
    value: float
    labels: dict[str, Any] = {}  # noqa: RUF012


class Collector(_Collector):
    """For a registry. Without `own_reads`, it leaves out what only this process knows."""

    def __init__(
        self, *sources: Queue | Cache | Channel | AuditLog, own_reads: bool = True
    ) -> None:
        if not sources or not all(isinstance(one, tuple(_READERS)) for one in sources):
            raise ConfigurationError("Give the collector your Queue, Cache, Channel or AuditLog.")
        if any(
            sum(isinstance(one, kind) for one in sources) > 1
            for kind in _READERS
            if kind is not Cache
        ):
            raise ConfigurationError("A collector takes one Queue, one Channel and one AuditLog.")
        self._sources = sources
        self._left_out = () if own_reads else _OF_THIS_PROCESS

    def describe(self) -> list[Metric]:
        """So that registering it opens no connection."""
        return list(map(_family, MEANINGS))

    def collect(self) -> list[Metric]:
        samples: list[_Sample] = []
        is_up: dict[str, bool] = {}
        for source in self._sources:
            package, read = next(how for kind, how in _READERS.items() if isinstance(source, kind))
            try:
                samples += [*read(source)]
                is_up.setdefault(package, True)
            except DatabaseError as error:
                _log.error("The %s has no metrics: %s", package, error)
                is_up[package] = False
        samples += [_Sample("up", up, {"package": package}) for package, up in is_up.items()]
        families = {name: _family(name) for name in MEANINGS if name not in self._left_out}
        # Two objects may share a namespace, and Prometheus takes a series once.
        series = {(one.name, *one.labels.values()): one for one in samples if one.name in families}
        for name, value, labels in series.values():
            families[name].add_sample(f"firm_{name}", labels, float(value))
        return [family for family in families.values() if family.samples]


def _family(name: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"firm_{name}", MEANINGS[name])


def _of_queue(queue: Queue) -> Iterator[_Sample]:
    queues, totals, workers = queue.queues(), queue.totals(), queue.workers()
    for one in queues:
        where = {"queue": one.name}
        yield from (_Sample("queue_jobs", n, {**where, "state": s}) for s, n in one.counts.items())
        yield _Sample("queue_latency_seconds", one.latency, where)
        yield _Sample("queue_paused", one.paused, where)
        yield _Sample("queue_serving_workers", one.workers, where)
    states = ["stale" if one.stale else "stopping" if one.stopping else "live" for one in workers]
    for state in ("live", "stopping", "stale"):
        yield _Sample("queue_workers", states.count(state), {"state": state})
    for total in totals:
        what = {"queue": total.queue, "name": total.name}
        yield _Sample("queue_runs_total", total.runs, what)
        yield _Sample("queue_wait_seconds_total", total.waited, what)
        yield _Sample("queue_run_seconds_total", total.took, what)
        for outcome in ("finished", "failed", "retried"):
            yield _Sample(
                "queue_outcomes_total", getattr(total, outcome), {**what, "outcome": outcome}
            )


def _of_cache(cache: Cache) -> Iterator[_Sample]:
    stats, where = cache.stats(), {"namespace": cache.namespace}
    yield _Sample("cache_entries", stats.entries, where)
    yield _Sample("cache_size_bytes", stats.size, where)
    yield _Sample("cache_oldest_age_seconds", _age(stats.oldest), where)
    yield _Sample("cache_reads_total", stats.hits, {**where, "result": "hit"})
    yield _Sample("cache_reads_total", stats.misses, {**where, "result": "miss"})


def _of_channel(channel: Channel) -> Iterator[_Sample]:
    stats = channel.stats()
    yield _Sample("channel_messages", stats.messages)
    yield _Sample("channel_messages_sent_total", stats.position)
    yield _Sample("channel_oldest_age_seconds", _age(stats.oldest))
    yield _Sample("channel_subscriptions", stats.subscriptions)


def _of_audit(audit: AuditLog) -> Iterator[_Sample]:
    stats = audit.stats()
    yield _Sample("audit_events", stats.events)
    yield _Sample("audit_events_recorded_total", stats.sealed + stats.unsealed)
    yield _Sample("audit_unsealed_events", stats.unsealed)
    yield _Sample("audit_seal_age_seconds", _age(stats.sealed_at))


def _age(when: datetime | None) -> float:
    return max(time.time() - when.timestamp(), 0) if when else 0


_READERS: dict[type, tuple[str, Callable[[Any], Iterator[_Sample]]]] = {
    Queue: ("queue", _of_queue),
    Cache: ("cache", _of_cache),
    Channel: ("channel", _of_channel),
    AuditLog: ("audit", _of_audit),
}
