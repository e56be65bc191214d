"""Runs jobs in child processes, which can be killed. Each runs one at a time, and is reused."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cached_property
from time import monotonic
from typing import Any
lazy from multiprocessing.connection import Pipe

import msgspec

from firm_core.signals import fate_of, stop_signals_held
from firm_queue.model.note import Note
from firm_queue.model.outcome import Claim, Outcome, Report, crashed, released
from firm_queue.running.attempt import Attempts
from firm_queue.running.host import Host
from firm_queue.running.interrupt import PATIENCE
from firm_queue.running.origin import Likeness, Origin, origin_of
from firm_queue.runtime import Runtime

_SLICE = 0.02
_TIME_TO_START = 120
_TIME_TO_EXIT = 0.5


class _Stillborn(Exception):
    """A process did not get as far as its job, though the next one may."""


class Cell:
    """It leads a process group, so that killing it also ends the programs that its job started."""

    def __init__(self, origin: Origin, worker_id: str) -> None:
        self.pipe, theirs = Pipe()
        with theirs, stop_signals_held():
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "firm_queue.running.cell", str(theirs.fileno())],
                stdin=subprocess.PIPE,  # nothing is written: its end tells of ours
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self.tell((sys.path, tuple(origin), worker_id))

    def tell(self, message: object) -> None:
        with suppress(OSError):  # it has died, as the next `hear` finds
            self.pipe.send(message)

    def hear(self) -> Any:
        """None if it has nothing to say yet. Raises `EOFError` if it has died."""
        try:
            # A process that the job has forked can keep the pipe open.
            if self.pipe.poll(_SLICE) or (self.process.poll() is not None and self.pipe.poll()):
                return self.pipe.recv()
        except OSError:
            raise EOFError from None
        if self.process.returncode is not None:
            raise EOFError
        return None

    def kill(self) -> str:
        """Returns how it ended."""
        if self.process.stdin and not self.process.stdin.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.stdin.close()
        self.process.wait()
        return fate_of(self.process)


class Isolation:
    """The lanes' threads call `run`, and wait there."""

    def __init__(self, runtime: Runtime, host: Host, attempts: Attempts) -> None:
        self._runtime = runtime
        self._host = host
        self._attempts = attempts
        self._lock = threading.Lock()
        self._idle: list[Cell] = []
        self._busy: set[Cell] = set()
        self._known: set[str] | None = None
        self._on_threads: set[str] = set()

    def run(self, claim: Claim) -> Outcome | None:
        """None if the job cannot be loaded in another process."""
        if claim.name in self._on_threads:
            return None
        try:
            cell = self._take(claim)
        except _Stillborn as death:
            return self._crashed(claim, str(death))
        if not cell:
            return None if claim.name in self._on_threads else released(claim)
        is_reusable = True
        try:
            if not self._attempts.start(claim):
                return released(claim)
            is_reusable = False
            outcome = self._attend(cell, claim)
            is_reusable = not claim.stop and cell.process.returncode is None
            return outcome
        finally:
            self._put_back(cell, is_reusable)

    def close(self) -> None:
        with self._lock:
            idle, self._idle, busy, self._busy = self._idle, [], self._busy, set()
        for cell in busy:
            cell.kill()
        for cell in idle:
            cell.pipe.close()  # it calls its hooks, and exits
        deadline = monotonic() + _TIME_TO_EXIT
        for cell in idle:
            with suppress(subprocess.TimeoutExpired):
                cell.process.wait(max(deadline - monotonic(), 0))
            cell.kill()

    @cached_property
    def _origin(self) -> Origin | None:
        return origin_of(self._runtime) if os.name == "posix" else None

    def _take(self, claim: Claim) -> Cell | None:
        if not self._origin:
            self._fall_back(claim, "no module that another process could import defines it")
            return None
        with self._lock:
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().kill()
            cell = self._idle.pop() if self._idle else None
        try:
            is_new, cell = cell is None, cell or Cell(self._origin, self._host.worker_id)
        except OSError as error:
            self._runtime.events.error(
                f"No process started for job {claim.id}", error, then_quiet=30
            )
            threading.Event().wait(PATIENCE)
            return None
        self._busy.add(cell)
        try:
            problem = self._greet(cell, claim) if is_new else ""
        except _Stillborn:
            self._put_back(cell, False)
            raise
        is_sound = not problem and not (is_new and claim.stop)
        if is_sound and claim.name in (self._known or ()):
            return cell
        self._put_back(cell, is_sound)
        if not claim.stop:
            self._fall_back(claim, problem or "importing its module does not define it")
        return None

    def _greet(self, cell: Cell, claim: Claim) -> str:
        """Wait for it to load the application. Returns what is wrong, if anything is."""
        deadline = monotonic() + _TIME_TO_START
        try:
            while not (greeting := cell.hear()):
                if claim.stop:
                    return ""
                if monotonic() > deadline:
                    raise _Stillborn(f"did not load the application in {_TIME_TO_START} s")
        except EOFError:
            with suppress(subprocess.TimeoutExpired):
                cell.process.wait(PATIENCE)  # for its own status
            fate = cell.kill()
            if cell.process.returncode < 0 or self._known or self._runtime.queue._app:
                raise _Stillborn(f"{fate} as it started") from None
            return f"a process that imported it {fate}"
        likeness, self._known = greeting
        fields = zip(Likeness._fields, likeness, Likeness.of(self._runtime), strict=True)
        others = [name for name, theirs, ours in fields if theirs != ours]
        return f"importing it in another process gives other {others[0]}" if others else ""

    def _fall_back(self, claim: Claim, reason: str) -> None:
        if claim.name not in self._on_threads:
            self._on_threads.add(claim.name)
            self._runtime.events.log.warning(
                "The job %s runs on a thread, as %s. When it is stopped inside a blocking call, "
                "that call is left to end by itself. If that is fine, pass isolated=False.",
                claim.name,
                reason,
            )

    def _attend(self, cell: Cell, claim: Claim) -> Outcome:
        cell.tell(msgspec.structs.replace(claim, host=None, safe_until=float("inf")))
        deadline, is_warned = None, False
        try:
            while not (deadline and monotonic() > deadline):
                if claim.stop and not deadline:
                    deadline = monotonic() + 0.9 * PATIENCE
                    cell.process.send_signal(signal.SIGQUIT)
                elif not is_warned and (is_warned := self._host.is_stopping()):
                    cell.process.send_signal(signal.SIGTERM)
                if isinstance(message := cell.hear(), Note):
                    claim.note(message)
                elif message:
                    return self._outcome(claim, *message)
        except EOFError:
            if not claim.stop:
                return self._crashed(claim, cell.kill())
        return self._attempts.stopped(claim, "")

    def _outcome(self, claim: Claim, theirs: Outcome, texts: Any, pickled: bytes) -> Outcome:
        claim.notes, claim.crashes = theirs.claim.notes, theirs.claim.crashes
        if claim.stop and theirs.state != "finished":
            return self._attempts.stopped(claim, "".join(texts[2:]))
        report = Report(_exception(pickled, *texts[:2]), *texts) if texts else None
        return msgspec.structs.replace(theirs, claim=claim, report=report)

    def _crashed(self, claim: Claim, fate: str) -> Outcome:
        self._runtime.events.log.warning("The process of job %s %s %s", claim.name, claim.id, fate)
        limit = self._runtime.settings.crash_limit
        return crashed(claim, f"its process {fate}", was_alone=True, limit=limit)

    def _put_back(self, cell: Cell, is_reusable: bool) -> None:
        with self._lock:
            if is_reusable := is_reusable and cell in self._busy:
                self._idle.append(cell)
            self._busy.discard(cell)
        if not is_reusable:
            cell.kill()
            cell.pipe.close()


def _exception(pickled: bytes, error: str, message: str) -> BaseException:
    """For the hooks. It comes from our own child, but not every exception can be rebuilt."""
    try:
        rebuilt: BaseException = pickle.loads(pickled)
    except Exception:
        return RuntimeError(f"{error}: {message}")
    return rebuilt
