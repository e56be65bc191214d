"""The project that both sides share. A contender calls `configure` before it imports `tasks`."""

import os
from urllib.parse import urlsplit

import django
from django.conf import settings


def configure(app: str, tasks: str, cache: dict[str, object]) -> None:
    url = urlsplit(os.environ["BENCH_URL"])
    database = {
        "ENGINE": f"django.db.backends.{url.scheme.replace('sqlite', 'sqlite3')}",
        "NAME": url.path[1:],
        "USER": url.username or "",
        "PASSWORD": url.password or "",
        "HOST": url.hostname or "",
        "PORT": url.port or "",
        "CONN_MAX_AGE": None,
    }
    if url.scheme == "sqlite":
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
        database["OPTIONS"] = {"init_command": pragmas, "transaction_mode": "EXCLUSIVE"}
    settings.configure(
        INSTALLED_APPS=[app],
        DATABASES={"default": database},
        TASKS={"default": {"BACKEND": tasks}},
        CACHES={"default": {"TIMEOUT": 3600, **cache}},
    )
    django.setup()
