"""Keeps the leases of this process's computations from running out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from firm_cache.store import lease
from firm_core import forking
from firm_core.chores import Chore
from firm_core.database import Work

_EVERY = lease.LENGTH / 4
_POLL = 0.25


@dataclass(eq=False)
class _Held:
    renew: Work[None]
    due: float


class Renewer:
    def __init__(self, attempt: Callable[[Work[None]], bool]) -> None:
        self._attempt = attempt
        self._chore = Chore("renewer", self.tick)
        forking.now_and_in_child(self._reset)  # or a child would keep a dead parent's leases alive

    def _reset(self) -> None:
        self._held: set[_Held] = set()

    @contextmanager
    def renewing(self, key_hash: int, token: str) -> Iterator[None]:
        held = _Held(
            partial(lease.renew, key_hash=key_hash, token=token), time.monotonic() + _EVERY
        )
        self._held.add(held)
        self._chore.ask()
        try:
            yield
        finally:
            self._held.discard(held)

    def tick(self) -> float | None:
        for held in self._held.copy():
            if held.due <= time.monotonic() and held in self._held:
                held.due = time.monotonic() + _EVERY
                self._attempt(held.renew)
        return _POLL if self._held else None
