import pytest

from firm_queue import Retry
from firm_queue.outbox import Outbox
from tests.harness.daemon import HOST
from tests.harness.receiver import Receiver
from tests.queue.conftest import make_queue, queue, untouched  # noqa: F401


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def make_outbox(queue):  # noqa: F811
    """Its requests may go to the receiver, and are tried three times without a pause."""

    def make(on=queue, **options):
        return Outbox(on, **{"allow_private": HOST, "retry": Retry(3, backoff=0), **options})

    return make


@pytest.fixture
def outbox(make_outbox):
    return make_outbox()
