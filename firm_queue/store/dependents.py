"""Release the jobs whose dependencies have finished, and end those whose dependencies cannot.

A dependency is due for a look when it is new, and when its job has ended. The look locks that job's
row for a moment. So whoever ends the job later sees the dependency, and no enqueue needs a lock.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from firm_core.primitives import Fetch, Keyed, Move, Take
from firm_core.sql import constant, now
from firm_core.transactions import Transaction
from firm_queue.errors import DependencyFailed
from firm_queue.model.job import State
from firm_queue.model.outcome import Outcome, describe
from firm_queue.schema import TABLES, dependencies, dependent, ready, scheduled
from firm_queue.store import links, release, remains
from firm_queue.store.claim import CLAIM_COLUMNS, with_details
from firm_queue.store.conclude import conclude
from firm_queue.store.record import place

_BATCH = 1000
_LIVE = ("scheduled", "ready", "blocked", "claimed")

_is_due = dependencies.c.is_due
_DUE = Take(dependencies, "firm_queue_dependencies_due", _is_due == constant(1), [_is_due])
_EDGES = Fetch(dependencies, list(dependencies.c["job_id", "after_id"]))
_WAITING = Fetch(dependent, [])
_TRY = {table: Fetch(table, [], locking=True, skip_locked=True) for _, table in TABLES}
_RELEASE = [
    Move(Keyed(dependent, dependent.c.due_at > now()), scheduled, {"since": now()}),
    Move(Keyed(dependent), ready, {"since": now(), "due_at": now()}),
]
_GIVE_UP = Move(Keyed(dependent), None, returning=[dependent.c[name] for name in CLAIM_COLUMNS])


def settle(tx: Transaction) -> tuple[int, list[Outcome]]:
    """Returns how many dependencies it has dealt with, and the outcomes of the jobs that it ended.

    What another transaction has locked stays due.
    """
    if not (edges := tx.fetch(_EDGES, tx.take(_DUE, {"limit": _BATCH}))):
        return 0, []
    jobs = sorted({job for _, job, _ in edges})
    held = {job for (job,) in tx.fetch(_TRY[dependent], jobs)}
    busy = {job for (job,) in tx.fetch(_WAITING, [job for job in jobs if job not in held])}
    states = remains.states_of(tx, {after for _, _, after in edges})
    moving = _on_the_move(tx, states)
    edges = [edge for edge in edges if edge[1] not in busy and edge[2] not in moving]

    links.delete(tx, [edge for edge, _, after in edges if states.get(after) == "finished"])
    links.mark(tx, [e for e, _, after in edges if states.get(after) != "finished"], is_due=False)
    broken = {
        job: after
        for _, job, after in edges
        if job in held and states.get(after) not in (*_LIVE, "finished")
    }
    hopeful = {job for _, job, after in edges if job in held and states.get(after) == "finished"}
    if free := sorted(hopeful - links.awaiting(tx, hopeful).keys()):
        for move in _RELEASE:
            tx.move(move, {"keys": free})
    return len(edges), _give_up(tx, broken, states) if broken else []


def _on_the_move(tx: Transaction, states: Mapping[str, State]) -> Collection[str]:
    """Lock the jobs that have not ended. Returns those that were not where they had been seen."""
    by_state = defaultdict(set)
    for job, state in states.items():
        if state in _LIVE:
            by_state[state].add(job)
    for state, table in TABLES:
        if by_state.get(state):
            by_state[state] -= {job for (job,) in tx.fetch(_TRY[table], sorted(by_state[state]))}
    return set().union(*by_state.values())


def _give_up(
    tx: Transaction, broken: Mapping[str, str], states: Mapping[str, State]
) -> list[Outcome]:
    outcomes = []
    for claim in with_details(tx, tx.move(_GIVE_UP, {"keys": sorted(broken)})):
        state = states.get(after := broken[claim.id])
        fate = {None: "does not exist", "failed": "has failed"}.get(state, f"was {state}")
        advice = " Retry that one, and then this one." if state else ""
        error = DependencyFailed(f"It was to run after job {after}, which {fate}.{advice}")
        ends: State = "failed" if state in (None, "failed") else "cancelled"
        outcomes.append(Outcome(claim, ends, report=describe(error)))
    place(tx, outcomes)
    release.outside_an_exchange(tx, outcomes)
    conclude(tx, outcomes)
    return outcomes
