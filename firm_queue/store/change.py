"""What an operator does to jobs: retry, discard and cancel."""

from collections.abc import Mapping, Sequence

from firm_core.primitives import Expression, Keyed, Move
from firm_core.sql import constant, now
from firm_core.transactions import Transaction
from firm_queue.model.job import State
from firm_queue.schema import EXECUTIONS

Change = Mapping[State, Move]


def _change(sources: Sequence[State], target: State, **values: Expression) -> Change:
    return {
        source: Move(Keyed(EXECUTIONS[source]), EXECUTIONS[target], {"since": now(), **values})
        for source in sources
    }


# In the order of a job's life, so that one which moves on meanwhile is still met.
_WAITING: list[State] = ["scheduled", "ready", "blocked"]

RETRY = _change(
    ["failed", "discarded", "cancelled"],
    "ready",
    due_at=now(),
    attempts=constant(0),
    crashes=constant(0),
)
DISCARD = _change([*_WAITING, "failed"], "discarded")
CANCEL = _change(_WAITING, "cancelled")


def apply(tx: Transaction, moves: Sequence[Move], ids: Sequence[str]) -> int:
    """Returns how many of the jobs were in a state that one of `moves` starts from."""
    return sum(len(tx.move(move, {"keys": ids})) for move in moves)
