"""Write what follows from outcomes. For a job that is linked to nothing, there is no statement."""

from collections.abc import Sequence

from firm_core import keys
from firm_core.transactions import Transaction
from firm_queue.model.outcome import Outcome
from firm_queue.store import enqueue, links, notes

_ENDS = frozenset(["finished", "failed", "discarded", "cancelled"])


def conclude(tx: Transaction, outcomes: Sequence[Outcome], *, any_awaited: bool = True) -> bool:
    """Call it after their rows have moved. Returns whether there are links to settle."""
    has_links = any_awaited and links.alert_dependents(
        tx, [one.claim.id for one in outcomes if one.state in _ENDS]
    )
    if special := [one for one in outcomes if (c := one.claim).batch or c.notes or c.sequel]:
        noted = [(one.claim.id, one.claim.notes or {}) for one in special]
        notes.write(tx, [(job, note) for job, some in noted for note in some.values()])
        has_links |= links.count_moves(
            tx, [(one.claim.batch, "claimed", one.state) for one in special if one.claim.batch]
        )
        last = (one.claim for one in special if one.state in ("finished", "failed"))
        if sequels := [claim.sequel for claim in last if claim.sequel]:
            enqueue.unscreened(tx, map(keys.spell, keys.reserve(len(sequels))), sequels)
    return has_links
