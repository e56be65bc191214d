"""A web framework that has the database's address, and knows which transaction is open."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from firm_core.urls import Location

#: Awaits a function of no arguments on a certain thread.
Detour = Callable[[Callable[[], Any]], Awaitable[Any]]

#: Every `Queue`, `Cache`, `Channel` and `AuditLog`, so that a test run can move them.
INSTANCES: weakref.WeakSet[Any] = weakref.WeakSet()


class Framework(ABC):
    """Stands in for a URL. A call that takes `conn=` then joins the open transaction by itself."""

    @abstractmethod
    def locate(self) -> Location: ...

    @abstractmethod
    def transaction(self) -> Any:
        """This thread's connection, as `conn=` takes it, if that is in a transaction."""

    @abstractmethod
    def is_under_test(self, conn: Any) -> bool:
        """Whether a test holds its transaction, so that no other connection will see its rows."""

    @abstractmethod
    async def detour(self) -> Detour | None:
        """The way to the sync code that waits for this task, if that is in a transaction."""

    @abstractmethod
    def run(self, coroutine: Coroutine[Any, Any, Any]) -> object:
        """Wait for a coroutine, whose detours lead back to this thread."""
