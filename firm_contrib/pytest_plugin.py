"""The `firm` fixture. pytest loads this module in every run, so it imports nothing until asked."""

import gc
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from firm_contrib.testing import Harness

_seen: weakref.WeakSet[Any] = weakref.WeakSet()


@pytest.fixture
def firm_url() -> Any:
    """A new SQLite file. Override it to name your tests' own database, whose `firm_` rows go."""
    return None


@pytest.fixture
def firm(
    firm_url: Any, tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Harness]:
    """Moves every `Queue`, `Cache`, `Channel` and `AuditLog` to an empty database for the test."""
    from firm_contrib.packages import FIXTURE
    from firm_contrib.testing import Harness
    from firm_core.urls import locate

    given = getattr(firm_url, "url", firm_url)  # an engine's
    location = locate(given or tmp_path_factory.mktemp("firm") / "firm.db", FIXTURE)
    monkeypatch.setenv("FIRM_DATABASE_URL", location.url.render_as_string(hide_password=False))
    with ExitStack() as stack:
        for source in _movable():
            stack.callback(source._move_to, *(database.target for database in source._databases))
            source._move_to(location)
        if given:
            _empty(location)
        yield stack.enter_context(Harness())


def _movable() -> list[Any]:
    """Django's objects stay, as they follow its test database."""
    from firm_core.frameworks import INSTANCES

    if any(one not in _seen for one in INSTANCES):
        gc.collect()  # those that an earlier test made would run this one's jobs with its code
        _seen.update(INSTANCES)
    return [one for one in INSTANCES if not one._databases[0].framework]


def _empty(location: Any) -> None:
    from firm_contrib import packages, tables
    from firm_core.frameworks import INSTANCES

    for kind in packages.kinds().values():
        INSTANCES.discard(source := kind(location))
        tables.empty(source)
        source.close()
