"""The process in which isolated jobs run, from inside. They run on its main thread.

SIGTERM says that the worker is stopping, and SIGQUIT interrupts the job, in a blocking call too.
"""

import asyncio
import fcntl
import inspect
import os
import pickle
import select
import signal
import sys
import threading
from contextlib import suppress
from contextvars import Context
from multiprocessing.connection import Connection
from typing import Any

import msgspec

from firm_core.console import apps
from firm_core.events import Event
from firm_core.signals import StopSignals
from firm_queue.commands.app import load_for_work
from firm_queue.errors import Interrupted
from firm_queue.model.note import key_of
from firm_queue.model.outcome import Claim, Outcome
from firm_queue.running import own_commit
from firm_queue.running.attempt import Attempts
from firm_queue.running.host import Host
from firm_queue.running.origin import Likeness

_PROGRESS_INTERVAL = 0.1


class _Inside:
    def __init__(self, pipe: Connection[Any, Any]) -> None:
        self._pipe = pipe
        self._sending = threading.Lock()
        self._claim: Claim | None = None
        self._is_stopping = False

    def serve(self) -> None:
        signals = StopSignals(supervised=True)
        threading.Thread(target=self._watch, args=(_lifeline(),), daemon=True).start()
        sys.path[:], (app, modules), worker_id = self._pipe.recv()
        for module in modules:
            apps.import_module(module, app)
        runtime = load_for_work(app)
        host = Host(worker_id, runtime.database, runtime.queue, lambda: self._is_stopping)
        with asyncio.Runner() as loop:
            attempts = Attempts(runtime, host, loop.run)

            def call_hooks(name: str) -> None:
                for hook in runtime.events.hooks_for(name):
                    runtime.events.call(
                        hook, Event(name, name, {"worker": worker_id}), run=loop.run
                    )

            call_hooks("worker_started")
            signals.deliver_to(self._stop)
            self._pipe.send((tuple(Likeness.of(runtime)), set(runtime.definitions)))
            with suppress(EOFError, ConnectionError, Interrupted):
                while claim := self._pipe.recv():
                    self._claim = claim
                    if inspect.iscoroutinefunction(runtime.definitions[claim.name].function):
                        self._report(loop.run(attempts.run_async(claim), context=Context()))
                    else:
                        self._report(Context().run(attempts.run, claim))
            call_hooks("worker_stopped")

    def _report(self, outcome: Outcome) -> None:
        claim, pickled = outcome.claim, b""
        texts: tuple[str, ...] = ()
        if report := outcome.report:
            texts = msgspec.structs.astuple(report)[1:]
            with suppress(Exception):
                pickled = pickle.dumps(report.exception)
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()  # it may be killed at any time
        claim.host = claim.journal = claim.arguments = outcome.report = None
        with self._sending:
            self._claim = None
            self._pipe.send((outcome, texts, pickled))

    def _stop(self, now: bool) -> None:
        self._is_stopping = True
        if now:
            if self._claim:
                own_commit.abort(self._claim)
            raise Interrupted

    def _watch(self, lifeline: int) -> None:
        sent = None
        while not select.select([lifeline], [], [], _PROGRESS_INTERVAL)[0]:
            with self._sending, suppress(OSError):
                note = self._claim and (self._claim.notes or {}).get(key_of("progress"))
                if note and note is not sent:
                    self._pipe.send(sent := note)
        os.killpg(0, signal.SIGKILL)


def _lifeline() -> int:
    """The pipe that ends when the worker does, whose jobs must not run on without it."""
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if sys.platform == "linux":  # the kernel then ends this group, even if a job holds the GIL
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    return lifeline


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    _Inside(Connection(int(sys.argv[1]))).serve()
