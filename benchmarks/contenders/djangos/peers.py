"""django-tasks-db, and Django's own DatabaseCache."""

from django.core.management import call_command

from benchmarks.contenders.djangos.site import configure

configure(
    "django_tasks_db",
    "django_tasks_db.DatabaseBackend",
    {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "cache",
        "OPTIONS": {"MAX_ENTRIES": 10**7},
    },
)

from django_tasks_db.models import DBTaskResult  # noqa: E402

from benchmarks.contenders.djangos.tasks import *  # noqa: E402, F403


def drain(numbers: range) -> None:
    call_command("db_worker", "--batch", "--interval=0", "--no-startup-delay", verbosity=0)


def finished() -> int:
    return DBTaskResult.objects.filter(status="SUCCESSFUL").count()
