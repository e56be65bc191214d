"""Round each job, what Django does for its connections round a request."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import SyncToAsync, ThreadSensitiveContext, sync_to_async
from django.db import connections

from firm_queue import Queue, RunningJob


def close_old_connections(*, only_broken: bool = False) -> None:
    for connection in connections.all(initialized_only=True):
        if connection.in_atomic_block:  # a test's, in which a job may run
            continue
        connection.queries_log.clear()
        is_suspect = connection.connection is not None and connection.errors_occurred
        if not only_broken or (is_suspect and not connection.is_usable()):
            connection.close_if_unusable_or_obsolete()


def clean_up_round_jobs(queue: Queue) -> None:
    #: Async jobs reach the ORM on these threads, each of which has a connection and some jobs.
    #: One thread for each job, as ASGI has it, would use up a server's connections.
    loads = {ThreadSensitiveContext(): 0 for _ in range(queue.settings.threads)}

    @queue.around_run
    def on_its_thread(job: RunningJob) -> Iterator[None]:
        close_old_connections()
        try:
            yield
        finally:
            close_old_connections()

    @queue.around_run
    async def on_a_shared_thread(job: RunningJob) -> AsyncIterator[None]:
        thread = min(loads, key=loads.__getitem__)
        SyncToAsync.thread_sensitive_context.set(thread)
        loads[thread] += 1
        try:
            if loads[thread] == 1:
                await sync_to_async(close_old_connections)()
            yield
        finally:
            loads[thread] -= 1
            # Another job may be in the middle of a result.
            await sync_to_async(close_old_connections)(only_broken=loads[thread] > 0)
