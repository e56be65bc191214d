"""Deletes the oldest events, having checked them and recorded that it will."""

from collections.abc import Callable, Iterator
from functools import partial

from firm_audit.errors import Tampered
from firm_audit.model.event import PRUNED, Row
from firm_audit.reader import PAGE, Progress, Reader
from firm_audit.recorder import Recorder
from firm_audit.roles.sealer import Sealer
from firm_audit.settings import Settings
from firm_audit.store import prune, record
from firm_audit.store.order import SEQUENCER
from firm_audit.walk import LATE, Walk
from firm_core import keys
from firm_core.database import Database
from firm_core.quantities import from_moment, microseconds


class Pruner:
    def __init__(
        self, database: Database, recorder: Recorder, sealer: Sealer, settings: Settings
    ) -> None:
        self._recorder = recorder
        self._sealer = sealer
        self._settings = settings
        self._reader = Reader(partial(database.read, within=settings.timeout))
        self._write = partial(database.write, within=settings.timeout)

    def prune_if_due(self, goes_on: Callable[[], bool]) -> int:
        """Each prune is an event. Waiting for a backlog keeps that to one an interval, in all."""
        if (age := self._settings.retention) is None:
            return 0
        overdue = self._ago(age + self._settings.prune_interval)
        if (oldest := self._reader.run(prune.oldest)) is None or oldest > overdue:
            return 0
        return self.prune(age, goes_on, lambda done, total: None)

    def prune(
        self, age: float, goes_on: Callable[[], bool], progress: Progress, *, force: bool = False
    ) -> int:
        """Returns how many events it deleted. It can be stopped at any point."""
        until = self._ago(age)
        young = keys.first_key_at(until + LATE)
        self._sealer.seal(goes_on)
        sealed = self._sealer.head().position
        start = through = self._reader.run(SEQUENCER.trimmed)
        found = None
        try:
            for row in self._candidates(start, sealed, force):
                if row.created_at > until:
                    break
                if row.uid >= young and not force:
                    problem = f"{row.label} is dated long before its writer's signed clock."
                    raise Tampered(problem, row.position)
                through = row.position or through
                if through % PAGE == 0:
                    progress(through - start, 2 * (sealed - start))
                    if not goes_on():
                        break
        except Tampered as tampered:
            found = tampered
        deleted = 0
        if through > start:
            self._announce({"through": through, "until": from_moment(until), "forced": force})
            deleted = self._delete(start, through, goes_on, progress)
        if found:
            advice = "Pruning stops there, to keep the evidence, unless it is forced."
            raise Tampered(f"{found} {advice}", found.position)
        return deleted

    def _candidates(self, after: int, sealed: int, force: bool) -> Iterator[Row]:
        if force:
            return self._reader.by_position(after, sealed)
        walk = Walk(self._reader, self._recorder.keyring)
        walk.start()
        return walk.sealed(sealed)

    def _announce(self, data: dict[str, object]) -> None:
        """Sealed at once, so the chain has a link that the prune leaves."""
        self._write(partial(record.one, draft=self._recorder.own_draft(PRUNED, data)))
        self._sealer.seal(lambda: True)

    def _delete(
        self, start: int, through: int, goes_on: Callable[[], bool], progress: Progress
    ) -> int:
        deleted, mark, length = 0, start, through - start
        while mark < through:
            count, mark = self._write(partial(prune.some, through=through))
            deleted += count
            progress(length + mark - start, 2 * length)
            if not goes_on():
                break
        return deleted

    def _ago(self, age: float) -> int:
        return self._reader.run(lambda tx: tx.now()) - microseconds(age)
