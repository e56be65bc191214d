import itertools
import time

import pytest

from firm_queue import Queue


@pytest.mark.only("sqlite")
def test_back_to_back_long_writes_leave_the_lock_free_in_between(url):
    queue = Queue(url)
    turns = []

    def hold(tx):
        start = time.monotonic()
        time.sleep(0.05)
        turns.append((start, time.monotonic()))

    for _ in range(4):
        queue._database.write(hold)
    queue.close()

    gaps = [after[0] - before[1] for before, after in itertools.pairwise(turns)]
    assert min(gaps) >= 0.05 / 3
