"""Whether a drain has more to do."""

from firm_core.transactions import Transaction
from firm_queue.model.job import LOOP, THREAD
from firm_queue.runtime import Runtime
from firm_queue.store import agenda, review
from firm_queue.store.claim import Request, Want, has_work


def one_of_each(runtime: Runtime) -> list[Want]:
    return [Want(pool, lane, 1) for pool in runtime.settings.queues for lane in (THREAD, LOOP)]


def has_more(tx: Transaction, runtime: Runtime) -> bool:
    """Whether a job is ready for these roles, or would be after a dispatcher's tick."""
    due = agenda.read(tx)
    return (
        due.any_links
        or due.any_debounced
        or due.next_job < 0
        or review.is_unsettled(tx)
        or has_work(tx, Request(one_of_each(runtime), runtime.lanes()))
    )
