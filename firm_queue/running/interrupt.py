"""Stops a job's thread or task, and keeps at it if the job swallows that."""

import asyncio
import ctypes
import sys
import threading
import traceback
from time import monotonic
from types import FrameType

from firm_queue.errors import Interrupted

#: How long a job gets to stop before its outcome is recorded without it.
PATIENCE = 1.0
#: How long its `finally` blocks are left alone.
_CLEAN_UP = 5.0

# An exception between taking a lock and the `try` that frees it would leak the lock. These
# packages have locks that the rest of the process, and the worker's own end, depend on.
_UNSAFE = ("firm_core", "firm_queue", "logging", "importlib")
_CALL_THE_JOB = ("firm_queue.running.attempt", "firm_queue.running.current")


def interrupt(thread: threading.Thread) -> None:
    """The thread must take no other job, as the exception may come just after this one's end."""
    threading.Thread(target=_pursue, args=(thread,), name="firm-interrupt", daemon=True).start()


def cancel(task: asyncio.Task[None]) -> None:
    if task.cancel():
        task.get_loop().call_later(_CLEAN_UP, cancel, task)


def whereabouts(thread: threading.Thread) -> str:
    """The thread's stack from its job's function on. Empty if it only waits for a process."""
    frames = []
    for frame, line in traceback.walk_stack(top) if (top := _top_of(thread)) else ():
        if (module := frame.f_globals.get("__name__")) == _CALL_THE_JOB[0]:
            break
        if module == "firm_queue.running.isolation":
            return ""
        frames.append((frame, line))
    return "".join(traceback.StackSummary.extract(reversed(frames)).format())


def _pursue(thread: threading.Thread) -> None:
    began, due = monotonic(), [0.0]

    class Noticed(Interrupted):
        def __init__(self) -> None:  # in the job's thread, when the exception has arrived
            due[0] = monotonic() + _CLEAN_UP

    while thread.is_alive():
        if monotonic() >= due[0] and _is_in_the_jobs_own_code(_top_of(thread)):
            due[0] = float("inf")
            # It is raised at the thread's next line of Python: a blocking call returns first.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Noticed)
            )
        thread.join(0.002 if monotonic() < began + PATIENCE else 0.05)


def _top_of(thread: threading.Thread) -> FrameType | None:
    return sys._current_frames().get(thread.ident or 0)


def _is_in_the_jobs_own_code(top: FrameType | None) -> bool:
    for frame, _ in traceback.walk_stack(top) if top else ():
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] in _UNSAFE:
            return module in _CALL_THE_JOB and frame is not top
    return False
