"""Lets the database work on the next page while the caller works on this one."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from functools import partial

from firm_core.chores import start_thread

#: Time for the thread to send its query. Else it would wait for the GIL, for 5 ms.
_HEAD_START = 1e-4


def ahead[T](pages: Iterator[T]) -> Iterator[T]:
    """The same pages, none of which may be None, each read on a thread during the one before."""

    def read(coming: Future[T | None]) -> None:
        try:
            coming.set_result(next(pages, None))
        except BaseException as error:
            coming.set_exception(error)

    page = next(pages, None)
    while page is not None:
        coming: Future[T | None] = Future()
        if start_thread("reader", partial(read, coming)):
            time.sleep(_HEAD_START)
        else:
            read(coming)
        try:
            yield page
        finally:
            wait([coming])  # a caller who stops early may go on to close the database
        page = coming.result()
