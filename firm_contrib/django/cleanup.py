"""Round each job, what Django does for its connections round a request."""

from collections.abc import AsyncIterator, Iterator
from operator import attrgetter

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.db import connections
from django.db.backends.signals import connection_created

from firm_queue import Queue, RunningJob


def close_old_connections(*, only_broken: bool = False) -> None:
    for connection in connections.all(initialized_only=True):
        if connection.in_atomic_block:  # a test's, in which a job may run
            continue
        connection.queries_log.clear()
        is_suspect = connection.connection is not None and connection.errors_occurred
        if not only_broken or (is_suspect and not connection.is_usable()):
            connection.close_if_unusable_or_obsolete()


class _SharedThread(ThreadSensitiveContext):
    """Where some async jobs reach the ORM. One for each job would use up a server's connections."""

    jobs = 0
    has_connected = False

    async def clean_up(self) -> None:
        if self.has_connected:  # another job may be in the middle of a result
            await sync_to_async(close_old_connections)(only_broken=self.jobs > 1)


def _note_connection(**signal: object) -> None:
    if isinstance(thread := SyncToAsync.thread_sensitive_context.get(None), _SharedThread):
        thread.has_connected = True


def clean_up_round_jobs(queue: Queue) -> None:
    threads = [_SharedThread() for _ in range(queue.settings.threads)]
    connection_created.connect(_note_connection)

    @queue.around_run
    def on_its_thread(job: RunningJob) -> Iterator[None]:
        close_old_connections()
        try:
            yield
        finally:
            close_old_connections()

    @queue.around_run
    async def on_a_shared_thread(job: RunningJob) -> AsyncIterator[None]:
        SyncToAsync.thread_sensitive_context.set(thread := min(threads, key=attrgetter("jobs")))
        thread.jobs += 1
        try:
            await thread.clean_up()
            yield
        finally:
            try:
                await thread.clean_up()
            finally:
                thread.jobs -= 1
