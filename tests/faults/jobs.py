"""Jobs that behave, and jobs that do not. Each takes a key, under which it writes to the ledger."""

import asyncio
import ctypes
import os
import signal
import threading
import time
from contextlib import contextmanager

from tests.faults.ledger import Ledger

_hoard = []


def define(queue):
    """Make each function below a job of `queue`, under its bare name."""
    for function in _JOBS:
        queue.job(function, name=function.__name__)


def ledger():
    """Every process of a test runs in that test's directory."""
    return Ledger(".")


@contextmanager
def _noted(key):
    ledger().note("start", key)
    try:
        yield
    except BaseException:
        ledger().note("interrupted", key)
        raise
    ledger().note("end", key)


def tiny(key):
    ledger().note("start", key)


async def tiny_async(key):
    tiny(key)


def nap(key, seconds):
    with _noted(key):
        time.sleep(seconds)


def held(key):
    with _noted(key):
        ledger().wait_at_gate(key)


async def held_async(key):
    with _noted(key):
        while not ledger().is_open(key):
            await asyncio.sleep(0.02)


async def block_loop(key):
    held(key)


def hold_gil(key, seconds):
    with _noted(key):
        ctypes.PyDLL(None).sleep(seconds)  # unlike CDLL, it keeps the GIL for the call


def hoard(key, megabytes):
    tiny(key)
    _hoard.append(b"x" * (megabytes << 20))


def kill_process(key):
    tiny(key)
    os.kill(os.getpid(), signal.SIGKILL)


def freeze_process(key, then_raise):
    """The first run ends the instant that its process is resumed. Later ones wait at the gate."""
    if ledger().starts(key):
        held(key)
        return
    tiny(key)
    # Sent to the process, it might stop this thread only after the job had returned.
    signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)
    if then_raise:
        raise ValueError("late")


def throw(key, what):
    tiny(key)
    if what == "huge":
        raise ValueError("head " + "x" * 20_000_000 + " tail")
    raise {"SystemExit": SystemExit, "KeyboardInterrupt": KeyboardInterrupt}[what](3)


async def throw_async(key, what):
    throw(key, what)


_JOBS = (
    *(tiny, tiny_async, nap, held, held_async, block_loop, hold_gil, hoard),
    *(kill_process, freeze_process, throw, throw_async),
)
