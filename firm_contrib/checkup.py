"""What `firm doctor` finds out."""

import dataclasses
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from firm_contrib.packages import Found
from firm_core import settings as settings_reader
from firm_core.database import Database
from firm_core.errors import FirmError
from firm_core.text import counted, spoken
from firm_dashboard.settings import Settings as DashboardSettings
from firm_queue import Queue

_MOST_SKEW = 5


class Checkup:
    def __init__(self, found: list[Found]) -> None:
        self._found = found
        self._problems: list[str] = []

    def report(self) -> dict[str, Any]:
        by_place = defaultdict(list)
        for one in self._found:
            for database in one.source._databases:
                by_place[database.connector.shown].append((one, database))
            self._problems += settings_reader.strays(type(one.source.settings))
        settings = {_title(one): _of(one) for one in self._found}
        self._problems += settings_reader.strays(DashboardSettings)
        try:
            settings["dashboard"] = settings_reader.read(DashboardSettings, {})
        except FirmError as error:
            self._problems.append(str(error))
        return {
            "databases": [self._database(users) for users in by_place.values()],
            "settings": {title: _rows(some) for title, some in settings.items()},
            "problems": list(dict.fromkeys(self._problems)),
        }

    def _database(self, users: list[tuple[Found, Database]]) -> dict[str, object]:
        connector = users[0][1].connector
        facts: dict[str, object] = {"database": connector.shown, "from": connector.source}
        if connector.dialect.embedded and not Path(connector.url.database or "").exists():
            self._problems.append(f"{connector.shown} does not exist yet. Run `firm migrate`.")
            return facts
        try:
            users[0][1].describe()  # so that connecting does not count as a difference of clocks
            server, moment = users[0][1].describe()
            skew = abs(moment / 1e6 - time.time())
            facts["server"] = server.version
            ready = [pair for pair in users if self._is_migrated(*pair, facts)]
            needed, words = self._connections(ready)
        except FirmError as error:
            self._problems.append(str(error))
            return facts
        self._problems += server.complaints
        if not any(one.is_in_use for one, _ in users):
            self._problems.append(f"{connector.shown} has no tables of firm's. Run `firm migrate`.")
        if skew > _MOST_SKEW:
            self._problems.append(f"This host's clock is {spoken(skew)} off the database's.")
        facts["connections needed"] = f"at most {needed:,}: {words}" if needed else "none"
        if server.allowed is not None:
            facts["connections allowed"] = (
                f"{server.allowed:,}, of which {server.in_use:,} are open"
            )
            if needed > server.allowed:
                self._problems.append(
                    f"firm may open {needed:,} connections, and {connector.shown} allows "
                    f"{server.allowed:,}. Lower pool_size, raise that limit, or use a pooler."
                )
        return facts

    def _is_migrated(self, one: Found, database: Database, facts: dict[str, object]) -> bool:
        name, pending = f"{one.package} tables", database.pending_migrations()
        if not pending:
            facts[name] = f"up to date ({database.migrations.revisions()[-1]})"
        elif not one.is_in_use:
            facts[name] = "none"
        else:
            facts[name] = f"need {', '.join(pending)}"
            self._problems.append(f"The {name} are missing or out of date. Run `firm migrate`.")
        return not pending

    def _connections(self, ready: list[tuple[Found, Database]]) -> tuple[int, str]:
        """With one process of the application. A listener has a connection of its own."""
        each = sum(database.pool.size + (one.package == "channel") for one, database in ready)
        needed, words = each, f"{each} for each process of yours"
        for queue in (one.source for one, _ in ready if one.package == "queue"):
            workers, supervisors = self._workers(queue)
            size = queue.settings.connections(working=True) + 1
            needed += workers * size + supervisors * _OF_A_SUPERVISOR
            words += f", {size} for each of {counted(workers, 'worker')}"
            words += f", {_OF_A_SUPERVISOR} for each of {counted(supervisors, 'supervisor')}"
        return needed, words

    def _workers(self, queue: Queue) -> tuple[int, int]:
        """How many there are or are to be, and on how many hosts."""
        workers = queue.workers()
        self._problems += [
            f"Worker {one.id} (pid {one.pid} on {one.hostname}) is stale: it was last heard at "
            f"{one.heartbeat_at:%Y-%m-%d %H:%M:%S}Z. Any worker that starts recovers its jobs."
            for one in workers
            if one.stale
        ]
        hosts = [one.hostname for one in workers if not one.stale]
        return max(len(hosts), queue.settings.processes), max(len(set(hosts)), 1)


#: The dispatcher, the scheduler, the roll call, and the writing of figures.
_OF_A_SUPERVISOR = 4


def _title(one: Found) -> str:
    return f"cache {one.source.namespace}" if one.package == "cache" else one.package


def _of(one: Found) -> Any:
    """What `packages` has chosen for an object of its own making is nobody's setting."""
    settings = one.source.settings
    return settings if one.is_declared else settings_reader.read(type(settings), {})


def _rows(settings: Any) -> list[dict[str, object]]:
    sources = settings_reader.sources_of(settings)
    rows: list[dict[str, object]] = []
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if not field.repr:
            value = "(hidden)" if value else None
        elif isinstance(value, tuple):
            value = (":" if field.name == "probes" else ";").join(
                str(getattr(part, "text", part)) for part in value
            )
        shown = f"{value:.12g}" if isinstance(value, float) else str(value)
        shown = shown.lower() if value is None or isinstance(value, bool) else shown
        rows.append(
            {"setting": field.name, "value": shown, "from": sources.get(field.name, "default")}
        )
    return rows
