"""The project's `Queue`, `Cache`, `Channel` and `AuditLog`, made from its settings."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core.cache import caches
from django.db import connections
from django.utils.module_loading import import_string

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_contrib.django.cache_backend import CacheBackend
from firm_contrib.django.configuration import options_of
from firm_contrib.django.database import database_named
from firm_queue import Queue, RunningJob

#: What a worker's processes import.
APP = "firm_contrib.django.worker"


def _keywords(package: str) -> dict[str, Any]:
    options = options_of(package)
    return {**options, "database": database_named(options["database"])}


def _default_cache() -> Cache:
    backend = settings.CACHES.get("default", {}).get("BACKEND")
    if backend and issubclass(import_string(backend), CacheBackend):
        shared: Cache = caches["default"].cache
        return shared
    return Cache(**_keywords("cache"))


queue = Queue(**_keywords("queue"))
queue._app = APP
cache = _default_cache()
channel = Channel(**_keywords("channel"))
audit = AuditLog(**_keywords("audit"))


def close_old_connections() -> None:
    """As Django does round a request, but for a test's transaction, in which a job may run."""
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            connection.queries_log.clear()
            connection.close_if_unusable_or_obsolete()


@queue.around_run
def _with_fresh_connections(job: RunningJob) -> Iterator[None]:
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()


@queue.around_run
async def _with_fresh_connections_for_async_orm(job: RunningJob) -> AsyncIterator[None]:
    await sync_to_async(close_old_connections)()
    try:
        yield
    finally:
        await sync_to_async(close_old_connections)()
