"""The project's `Queue`, `Cache`, `Channel` and `AuditLog`, made from its settings."""

from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.utils.module_loading import import_string

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_contrib.django.cache_backend import CacheBackend
from firm_contrib.django.cleanup import clean_up_round_jobs
from firm_contrib.django.configuration import options_of
from firm_contrib.django.database import with_its_database
from firm_queue import Queue

#: What a worker's processes import.
APP = "firm_contrib.django.worker"


def _keywords(package: str) -> dict[str, Any]:
    return with_its_database(options_of(package))


def _default_cache() -> Cache:
    backend = settings.CACHES.get("default", {}).get("BACKEND")
    if backend and issubclass(import_string(backend), CacheBackend):
        shared: Cache = caches["default"].cache
        return shared
    return Cache(**_keywords("cache"))


queue = Queue(**_keywords("queue"))
queue._app = APP
clean_up_round_jobs(queue)
cache = _default_cache()
channel = Channel(**_keywords("channel"))
audit = AuditLog(**_keywords("audit"))
