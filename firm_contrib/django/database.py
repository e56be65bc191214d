"""One alias of Django's: where it is, which transaction is open, and what a test run does to it."""

import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from asgiref.sync import AsyncToSync, async_to_sync, sync_to_async
from django.core import mail
from django.db import connections
from django.db.backends.signals import connection_created

from firm_contrib.django.locations import location_of
from firm_contrib.django.throwaway import back_to_clone, keep_in_files
from firm_core.errors import ConfigurationError
from firm_core.frameworks import INSTANCES, Detour, Framework
from firm_core.offloading import running_loop
from firm_core.text import unknown
from firm_core.urls import Location


def is_test_run() -> bool:
    return "outbox" in vars(mail)  # which Django's test runner and pytest-django both set


@functools.cache
def database_named(alias: str) -> DjangoDatabase:
    if not isinstance(alias, str) or "://" in alias:  # a URL is not shown, for its password
        raise ConfigurationError("In Django, a database is named by its alias in DATABASES.")
    if alias not in connections:
        raise unknown("alias in DATABASES", alias, list(connections))
    return DjangoDatabase(alias)


class DjangoDatabase(Framework):
    def __init__(self, alias: str) -> None:
        self.alias = alias
        connection = connections[alias]
        if connection.vendor == "sqlite":
            keep_in_files(connection)
            # Beside a worker, a deferred transaction that reads and then writes fails at once.
            connection.settings_dict["OPTIONS"].setdefault("transaction_mode", "IMMEDIATE")
        self._name = connection.settings_dict["NAME"]
        #: The connection on which `TestCase` opens its transactions.
        self._runners: Any = None
        connection_created.connect(self._follow)

    @property
    def sources(self) -> list[Any]:
        return [one for one in list(INSTANCES) if one._databases[0].framework is self]

    @property
    def is_in_test_case(self) -> bool:
        """On any thread."""
        return self._runners is not None and self.is_under_test(self._runners)

    def locate(self) -> Location:
        return location_of(connections[self.alias])

    def transaction(self) -> Any:
        # Not `connections[alias]`, which would make one for each of our own threads.
        conn = getattr(connections._connections, self.alias, None)
        if conn is not None and (conn.in_atomic_block or (conn.connection and not conn.autocommit)):
            return conn
        if is_test_run() and _is_main_thread() and not running_loop():
            # It raises in a test that has no test database, where we would write to the real one.
            connections[self.alias].cursor().close()
        return None

    def is_under_test(self, conn: Any) -> bool:
        return any(block._from_testcase for block in conn.atomic_blocks[:1])

    async def detour(self) -> Detour | None:
        waiting = getattr(AsyncToSync.executors, "current", None)
        if (waiting is None or waiting._broken) and not self.is_in_test_case:
            return None
        return _on_sync_thread if await _on_sync_thread(self.transaction) else None

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> object:
        async def wait() -> object:
            return await coroutine

        return async_to_sync(wait)()

    def _follow(self, connection: Any, **signal: object) -> None:
        """A test runner swaps the database, and tells nobody."""
        name = connections.settings[self.alias]["NAME"]
        if connection.alias != self.alias or name == self._name or back_to_clone(connection):
            return
        self._name = name
        for source in self.sources:
            source._move_to(self)
        if _is_main_thread() and self._runners is not connection:
            self._runners, creation = connection, connection.creation
            for step in ("clone_test_db", "destroy_test_db"):
                setattr(creation, step, functools.partial(self._alone, getattr(creation, step)))

    def _alone(self, step: Callable[..., object], *args: object, **kwargs: object) -> object:
        """PostgreSQL neither copies nor drops a database in use, and SQLite has its journal."""
        for source in self.sources:
            source.close()
        self._runners.close()
        return step(*args, **kwargs)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


async def _on_sync_thread(call: Callable[[], Any]) -> Any:
    return await sync_to_async(call)()
