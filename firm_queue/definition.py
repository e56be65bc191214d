"""A function that `@queue.job` has made into a job."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

from msgspec.structs import replace

from firm_core import keys
from firm_core.errors import ConfigurationError
from firm_core.events import check_callback
from firm_core.names import checked_name, name_of
from firm_core.quantities import Duration, interval, switch
from firm_core.signatures import signature_of
from firm_core.text import refuse_unknown
from firm_queue.enqueuer import Enqueuer, Recipe
from firm_queue.intake import Intake
from firm_queue.model.arguments import Arguments
from firm_queue.model.job import LOOP, THREAD, PreparedJob, Ties
from firm_queue.model.limit import Limit, Limits
from firm_queue.model.note import Returned
from firm_queue.model.options import Options
from firm_queue.model.retry import Errors, Retry, error_types, retry_rules
from firm_queue.model.schedule import Plan
from firm_queue.model.semaphore import Rule
from firm_queue.model.timing import Timing
from firm_queue.running.current import RunningJob

_NONE = "[[],{}]"


class JobOptions(TypedDict, total=False):
    name: str
    queue: str
    priority: int
    labels: str | Iterable[str]
    retry: Retry | Sequence[Retry] | int | None
    discard_on: Errors
    on_failure: Callable[[RunningJob, BaseException], object] | None
    limits: Limit | Sequence[Limit] | None
    schedule: Timing | Sequence[Timing] | None
    timeout: Duration | None
    #: Run it in a child process. By default, a `def` job with a timeout does.
    isolated: bool | None
    #: Keep when and where each attempt started, for `Job.runs`.
    record_runs: bool


class JobDefinition[**P, R](Enqueuer[P]):
    """Calling it runs the function here and now, as if it had no decorator."""

    def __init__(self, function: Callable[P, R], options: JobOptions, intake: Intake) -> None:
        check_options(options)
        _check_function(function)
        functools.update_wrapper(self, function, updated=())
        name = checked_name("job name", options["name"] if "name" in options else name_of(function))
        self.function = function
        self.arguments = Arguments(name, function)
        self.returned = Returned(f"The result of {name}", function)
        timeout, isolated = options.get("timeout"), options.get("isolated")
        self.timeout = None if timeout is None else interval("timeout", timeout)
        is_async = inspect.iscoroutinefunction(function)
        by_default = bool(self.timeout) and not is_async
        self.is_isolated = by_default if isolated is None else switch("isolated", isolated)
        self.lane = LOOP if is_async and not self.is_isolated else THREAD
        self.records_runs = switch("record_runs", options.get("record_runs", False))
        self.retry = retry_rules(options.get("retry"))
        self.discard_on = error_types("discard_on", options.get("discard_on", ()))
        self.on_failure = options.get("on_failure")
        if self.on_failure is not None:
            check_callback("on_failure", self.on_failure, "job", "error")
        placing = Options().changed(
            {key: options.get(key) for key in ("queue", "priority", "labels")}
        )
        given = options.get("limits")
        self.limits = None if given is None else Limits(given, name, function)
        super().__init__(Recipe(name, self.lane, self.arguments, intake, placing, self.limits))
        timings = _timings(options.get("schedule"), name, function)
        #: The plan of each of its schedules, by the schedule's name.
        self.plans = {
            key: Plan.text(timing, self._recipe.prepare((), {}, _NONE))
            for key, timing in timings.items()
        }

    def under_its_limits(self, job: PreparedJob) -> PreparedJob:
        """A job that was prepared by an earlier release, with the limits of this one."""
        given = self.arguments.decode(job.arguments)
        labels, caps = self.limits.at_enqueue(*given) if self.limits else ([], ())
        ties = replace(job.ties or Ties(), caps=caps)
        return replace(job, labels=tuple(dict.fromkeys([*job.labels, *labels])), ties=ties)

    def rules_for(self, arguments: str) -> list[Rule]:
        return self.limits.at_start(*self.arguments.decode(arguments)) if self.limits else []

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


def check_options(options: Iterable[str]) -> None:
    refuse_unknown("job option", options, JobOptions.__annotations__)


def _timings(given: Any, name: str, function: Callable[..., object]) -> dict[str, Timing]:
    """Those of a list are named for their times, so that editing the list moves none."""
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(one, Timing) for one in listed):
        raise ConfigurationError(
            f'schedule must be a Cron or an Every, such as Cron("0 9 * * *"), not {given!r:.80}.'
        )
    if listed:
        try:
            signature_of(function).bind()
        except TypeError:
            raise ConfigurationError(
                f"A schedule calls {name} without arguments. Give them defaults, "
                "or pass them with queue.schedule(name, timing, job.prepare(...))."
            ) from None
    if isinstance(given, Timing):
        return {name: given}
    marks = (keys.hashed(repr(one.stored() | {"missed": None}))[:6] for one in listed)
    return {
        checked_name("schedule name", f"{name}#{mark}"): one
        for mark, one in zip(marks, listed, strict=True)
    }


def _check_function(function: object) -> None:
    if not callable(function) or isinstance(function, type):
        raise ConfigurationError(
            f"A job is a function, not {function!r}. To name a job, write @queue.job(name=...)."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigurationError(f"{function!r} is a generator, so a call would not run its body.")
