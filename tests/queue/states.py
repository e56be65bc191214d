"""Short ways to say which states jobs are in."""

from tests.harness.waiting import wait_until


def census(queue):
    """The counts that are not zero."""
    return {state: count for state, count in queue.counts().items() if count}


def states(queue, *jobs):
    return [queue.get(job).state for job in jobs]


def wait_for(queue, job, state):
    wait_until(lambda: queue.get(job).state == state, timeout=30)
    return queue.get(job)
