"""Write what became of claimed jobs. Only the owner of a claim can."""

import json
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from firm_core import keys
from firm_core.primitives import Keyed, Move
from firm_core.quantities import microseconds
from firm_core.sql import constant, now, param
from firm_core.statements import Params, Row
from firm_core.transactions import Transaction
from firm_queue.model.outcome import Outcome, fated
from firm_queue.schema import EXECUTIONS, claimed, failures, finished, limited

_OWNED = Keyed(claimed, claimed.c.process_id == param("worker_id", claimed.c.process_id))
_FINISH = Move(
    _OWNED,
    finished,
    {"attempts": claimed.c.attempts + constant(1), "crashes": constant(0), "since": now()},
)
_LET_GO = Move(_OWNED, None, returning=[claimed.c.fate])


def record(tx: Transaction, worker_id: str, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Returns the outcomes that were written. The caller has locked the worker's row."""
    done = [outcome for outcome in outcomes if outcome.state == "finished"]
    others = [outcome for outcome in outcomes if outcome.state != "finished"]
    if done:
        tx.transfer(_FINISH, _params(worker_id, done))
    if others:
        fates: dict[str, int] = dict(tx.move(_LET_GO, _params(worker_id, others)))
        others = [fated(one, fates[one.claim.id]) for one in others if one.claim.id in fates]
        place(tx, others)
    return done + others


def place(tx: Transaction, outcomes: Sequence[Outcome]) -> None:
    """Put jobs that have left their execution table where their outcomes say."""
    if not outcomes:
        return
    moment = tx.now()
    executions: dict[sa.Table, list[Row]] = defaultdict(list)
    failure_rows: list[Row] = []
    for outcome in outcomes:
        claim, report = outcome.claim, outcome.report
        due = claim.due_at if outcome.delay is None else moment + microseconds(outcome.delay)
        # A run that came to an end spends an attempt if it failed, and clears any suspicion.
        attempts = claim.attempts + bool((report and outcome.ended) or outcome.state == "finished")
        crashes = 0 if outcome.ended else claim.crashes
        row: Row = (
            claim.id,
            claim.queue,
            claim.priority,
            claim.lane,
            due,
            attempts,
            crashes,
            moment,
        )
        if outcome.waits_at:
            executions[limited].append(row + outcome.waits_at)
        else:
            extra = (claim.name,) if outcome.state == "blocked" else ()
            executions[EXECUTIONS[outcome.state]].append(row + extra)
        if report:
            # As ASCII JSON: text that the database's encoding lacks would fail the whole exchange.
            text = (report.error, json.dumps(report.message), json.dumps(report.traceback))
            failure_rows.append((claim.id, keys.new_key(), moment, claim.attempts + 1, *text))
    for table, rows in executions.items():
        tx.insert_many(table, rows)
    tx.insert_many(failures, failure_rows)


def _params(worker_id: str, outcomes: list[Outcome]) -> Params:
    return {"worker_id": worker_id, "keys": [outcome.claim.id for outcome in outcomes]}
