"""Raises `Interrupted` in threads whose jobs the worker has given up."""

import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Set
from types import FrameType

from firm_queue.errors import Interrupted

# An exception between taking a lock and the `try` that frees it would leak the lock. These
# packages have locks that the rest of the process, and the worker's own end, depend on.
_UNSAFE = ("firm_core", "firm_queue", "logging", "importlib")
_CALLS_THE_JOB = "firm_queue.running.attempt"
_RETRY_INTERVAL = 0.002


def interrupt(busy: Set[int]) -> None:
    """`busy` holds the threads that are in a job, and loses each as its job ends."""
    if busy:
        threading.Thread(target=_pursue, args=(busy,), name="firm-interrupt", daemon=True).start()


def _pursue(busy: Set[int]) -> None:
    left = set(busy)
    while left := left & busy:
        for ident in list(left):
            frame = sys._current_frames().get(ident)
            if frame is None or _is_in_the_jobs_own_code(frame):
                # It is raised at the thread's next line of Python: a blocking call returns first.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(ident), ctypes.py_object(Interrupted)
                )
                left.remove(ident)
        time.sleep(_RETRY_INTERVAL)


def _is_in_the_jobs_own_code(top: FrameType) -> bool:
    for frame, _ in traceback.walk_stack(top):
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in _UNSAFE:
            return module == _CALLS_THE_JOB and frame is not top
    return False
