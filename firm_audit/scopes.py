"""What `AuditLog.context` supplies, to one thread or task and to those that it starts."""

from collections.abc import Callable
from contextvars import ContextVar

from firm_audit.model.draft import NO_SCOPE, Scope


class Scopes:
    def __init__(self) -> None:
        self._current = ContextVar("firm_audit_scope", default=NO_SCOPE)
        self.current = self._current.get
        #: Hears of a scope that is about to give way, for changes that are recorded later.
        self.on_leaving: Callable[[Scopes, Scope], None] | None = None

    def switch_to(self, scope: Scope) -> Scope:
        """Returns the one before. There is no token, as a framework may exit in another context."""
        leaving = self.current()
        if self.on_leaving:
            self.on_leaving(self, leaving)
        self._current.set(scope)
        return leaving


class Block:
    """For `with` or `async with`."""

    def __init__(self, scopes: Scopes, scope: Scope) -> None:
        self._scopes = scopes
        self._scope = scope

    def __enter__(self) -> None:
        self._outer = self._scopes.switch_to(self._scope.within(self._scopes.current()))

    def __exit__(self, *exception: object) -> None:
        self._scopes.switch_to(self._outer)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()
