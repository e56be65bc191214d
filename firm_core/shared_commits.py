"""Short writes that wait for SQLite's one write lock share a commit, and so one sync."""

import sqlite3
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from firm_core import forking
from firm_core.transactions import Cursor


@dataclass(eq=False, slots=True)
class Offer:
    """A write that the thread which has the lock may do for one that waits."""

    work: Callable[[Cursor], Any]
    is_committed: bool = False
    result: Any = None


class SharedCommits:
    def __init__(self) -> None:
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._offers: set[Offer] = set()
        self._committing = threading.RLock()  # a finalizer may write in the middle

    @property
    def are_wanted(self) -> bool:
        """Not of the main thread, where a signal's exception could be taken for a write's."""
        return bool(self._offers) and threading.current_thread() is not threading.main_thread()

    def offer(self, work: Callable[[Cursor], Any]) -> Offer:
        self._offers.add(offer := Offer(work))
        return offer

    def withdraw(self, offer: Offer) -> None:
        """From now on, `is_committed` is final."""
        with self._committing:
            self._offers.discard(offer)

    def commit_with(self, cursor: Cursor, work: Callable[[Cursor], Any]) -> Offer:
        """Do `work` and all that is on offer, and end the open transaction.

        After an error none is committed. Each is then tried alone, so the error finds its owner.
        """
        own = Offer(work)
        with self._committing:
            taken = [own, *(self._offers.pop() for _ in range(len(self._offers)))]
            try:
                for one in taken:
                    # Marked ahead, since an interrupt may come just as the commit returns.
                    one.result, one.is_committed = one.work(cursor), True
                cursor.script("COMMIT")
            except BaseException as error:
                if cursor.connection.in_transaction or isinstance(error, sqlite3.Error):
                    for one in taken:
                        one.is_committed = False
                    cursor.connection.rollback()
                if own.is_committed or not isinstance(error, Exception):
                    raise
        return own
