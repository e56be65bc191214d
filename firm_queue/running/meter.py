"""Adds up recorded outcomes, and writes the sums now and then, outside the worker's own loop."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from operator import add
from time import monotonic

from firm_core.chores import Chore
from firm_core.database import Database
from firm_core.errors import DatabaseError
from firm_core.owned import Mode
from firm_core.transactions import Transaction
from firm_queue.model.outcome import Outcome
from firm_queue.store import activity

_INTERVAL = 2
_PATIENCE = 2

#: Runs, finished, failed, retried; and the sums of the times when they were due, began and ended.
_Sums = dict[tuple[str, str], Sequence[float]]


class Meter:
    """The figures are for charts. A crash or an outage loses those that have not been written."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._sums: _Sums = {}
        self._chore = Chore("meter", self._tick)
        self._closing = threading.Event()

    def add(self, outcomes: Sequence[Outcome]) -> None:
        groups = defaultdict(list)
        for outcome in outcomes:
            if outcome.ended or outcome.state == "failed":
                groups[outcome.claim.queue, outcome.claim.name].append(outcome)
        if groups:
            with self._lock:
                for key, some in groups.items():
                    self._sums[key] = list(
                        map(add, self._sums.get(key, (0,) * 7), _sums_of(some), strict=True)
                    )
            self._chore.ask()

    def close(self) -> None:
        self._closing.set()
        self._chore.wait(2 * _PATIENCE)

    def _tick(self) -> None:
        self._closing.wait(_INTERVAL)
        with self._lock:
            sums, self._sums = self._sums, {}
        if sums:
            with suppress(DatabaseError):  # the roles meet the same trouble, and report it
                self._database.write(partial(_write, sums=sums), mode=Mode.ONCE, within=_PATIENCE)


def _sums_of(outcomes: list[Outcome]) -> Sequence[float]:
    others = [one for one in outcomes if one.state != "finished"]
    runs = [one for one in outcomes if one.ended] if others else outcomes
    return (
        len(runs),
        len(outcomes) - len(others),
        sum(one.state == "failed" for one in others),
        sum(bool(one.report) and one.delay is not None for one in others),
        sum([one.claim.due_at for one in runs]),
        sum([one.started for one in runs]),
        sum([one.ended for one in runs]),
    )


def _write(tx: Transaction, sums: _Sums) -> None:
    moment, now = tx.now(), monotonic()
    figures = {}
    for key, (runs, *counts, due, started, ended) in sums.items():
        # Due times are on the database's clock, and the others on ours.
        waited = (runs * moment - due) / 1e6 - (runs * now - started)
        times = (max(waited, 0) * 1000, (ended - started) * 1000)
        figures[key] = [round(figure) for figure in (runs, *counts, *times)]
    activity.count(tx, moment, figures)
