"""A function that `@queue.job` has made into a job."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar

from firm_core.errors import ConfigurationError
from firm_core.events import check_callback
from firm_core.modules import import_path
from firm_core.text import unknown
from firm_queue.enqueuer import Enqueuer, Recipe
from firm_queue.intake import Intake
from firm_queue.model.arguments import Arguments
from firm_queue.model.job import LOOP, THREAD
from firm_queue.model.names import checked_name
from firm_queue.model.options import Options
from firm_queue.model.retry import Errors, Retry, error_types, retry_rules
from firm_queue.running.current import RunningJob

P = ParamSpec("P")
R = TypeVar("R")


class JobOptions(TypedDict, total=False):
    name: str
    queue: str
    priority: int
    labels: str | Iterable[str]
    retry: Retry | Sequence[Retry] | int | None
    discard_on: Errors
    on_failure: Callable[[RunningJob, BaseException], object] | None


class JobDefinition(Enqueuer[P], Generic[P, R]):
    """Calling it runs the function here and now, as if it had no decorator."""

    def __init__(self, function: Callable[P, R], options: JobOptions, intake: Intake) -> None:
        check_options(options)
        _check_function(function)
        functools.update_wrapper(self, function, updated=())
        name = checked_name(
            "job name", options["name"] if "name" in options else _name_of(function)
        )
        self.function = function
        self.arguments = Arguments(name, function)
        self.lane = LOOP if inspect.iscoroutinefunction(function) else THREAD
        self.retry = retry_rules(options.get("retry"))
        self.discard_on = error_types("discard_on", options.get("discard_on", ()))
        self.on_failure = options.get("on_failure")
        if self.on_failure is not None:
            check_callback("on_failure", self.on_failure, "job", "error")
        placing = Options().changed(
            {key: options.get(key) for key in ("queue", "priority", "labels")}
        )
        super().__init__(Recipe(name, self.lane, self.arguments, intake, placing))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def supersedes(self, other: "JobDefinition[..., Any]") -> bool:
        """Whether this is `other` defined anew: by a reload, or a script that is imported too."""
        new, old = (
            getattr(inspect.unwrap(one.function), "__code__", None) for one in (self, other)
        )
        # One code object behind two functions means a factory, whose closures are different jobs.
        return (
            new is not None
            and old is not None
            and new is not old
            and self.function.__qualname__ == other.function.__qualname__
            and _module_of(self.function) == _module_of(other.function)
        )


def check_options(options: Iterable[str]) -> None:
    for option in options:
        if option not in JobOptions.__annotations__:
            raise unknown("job option", option, JobOptions.__annotations__)


def _check_function(function: object) -> None:
    if not callable(function) or isinstance(function, type):
        raise ConfigurationError(
            f"A job is a function, not {function!r}. To name a job, write @queue.job(name=...)."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigurationError(f"{function!r} is a generator, so a call would not run its body.")


def _name_of(function: Callable[..., Any]) -> str:
    qualified = getattr(function, "__qualname__", "<lambda>")
    if qualified.endswith("<lambda>"):
        raise ConfigurationError(f"{function!r} has no name of its own. Give it one with name=.")
    return f"{_module_of(function)}.{qualified}"


def _module_of(function: Callable[..., Any]) -> str:
    """A script's jobs get the name under which a worker would import them."""
    module = sys.modules.get(function.__module__)
    if function.__module__ not in ("__main__", "__mp_main__") or module is None:
        return function.__module__
    if module.__spec__:
        return module.__spec__.name
    return import_path(Path(getattr(module, "__file__", "__main__")))[1]
