"""What an application does, through Django's own interfaces alone."""

from collections.abc import Iterable
from typing import Any

from django.core.cache import cache
from django.core.management import call_command
from django.db import transaction
from django.tasks import task

from benchmarks.ledger import Ledger

__all__ = ["connect", "enqueue_each", "enqueue_many", "fill", "install"]

ledger = Ledger.inherited()


@task
def noop(number: int) -> None:
    ledger.mark(number)


@task
async def async_noop(number: int) -> None:
    ledger.mark(number)


def install() -> None:
    call_command("migrate", verbosity=0)
    call_command("createcachetable", verbosity=0)


def enqueue_each(job: str, numbers: Iterable[int]) -> None:
    for number in numbers:
        {"noop": noop, "async_noop": async_noop}[job].enqueue(number)


enqueue_many = transaction.atomic(enqueue_each)


def connect(url: str) -> Any:
    install()
    return cache


def fill(cache: Any, values: dict[str, str]) -> None:
    cache.set_many(values)
