from contextlib import ExitStack, closing

import pytest

from firm_queue import Queue
from tests.faults import jobs
from tests.faults.fleet import Fleet
from tests.faults.ledger import Ledger


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """What the jobs have done, in this process and in the fleet's."""
    monkeypatch.chdir(tmp_path)
    return Ledger(tmp_path)


@pytest.fixture
def make_queue(url, ledger):
    """Builds queues that know the application's jobs, and closes them afterwards."""
    with ExitStack() as stack:

        def make(database=url, *, migrated=True, **settings):
            queue = stack.enter_context(closing(Queue(database, **settings)))
            jobs.define(queue)
            if migrated:
                queue.migrate()
            return queue

        yield make


@pytest.fixture
def queue(make_queue):
    return make_queue()


@pytest.fixture
def fleet(url, queue, tmp_path):
    """Starts the application in real processes, on tables that are ready, and ends them all."""
    with closing(Fleet(tmp_path, url)) as fleet:
        yield fleet
