"""Keeps connections and locks from crossing a fork.

An inherited SQLite connection loses the child's commits even if the child never touches it, and an
inherited socket is shared by two processes. So a fork happens with no connection open.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import sqlalchemy as sa


class Forkable(Protocol):
    def before_fork(self) -> None: ...

    def after_fork(self, *, in_child: bool) -> None: ...


_watched: weakref.WeakSet[Forkable] = weakref.WeakSet()
_resets: weakref.WeakKeyDictionary[object, Callable[[Any], None]] = weakref.WeakKeyDictionary()
_engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()
_paused: list[Forkable] = []
_lock = threading.RLock()


def watch(forkable: Forkable) -> None:
    with _lock:
        _watched.add(forkable)


def now_and_in_child(reset: Any) -> None:
    """Call a method that makes its object's locks and state, and again in each forked child."""
    reset()
    with _lock:
        _resets[reset.__self__] = reset.__func__


def watch_engine(engine: sa.Engine) -> None:
    """Close the idle connections of a user's SQLite engine too: they share our file's locks."""
    with _lock:
        _engines.add(engine)


def _before() -> None:
    _lock.acquire()
    _paused[:] = _watched
    for forkable in _paused:
        forkable.before_fork()
    for engine in _engines:
        if isinstance(engine.pool, sa.QueuePool):
            engine.dispose()


def _after(*, in_child: bool) -> None:
    if in_child:
        for owner, reset in list(_resets.items()):
            reset(owner)
    while _paused:
        _paused.pop().after_fork(in_child=in_child)
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(in_child=False),
        after_in_child=lambda: _after(in_child=True),
    )
