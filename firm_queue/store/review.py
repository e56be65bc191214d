"""The dispatcher's care of semaphores: what time alone changes, and what a deploy has."""

import sqlalchemy as sa

from firm_core.primitives import Fetch, Move, Scan, Take
from firm_core.sql import constant, now, param
from firm_core.statements import Statement
from firm_core.transactions import Transaction
from firm_queue.model.semaphore import CALL, Slots, Tally, Turn
from firm_queue.schema import claimed, limited, processes, ready, semaphores
from firm_queue.store import groups, screen
from firm_queue.store.semaphores import Semaphores, decode

BATCH = 500

_BY_EXPIRY, _expiry = "firm_queue_semaphores_by_expiry", semaphores.c.expires_at
_EXPIRED = Take(semaphores, _BY_EXPIRY, _expiry <= now(), [_expiry])
_SOON = Scan(
    semaphores,
    _BY_EXPIRY,
    [semaphores.c.state, _expiry - now()],
    _expiry <= now() + constant(CALL),
    _expiry,
)
_CLAIMED = Fetch(claimed, [])

_BY_RULEBOOK, _rulebook = "firm_queue_limited_by_rulebook", limited.c.rulebook
_GIVEN = param("rulebook", _rulebook)
_NEXT_RULEBOOK = Scan(limited, _BY_RULEBOOK, [_rulebook], _rulebook > _GIVEN, _rulebook)
_LIVE_RULEBOOKS = Statement(sa.select(processes.c.rulebook).distinct())
_JUDGE_AGAIN = Move(
    Take(limited, _BY_RULEBOOK, _rulebook == _GIVEN, [_rulebook]), ready, {"since": now()}
)


def review(tx: Transaction) -> tuple[int, int]:
    """Check the expired ones against the jobs. Returns how many, and how many jobs it called."""
    held = Semaphores(tx)
    held.lock(dict.fromkeys(tx.take(_EXPIRED, {"limit": BATCH})))
    slots, turns = held.of(Slots).values(), held.of(Turn).values()
    holders = sorted({job for one in slots for job in one.running})
    gone = set(holders).difference(job for (job,) in tx.fetch(_CLAIMED, holders))
    for one in slots:
        for job in one.running & gone:
            one.leave(job, held.now, has_started=True)
    present = groups.places_of(tx, [turn.head for turn in turns if turn.head])
    for turn in turns:
        turn.head = turn.head if turn.head in present else None
    for key, tally in held.of(Tally).items():
        screen.recount(tx, key, tally)
    held.save(tidy=True)
    return len(held.held), len(held.called)


def outdated_rulebooks(tx: Transaction) -> list[str]:
    """Those that have blocked jobs, and that no live worker has any more."""
    found = [""]
    while rows := tx.scan(_NEXT_RULEBOOK, {"rulebook": found[-1], "limit": 1}):
        found.append(rows[0][0])
    live = {one for (one,) in tx.rows(_LIVE_RULEBOOKS)} if found[1:] else set()
    return [one for one in found[1:] if live and one not in live]


def judge_again(tx: Transaction, rulebook: str) -> int:
    return len(tx.move(_JUDGE_AGAIN, {"rulebook": rulebook, "limit": 2 * BATCH}))


def is_unsettled(tx: Transaction) -> bool:
    """Whether a blocked job is about to be called, without any run having to end first."""
    soon = ((decode(state), left) for state, left in tx.scan(_SOON, {"limit": BATCH}))
    return bool(outdated_rulebooks(tx)) or any(
        isinstance(one, Slots) and one.lines and (one.called or left <= 0) for one, left in soon
    )
