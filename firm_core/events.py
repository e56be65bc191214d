"""What a package tells the outside: each event goes to `logging`, then to the user's hooks."""

import asyncio
import inspect
import logging
import queue
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from firm_core.errors import ConfigurationError, FirmError
from firm_core.signatures import signature_of
from firm_core.text import printable, unknown
from firm_core.tracebacks import message_of, traceback_of

#: Runs an async hook to its end.
Runner = Callable[[Coroutine[Any, Any, Any]], object]


@dataclass(frozen=True)
class Event:
    """Something that happened. Its details are attributes too: `event.job`, `event.error`."""

    name: str
    message: str
    details: Mapping[str, Any]

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["details"][name]
        except KeyError:
            raise AttributeError(name) from None


Hook = Callable[[Event], object]


def check_callback(name: str, callback: Any, *parameters: str) -> None:
    """Refuse it now: its first call comes when something else has already gone wrong."""
    try:
        with suppress(ValueError):  # some built-in functions have no signature
            signature_of(callback).bind(*parameters)
    except TypeError:
        raise ConfigurationError(
            f"{name} must be a function of ({', '.join(parameters)})."
        ) from None


class Events:
    def __init__(
        self,
        logger: str,
        levels: Mapping[str, int],
        on_error: Callable[[BaseException], object] | None = None,
    ) -> None:
        if on_error is not None:
            check_callback("on_error", on_error, "error")
        self.log = logging.getLogger(logger)
        self.log.addFilter(_indent_traceback)
        self._levels = levels
        self._hooks: dict[str, list[Hook]] = {name: [] for name in levels}
        self._on_error = on_error
        self._tasks: set[asyncio.Task[Any]] = set()
        self._quiet_until: dict[str, float] = {}

    def hooks_for(self, name: str) -> list[Hook]:
        if name not in self._hooks:
            raise unknown("event", name, self._hooks)
        return self._hooks[name]

    def is_heard(self, name: str) -> bool:
        """Whether an event is worth building."""
        return bool(self._hooks[name]) or self.log.isEnabledFor(self._levels[name])

    def emit(
        self,
        name: str,
        message: str,
        *,
        trace: str = "",
        fields: Mapping[str, object] | None = None,
        call: Callable[[Hook, Event], None] | None = None,
        **details: Any,
    ) -> None:
        """Log `message` on one line, with `trace` indented below it, and `call` each hook.

        The hooks get the `details`. The log record gets only `fields`, which hold no secret.
        """
        if self.log.isEnabledFor(self._levels[name]):
            text = "\n    ".join(map(printable, [message, *trace.splitlines()]))
            extra = {"firm_event": name, "firm_fields": fields or {}}
            self.log.log(self._levels[name], "%s", text, extra=extra)
        for hook in self._hooks[name]:
            (call or self.call)(hook, Event(name, message, details))

    def call(self, hook: Callable[..., object], *args: object, run: Runner = asyncio.run) -> None:
        """Call a user's plain or async function. What it raises is reported, and stops nothing."""
        try:
            _complete(hook(*args), run)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self.error(f"The hook {getattr(hook, '__qualname__', 'that was given')} raised", error)

    def error(self, message: str, error: BaseException, *, then_quiet: float = 0) -> None:
        """Report an error that nobody is there to catch.

        For `then_quiet` seconds, further ones with this `message` go to `on_error` only.
        """
        # Our own errors explain themselves; for any other, the traceback is the explanation.
        trace = None if isinstance(error, FirmError) else (type(error), error, error.__traceback__)
        if time.monotonic() >= self._quiet_until.get(message, 0):
            self.log.error("%s: %s", message, printable(message_of(error)), exc_info=trace)
            if then_quiet:
                self._quiet_until[message] = time.monotonic() + then_quiet
        self.tell(error)

    def aside(self, submit: Callable[[Callable[[], None]], None]) -> Events:
        """For a role that `on_error` might itself wait for: `submit` calls it elsewhere."""
        return Events(self.log.name, {}, lambda error: submit(partial(self.tell, error)))

    def tell(self, error: BaseException) -> None:
        if self._on_error:
            try:
                _complete(self._on_error(error), self._run_anywhere)
            except Exception:
                self.log.exception("on_error raised")

    def _run_anywhere(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        try:
            task = asyncio.get_running_loop().create_task(coroutine)
        except RuntimeError:
            asyncio.run(coroutine)
        else:
            self._tasks.add(task)  # a loop holds its tasks weakly
            task.add_done_callback(self._tasks.discard)


class HookThread:
    """Calls hooks in order on a thread of their own, so that a slow one does not hold up a role."""

    def __init__(self, events: Events, run: Runner = asyncio.run) -> None:
        self._call = partial(events.call, run=run)
        self._waiting: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    @property
    def backlog(self) -> int:
        return self._waiting.qsize()

    def call(self, hook: Callable[..., object], *args: object) -> None:
        self._waiting.put(partial(self._call, hook, *args))
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="firm-hooks", daemon=True)
            self._thread.start()

    def finish(self, timeout: float) -> None:
        if self._thread:
            self._waiting.put(None)
            self._thread.join(timeout)

    def _serve(self) -> None:
        while call := self._waiting.get():
            call()


def _indent_traceback(record: logging.LogRecord) -> bool:
    """Formatters print `exc_text` as it is. No exception's text may pass for a log line."""
    if record.exc_info and record.exc_info[1] is not None:
        lines = traceback_of(record.exc_info[1], record.exc_info[2]).splitlines()
        record.exc_text = "\n".join(f"    {printable(line)}" for line in lines)
    return True


def _complete(result: object, run: Runner) -> None:
    if inspect.iscoroutine(result):
        run(result)
