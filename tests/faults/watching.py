"""Waits that many of these tests share."""

from tests.faults.fleet import eventually


def started(ledger, key, run=1):
    """The ledger's entry for that run of the job, once it has begun."""
    __tracebackhide__ = True
    return eventually(lambda: ledger.starts(key)[run - 1 :])[0]


def reached(queue, job, state):
    """The job, once it is in `state`."""
    __tracebackhide__ = True
    return eventually(lambda: (now := queue.get(job)).state == state and now)


def registered(queue, count):
    """The workers, once there are `count` of them."""
    __tracebackhide__ = True
    return eventually(lambda: len(workers := queue.workers()) == count and workers)


def counts(queue):
    """`Queue.counts` without the empty states."""
    return {state: count for state, count in queue.counts().items() if count}


def settled(queue, **expected):
    """Wait until the jobs are in exactly these states."""
    __tracebackhide__ = True
    try:
        eventually(lambda: counts(queue) == expected)
    except AssertionError:
        raise AssertionError(f"The jobs stayed at {counts(queue)}, not {expected}") from None
