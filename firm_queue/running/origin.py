"""How another process can load the queue that this one has, and show that it has."""

import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from firm_queue.runtime import Runtime

_GUARD = re.compile(r"^if __name__ *==", re.MULTILINE)
_CELL = "firm_queue.running.cell"


class Origin(NamedTuple):
    #: As the command line names it.
    app: str
    modules: list[str]


class Likeness(NamedTuple):
    """What must be equal in two processes for a job to run alike in them."""

    database: str
    middleware: list[str]
    hooks: list[str]

    @classmethod
    def of(cls, runtime: Runtime) -> Likeness:
        names = ([getattr(one, "__qualname__", "") for one in some] for some in _around(runtime))
        return cls(runtime.database.connector.shown, *names)


def origin_of(runtime: Runtime) -> Origin | None:
    if runtime.queue._app:
        return Origin(runtime.queue._app, [])
    jobs = [job.function for job in list(runtime.definitions.values()) if job.is_isolated]
    middleware, hooks = _around(runtime)
    homes = {
        name: module
        for function in (*middleware, *hooks, *jobs)
        if "<locals>" not in getattr(function, "__qualname__", "<locals>")
        and (module := inspect.getmodule(function))
        and (name := _import_name(module))
    }
    for name, module in homes.items():
        for attribute, value in vars(module).items():
            if value is runtime.queue:
                return Origin(f"{name}:{attribute}", list(homes))
    return None


def is_in_a_cell() -> bool:
    """An application that starts workers as it is imported must not start them there."""
    spec = getattr(sys.modules["__main__"], "__spec__", None)
    return spec is not None and spec.name == _CELL


def _around(runtime: Runtime) -> tuple[list[Callable[..., Any]], list[Callable[..., Any]]]:
    return [*runtime.middleware.on_run], [*runtime.events.hooks_for("worker_started")]


def _import_name(module: ModuleType) -> str | None:
    if module.__name__ != "__main__":
        return module.__name__ if module.__spec__ else None
    with suppress(OSError, TypeError):  # it has no file
        # Importing a script without the usual guard would do all its work a second time.
        if _GUARD.search(inspect.getsource(module)):
            return module.__spec__.name if module.__spec__ else module.__file__
    return None
