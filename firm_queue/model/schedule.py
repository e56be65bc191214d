"""A schedule as it is stored and shown, and the decisions about it."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, takewhile
from typing import Any, NamedTuple

import msgspec

from firm_core import keys
from firm_core.quantities import from_moment
from firm_queue.model.job import PreparedJob
from firm_queue.model.timing import Timing, restored

#: The most jobs that one schedule makes in one transaction.
MOST_TICKS = 100
#: A tick is missed if it is the first of these late and passed before the scheduler started, or
#: the second of these late in any case.
_A_LITTLE, _A_LOT = 1_000_000, 10_000_000
#: How long a schedule is kept whose whole module no worker has. Its application may just be down.
_KEEP_STRANGERS = 30 * 86400 * 10**6


@dataclass(frozen=True)
class Schedule:
    """A snapshot."""

    name: str
    #: A `Cron` or an `Every`.
    timing: Timing
    job_name: str
    #: Whether `@queue.job(schedule=...)` declares it.
    in_code: bool
    paused: bool
    #: None while it is paused. In the past while no scheduler runs.
    next_run: datetime | None
    last_run: datetime | None
    last_job: str | None


class Plan(msgspec.Struct, frozen=True):
    timing: dict[str, Any]
    job: PreparedJob

    @staticmethod
    def text(timing: Timing, job: PreparedJob) -> str:
        return msgspec.json.encode(Plan(timing.stored(), job)).decode()


_decode = msgspec.json.Decoder(Plan).decode


@functools.lru_cache(maxsize=256)
def _timing(items: tuple[tuple[str, Any], ...]) -> Timing:
    return restored(dict(items))


class Task(NamedTuple):
    """A row of `recurring_tasks`."""

    id: str
    name: str
    plan: str
    in_code: int
    paused: int
    next_run: int
    due_at: int | None = None
    removed_at: int | None = None
    last_run: int | None = None
    last_job: str | None = None

    @staticmethod
    def key(name: str) -> str:
        return keys.hashed("schedule", name)

    @classmethod
    def new(cls, name: str, plan: str, now: int, *, in_code: bool) -> Task:
        return cls(cls.key(name), name, plan, int(in_code), 0, 0).counting_from(now)

    @property
    def timing(self) -> Timing:
        return _timing(tuple(_decode(self.plan).timing.items()))

    @property
    def job(self) -> PreparedJob:
        return _decode(self.plan).job

    @property
    def is_declared(self) -> bool:
        """By the code of the last workers that ran."""
        return bool(self.in_code) and self.removed_at is None

    def key_of_tick(self, tick: int) -> str:
        """In code it goes by the job, so that a deploy which renames a schedule doubles no tick."""
        return keys.hashed(*(("job", self.job.name) if self.in_code else (self.id,)), str(tick))

    def counting_from(self, now: int) -> Task:
        return self._replace(next_run=next(self.timing.moments(now)))

    def with_plan(self, plan: str, now: int) -> Task:
        """A tick that is due stays so, if the new plan has it too."""
        changed = self._replace(plan=plan)
        is_kept = self.next_run <= now and self.next_run == next(
            changed.timing.moments(self.next_run - 1)
        )
        return changed if is_kept else changed.counting_from(now)

    def running(self) -> Task:
        return self._replace(due_at=None if self.paused else self.next_run, removed_at=None)

    def due(self, now: int, watching_since: int) -> tuple[list[int], int]:
        """The ticks to run now, and the one that comes next."""
        timing, late = self.timing, now - self.next_run
        is_missed = late > _A_LOT or (late > _A_LITTLE and self.next_run < watching_since)
        if is_missed and timing.missed != "all":
            last = timing.latest(self.next_run, now)
            runs = timing.missed == "last" or now - last <= _A_LITTLE
            return [last] if runs else [], next(timing.moments(last))
        later = takewhile(lambda tick: tick <= now, timing.moments(self.next_run))
        ticks = [self.next_run, *islice(later, MOST_TICKS - 1)]
        return ticks, next(timing.moments(ticks[-1]))

    def shown(self) -> Schedule:
        return Schedule(
            self.name,
            self.timing,
            self.job.name,
            bool(self.in_code),
            bool(self.paused),
            None if self.paused else from_moment(self.next_run),
            None if self.last_run is None else from_moment(self.last_run),
            self.last_job,
        )


class Code(NamedTuple):
    """What one live worker runs."""

    job_names: Collection[str]
    #: The plan of each schedule, by its name.
    schedules: Mapping[str, str]


def reconciled(
    tasks: Iterable[Task], workers: Sequence[Code], now: int, grace: int
) -> dict[str, Task | None]:
    """What each task becomes, given the live workers from oldest to newest. None deletes it.

    Every scheduler comes to the same result. A plan stays while any worker still has it, so in a
    rolling deploy it changes once, as the last old worker leaves.
    """
    plans: dict[str, list[str]] = {}
    for worker in workers:
        for name, plan in worker.schedules.items():
            plans.setdefault(name, []).append(plan)
    modules = {_module(name) for worker in workers for name in worker.job_names}
    result: dict[str, Task | None] = {}
    for task in tasks:
        if declared := plans.pop(task.name, None):
            kept = task if task.plan in declared else task.with_plan(declared[-1], now)
            result[task.id] = kept._replace(in_code=1).running()
        elif task.in_code:
            since = task.removed_at or (now if workers else None)
            patience = grace if _module(task.job.name) in modules else _KEEP_STRANGERS
            is_gone = since is not None and now - since > patience
            result[task.id] = None if is_gone else task._replace(due_at=None, removed_at=since)
    for name, declared in plans.items():
        result[Task.key(name)] = Task.new(name, declared[-1], now, in_code=True).running()
    return result


def _module(job_name: str) -> str:
    return job_name.rpartition(".")[0] or job_name
