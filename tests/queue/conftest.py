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


@pytest.fixture
def untouched(tmp_path):
    """A queue for calls that must not reach the database. The test fails if one does."""
    path = tmp_path / "untouched.db"
    yield Queue(path)
    assert not path.exists()


@pytest.fixture
def ran():
    """The arguments that `note` has run with, in order."""
    return []


@pytest.fixture
def note(queue, ran):
    @queue.job(name="note")
    def note(value=None):
        ran.append(value)

    return note


@pytest.fixture
def fail(queue):
    @queue.job(name="fail")
    def fail(message="broken"):
        raise ValueError(message)

    return fail
