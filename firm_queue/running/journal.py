"""What a run remembers of its notes and its own commit, and how it writes while its claim holds."""

from collections.abc import Callable
from functools import partial

from firm_core.borrowed import Conn
from firm_core.lent import Lent
from firm_core.transactions import Transaction
from firm_queue.errors import Interrupted
from firm_queue.model.note import Kind
from firm_queue.model.outcome import Claim
from firm_queue.running.host import heed_stop, host_of
from firm_queue.store import notes


class Journal:
    """What earlier runs have saved, and what this one has done. It does not hold its claim."""

    def __init__(self) -> None:
        self.saved: dict[tuple[Kind, str], str] | None = None
        self.passed: set[str] = set()
        #: Cursors that were last written in a caller's transaction, which may have rolled back.
        self.unsure: set[str] = set()
        self.has_committed = False
        #: Its transaction, while that is open.
        self.lent: Callable[[], Lent | None] = lambda: None

    @staticmethod
    def of(claim: Claim) -> Journal:
        journal: Journal = claim.journal or Journal()
        claim.journal = journal
        return journal


def load(claim: Claim) -> dict[tuple[Kind, str], str]:
    journal = Journal.of(claim)
    if journal.saved is None:
        found = host_of(claim).database.read(partial(notes.of_jobs, ids=[claim.id]))
        journal.saved = {(one.kind, one.name): one.value for one in found.get(claim.id, ())}
    return journal.saved


async def aload(claim: Claim) -> None:
    if Journal.of(claim).saved is None:
        await host_of(claim).database.offload(load, claim)


class HeldWrite:
    """`work` returns False if the claim is gone. Raising then rolls the caller's writes back."""

    def __init__(self, claim: Claim, work: Callable[[Transaction], bool]) -> None:
        heed_stop(claim)
        self._database = host_of(claim).database
        self._work = work

    def run(self, conn: Conn) -> None:
        self._end(self._database.write(self._work, conn=conn))

    async def arun(self, conn: Conn) -> None:
        self._end(await self._database.awrite(self._work, conn=conn))

    def _end(self, is_held: bool) -> None:
        if not is_held:
            raise Interrupted
