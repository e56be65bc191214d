"""A job whose writes and whose end are one commit."""

import weakref
from typing import NamedTuple

from firm_core.borrowed import Conn
from firm_core.errors import ConfigurationError
from firm_core.lending import Connection
from firm_core.lent import Lent
from firm_core.transactions import Transaction
from firm_queue.model.outcome import Claim
from firm_queue.running.host import heed_stop, host_of
from firm_queue.running.journal import HeldWrite, Journal
from firm_queue.store import fates


def finish(claim: Claim, conn: Conn) -> None:
    _last_write(claim, conn).run(conn)


async def afinish(claim: Claim, conn: Conn) -> None:
    await _last_write(claim, conn).arun(conn)


def transaction(claim: Claim) -> Lent:
    journal = Journal.of(claim)
    if journal.has_committed or ((other := journal.lent()) and other.is_open):
        raise _second_commit()
    lent = Lent(host_of(claim).database.lender, _Borrower(claim))
    journal.lent = weakref.ref(lent)
    return lent


def abort(claim: Claim) -> None:
    """End the job's transaction, if it is in one."""
    if claim.journal and (lent := claim.journal.lent()):
        lent.abort()


class _Borrower(NamedTuple):
    claim: Claim

    def heed(self) -> None:
        heed_stop(self.claim)

    def write_last(self, conn: Connection) -> None:
        finish(self.claim, conn)

    def committed(self) -> None:
        Journal.of(self.claim).has_committed = True


def _second_commit() -> ConfigurationError:
    return ConfigurationError(
        "A job has one transaction() or finish(), whose commit finishes it. "
        "For several transactions, use a cursor and advance(..., conn=)."
    )


def _last_write(claim: Claim, conn: Conn) -> HeldWrite:
    if conn is None:
        raise ConfigurationError("finish needs the conn= whose transaction it is to join.")

    def work(tx: Transaction) -> bool:
        job = (tx, claim.id, host_of(claim).worker_id)
        if not (is_ours := fates.commit(*job)) and fates.has_committed(*job):
            raise _second_commit()
        return is_ours

    return HeldWrite(claim, work)
