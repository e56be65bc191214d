"""One alias of Django's: where it is, which transaction is open, and what a test run does to it."""

import functools
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from asgiref.sync import AsyncToSync, async_to_sync, sync_to_async
from django.db import connections
from django.db.backends.signals import connection_created

from firm_contrib.django.locations import location_of
from firm_contrib.django.throwaway import back_to_clone, keep_in_files
from firm_core.borrowed import is_in_a_test_case
from firm_core.errors import ConfigurationError
from firm_core.frameworks import INSTANCES, Detour, Framework
from firm_core.offloading import running_loop
from firm_core.text import unknown
from firm_core.urls import Location


def is_test_run() -> bool:
    """Django's test runner and pytest-django both call `setup_test_environment`."""
    utils = sys.modules.get("django.test.utils")
    return utils is not None and hasattr(getattr(utils, "_TestState", None), "saved_data")


@functools.cache
def database_named(alias: str) -> DjangoDatabase:
    if not isinstance(alias, str) or "://" in alias:  # a URL is not shown, for its password
        raise ConfigurationError("In Django, a database is named by its alias in DATABASES.")
    if alias not in connections:
        raise unknown("alias in DATABASES", alias, list(connections))
    return DjangoDatabase(alias)


def with_its_database(options: dict[str, Any]) -> dict[str, Any]:
    """A constructor's keywords, from those that name an alias."""
    return {**options, "database": database_named(options["database"])}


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
        self._is_open_to_tests = False
        connection_created.connect(self._follow)

    @property
    def sources(self) -> list[Any]:
        return [one for one in list(INSTANCES) if one._databases[0].framework is self]

    @property
    def test_case(self) -> object:
        """On any thread: the transaction of the `TestCase` test that is running, if one is."""
        blocks = self._runners.atomic_blocks if self._runners else ()
        return next((block for block in reversed(blocks) if block._from_testcase), None)

    def locate(self) -> Location:
        return location_of(connections[self.alias])

    def transaction(self) -> Any:
        # Not `connections[alias]`, which would make one for each of our own threads.
        conn = getattr(connections._connections, self.alias, None)
        if conn is not None and (conn.in_atomic_block or (conn.connection and not conn.autocommit)):
            return conn
        return self._for_a_test() if is_test_run() else None

    def is_under_test(self, conn: Any) -> bool:
        return is_in_a_test_case(conn)

    async def detour(self) -> Detour | None:
        waiting = getattr(AsyncToSync.executors, "current", None)
        if (waiting is None or waiting._broken) and not self.test_case:
            return None
        return _on_sync_thread if await _on_sync_thread(self.transaction) else None

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> object:
        async def wait() -> object:
            return await coroutine

        return async_to_sync(wait)()

    def _for_a_test(self) -> Any:
        """Keeps a call from the real database, and from committing beside a `TestCase`."""
        if running_loop() and self.test_case:
            return self._runners  # whose thread waits for this loop
        if _is_main_thread() and not running_loop():
            connections[self.alias].cursor().close()  # it raises in a test that may not query
            self._is_open_to_tests = True
        if not self._is_open_to_tests:
            raise ConfigurationError(
                "This test has no test database, so firm would use the real one. "
                "Use a TestCase, or pytest-django's django_db mark."
            )
        return None

    def _follow(self, connection: Any, **signal: object) -> None:
        """A test runner swaps the database, and tells nobody."""
        if connection.alias != self.alias:
            return
        name, self._is_open_to_tests = connections.settings[self.alias]["NAME"], is_test_run()
        if name == self._name or back_to_clone(connection):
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
