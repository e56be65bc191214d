"""One of Django's `DATABASES`, as our own connections reach it."""

import re
from typing import Any

from sqlalchemy import URL

from firm_core.errors import ConfigurationError
from firm_core.urls import Location, locate

#: The `OPTIONS` that are Django's own, or that our guarantees decide. The rest go to the driver.
_NOT_PASSED = (
    *("assume_role", "isolation_level", "pool", "server_side_binding", "cursor_factory"),
    *("prepare_threshold", "client_encoding", "charset", "collation", "autocommit", "conv"),
)


def location_of(connection: Any) -> Location:
    given, source = connection.settings_dict, f"Django's DATABASES[{connection.alias!r}]"
    if connection.vendor == "sqlite":
        path = str(given["NAME"])
        if path.startswith("file:"):
            return locate(f"sqlite:///{path}{'&' if '?' in path else '?'}uri=true", source)
        return locate(URL.create("sqlite+pysqlite", database=path), source)
    if connection.vendor not in ("postgresql", "mysql"):
        raise ConfigurationError(
            f"firm needs SQLite, PostgreSQL or MySQL/MariaDB, and {source} is none of them."
        )
    arguments = {key: value for key, value in given["OPTIONS"].items() if key not in _NOT_PASSED}
    if role := given["OPTIONS"].get("assume_role"):
        escaped = re.sub(r"[\s\\]", r"\\\g<0>", role)
        arguments["options"] = f"{arguments.get('options', '')} -c role={escaped}".strip()
    query = {name: str(given[name.upper()]) for name in ("host", "port") if given[name.upper()]}
    url = URL.create(
        f"{connection.vendor}+{connection.Database.__name__.lower()}",
        given["USER"] or None,
        given["PASSWORD"] or None,
        database=given["NAME"] or "unnamed",
    )
    if "," in query.get("host", ""):
        url = url.set(query=query)
    else:
        url = url.set(host=query.get("host"), port=int(query["port"]) if "port" in query else None)
    if connection.vendor == "postgresql" and given.get("DISABLE_SERVER_SIDE_CURSORS"):
        url = url.update_query_dict({"pgbouncer": "true"})  # which is what that setting is for
    url = locate(url, source).url
    # Without a NAME, a service or an option file has it.
    return Location(url if given["NAME"] else url._replace(database=None), source, arguments)
