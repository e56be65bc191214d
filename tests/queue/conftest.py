import pytest

from firm_queue import Queue


@pytest.fixture
def make_queue(url):
    """Builds queues on the test's database, migrated, and closes them afterwards."""
    made = []

    def make(database=url, **settings):
        made.append(Queue(database, **settings))
        made[-1].migrate()
        return made[-1]

    yield make
    for queue in made:
        queue.close()


@pytest.fixture
def queue(make_queue):
    return make_queue()
