"""A pool of daemon threads, which come with the work and go when it has stayed away.

The standard one refuses work once the main thread has returned, though other threads may carry the
process on, and it keeps a process from exiting for as long as a call is stuck.
"""

import logging
import queue
import threading
from collections.abc import Callable

_IDLE = 30


class Crew:
    def __init__(self, most: int) -> None:
        self._most = most
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads: set[threading.Thread] = set()
        self._unfinished = 0

    def submit(self, call: Callable[[], None]) -> None:
        with self._lock:
            if len(self._threads) <= min(self._unfinished, self._most - 1):
                thread = threading.Thread(target=self._serve, name="firm-call", daemon=True)
                thread.start()
                self._threads.add(thread)
            self._unfinished += 1
            self._calls.put(call)

    def dismiss(self, *, wait: bool) -> None:
        """End the threads when they have done what was submitted."""
        with self._lock:
            threads = list(self._threads)
        for _ in threads:
            self._calls.put(None)
        for thread in threads if wait else ():
            if thread is not threading.current_thread():
                thread.join()

    def _serve(self) -> None:
        while call := self._next():
            try:
                call()
            except BaseException:
                logging.getLogger("firm").exception("A background call raised")
            del call  # or an idle thread would keep its result alive
            with self._lock:
                self._unfinished -= 1

    def _next(self) -> Callable[[], None] | None:
        while True:
            try:
                call = self._calls.get(timeout=_IDLE)
            except queue.Empty:
                with self._lock:
                    if self._calls.empty():
                        self._threads.remove(threading.current_thread())
                        return None
            else:
                if call is None:
                    with self._lock:
                        self._threads.remove(threading.current_thread())
                return call
