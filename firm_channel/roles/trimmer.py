"""Deletes the messages that are older than the retention."""

from collections.abc import Callable
from functools import partial

from firm_channel.settings import Settings
from firm_channel.store import trim
from firm_channel.store.order import SEQUENCER
from firm_core.database import Database
from firm_core.quantities import microseconds


class Trimmer:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def trim(self, goes_on: Callable[[], bool], older_than: float | None = None) -> int:
        """One whole round. Returns how many messages it deleted."""
        database, within = self._database, self._settings.timeout
        age = self._settings.retention if older_than is None else older_than
        now = database.read(lambda tx: tx.now(), within=within)
        # While nobody listens this is what gives positions, so the next subscriber has few to give.
        SEQUENCER.advance(database, within, goes_on)
        if age is None:
            return 0
        next_batch = partial(trim.next_batch, until=now - microseconds(age))
        deleted = 0
        while goes_on() and (batch := database.read(next_batch, within=within)):
            deleted += database.write(partial(trim.delete, batch=batch), within=within)
        return deleted
