"""Answers that take too long for a page to wait for, worked out in the background and kept."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from firm_core import forking
from firm_core.crew import Crew

#: An answer that came this quickly is worked out anew for each page.
_QUICK = 0.05
#: A slower one is kept for so many times as long as it took, which bounds the database's load.
_REST = 10
_MOST_KEPT = 64


@dataclass
class _Figure:
    latest: Future[Any] | None = None
    coming: Future[Any] | None = None
    good_until: float = 0
    is_slow: bool = False


class Figures:
    def __init__(self, threads: int = 6) -> None:
        self._threads = threads
        forking.now_and_in_child(self._reset)

    def _reset(self) -> None:
        self._crew = Crew(self._threads)
        self._lock = threading.Lock()
        self._kept: OrderedDict[Hashable, _Figure] = OrderedDict()

    def get[T](self, key: Hashable, compute: Callable[[], T], deadline: float) -> T | None:
        """The answer if it comes by `deadline`, or else the one before, or else None."""
        figure = self._figure(key)
        if monotonic() >= figure.good_until:
            coming = self.start(key, compute)
            if not (figure.is_slow and figure.latest):
                wait([coming], max(deadline - monotonic(), 0))
        answer: T | None = self.peek(key)[0]
        return answer

    def start(self, key: Hashable, compute: Callable[[], object]) -> Future[Any]:
        """Work it out now, unless that is under way."""
        figure = self._figure(key)
        with self._lock:
            if figure.coming is None:
                figure.coming = Future()
                self._crew.submit(partial(self._work, figure, figure.coming, compute))
            return figure.coming

    def peek(self, key: Hashable) -> tuple[Any, bool]:
        """The latest answer, and whether a newer one is on its way. Raises what that one raised."""
        figure = self._figure(key)
        with self._lock:
            latest, is_coming = figure.latest, figure.coming is not None
        return latest and latest.result(), is_coming

    def forget(self) -> None:
        """After a change, no page may show what was before."""
        with self._lock:
            self._kept.clear()

    def _figure(self, key: Hashable) -> _Figure:
        with self._lock:
            figure = self._kept.setdefault(key, _Figure())
            self._kept.move_to_end(key)
            if len(self._kept) > _MOST_KEPT:
                self._kept.popitem(last=False)
            return figure

    def _work(self, figure: _Figure, future: Future[Any], compute: Callable[[], object]) -> None:
        began, done = monotonic(), Future[Any]()
        try:
            done.set_result(compute())
        except Exception as error:
            done.set_exception(error)
        took = monotonic() - began
        with self._lock:
            figure.latest, figure.coming = done, None
            figure.is_slow = took > _QUICK and not done.exception()
            figure.good_until = monotonic() + _REST * took * figure.is_slow
        future.set_result(None)
