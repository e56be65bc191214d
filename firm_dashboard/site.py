"""What one dashboard shows, and what it may do."""

from collections.abc import Sequence
from typing import Any

from firm_audit import AuditLog
from firm_cache import Cache
from firm_channel import Channel
from firm_core.errors import ConfigurationError
from firm_core.quantities import switch
from firm_dashboard.figures import Figures
from firm_queue import Queue

_KINDS: dict[str, type] = {"queue": Queue, "cache": Cache, "channel": Channel, "audit": AuditLog}


class Site:
    def __init__(self, shown: Sequence[Any], read_only: bool, record_actions: bool) -> None:
        if not shown or not all(isinstance(one, tuple(_KINDS.values())) for one in shown):
            raise ConfigurationError("Give the dashboard your Queue, Cache, Channel or AuditLog.")
        self._shown = shown
        for kind in (Queue, Channel, AuditLog):
            if len(self._all(kind)) > 1:
                raise ConfigurationError(f"A dashboard shows one {kind.__name__}. Mount another.")
        self.read_only = switch("read_only", read_only)
        self.records_actions = switch("record_actions", record_actions)
        if self.records_actions and not self.has("audit"):
            raise ConfigurationError("record_actions needs an AuditLog among the objects.")
        self.figures = Figures()
        #: Long work that an operator has asked for.
        self.chores = Figures(threads=3)

    def has(self, package: str | None) -> bool:
        return package is None or bool(self._all(_KINDS[package]))

    @property
    def queue(self) -> Queue:
        return self._all(Queue)[0]

    @property
    def caches(self) -> list[Cache]:
        return self._all(Cache)

    @property
    def channel(self) -> Channel:
        return self._all(Channel)[0]

    @property
    def audit(self) -> AuditLog:
        return self._all(AuditLog)[0]

    def _all[T](self, kind: type[T]) -> list[T]:
        return [one for one in self._shown if isinstance(one, kind)]
