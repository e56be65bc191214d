"""Keeps the leases of this process's computations from running out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from firm_cache.store import lease
from firm_core import forking
from firm_core.chores import Chore
from firm_core.database import Work

_EVERY = lease.LENGTH / 5


class Renewer:
    def __init__(self, attempt: Callable[[Work[None]], bool]) -> None:
        self._attempt = attempt
        self._chore = Chore("renewer", self.tick)
        forking.now_and_in_child(self._reset)  # or a child would keep a dead parent's leases alive

    def _reset(self) -> None:
        #: When each was taken, by the key's hash and the token.
        self._held: dict[tuple[int, str], float] = {}

    @contextmanager
    def renewing(self, key_hash: int, token: str) -> Iterator[None]:
        self._held[key_hash, token] = time.monotonic()
        self._chore.ask()
        try:
            yield
        finally:
            self._held.pop((key_hash, token), None)

    def tick(self) -> float | None:
        young = time.monotonic() - _EVERY / 2
        if due := dict(held for held, since in self._held.copy().items() if since < young):
            self._attempt(partial(lease.renew, tokens=due))
        return _EVERY if self._held else None
