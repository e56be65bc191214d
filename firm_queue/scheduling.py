"""Adding, changing and looking at schedules at run time."""

from collections.abc import Callable, Mapping

from firm_core.errors import ConfigurationError
from firm_core.names import checked_name
from firm_core.text import nearest
from firm_core.transactions import Transaction
from firm_queue.errors import BadArguments, ScheduleNotFound
from firm_queue.model.job import PreparedJob
from firm_queue.model.schedule import Plan, Schedule, Task
from firm_queue.model.timing import Timing
from firm_queue.store import schedules

#: The plan of each schedule that this process's code declares, by its name.
Declared = Mapping[str, str]


def setting(
    declared: Declared, name: str, timing: Timing, job: PreparedJob
) -> Callable[[Transaction], Schedule]:
    name = checked_name("schedule name", name)
    if not isinstance(timing, Timing):
        raise ConfigurationError(f"A schedule needs a Cron or an Every, not {timing!r:.80}.")
    if type(job) is not PreparedJob:
        raise BadArguments(f"A schedule takes what `job.prepare(...)` returns, not {job!r:.80}.")
    if job.at is not None or (job.ties and job.ties.after):
        raise ConfigurationError("A scheduled job can have a delay=, but no at= or after=.")
    if name in declared:
        raise _in_code(name)
    plan = Plan.text(timing, job)

    def work(tx: Transaction) -> Schedule:
        task = schedules.hold(tx, Task.new(name, plan, now := tx.now(), in_code=False))
        if task.is_declared:
            raise _in_code(name)
        schedules.save(tx, [task := task.with_plan(plan, now)._replace(in_code=0).running()])
        return task.shown()

    return work


def removing(declared: Declared, name: str) -> Callable[[Transaction], bool]:
    if (name := checked_name("schedule name", name)) in declared:
        raise _in_code(name)

    def work(tx: Transaction) -> bool:
        task = schedules.one(tx, name)
        if task and task.is_declared:
            raise _in_code(name)
        schedules.delete(tx, [task.id] if task else [])
        return task is not None

    return work


def pausing(declared: Declared, name: str, *, paused: bool) -> Callable[[Transaction], Schedule]:
    def work(tx: Transaction) -> Schedule:
        task = schedules.hold(tx, find(tx, declared, name))
        if task.paused != paused:  # the ticks in between are not missed ones
            task = task.counting_from(tx.now())._replace(paused=int(paused), due_at=None)
            # For one in the code, the scheduler knows whether any worker has it.
            schedules.save(tx, [task if task.removed_at else task.running()])
        return task.shown()

    return work


def listed(tx: Transaction, declared: Declared) -> list[Schedule]:
    tasks = {t.name: t for t in schedules.every(tx) if t.name in declared or not t.removed_at}
    for name in declared.keys() - tasks.keys():  # no worker has run it yet
        tasks[name] = Task.new(name, declared[name], tx.now(), in_code=True)
    return [tasks[name].shown() for name in sorted(tasks)]


def find(tx: Transaction, declared: Declared, name: str) -> Task:
    task = schedules.one(tx, name := checked_name("schedule name", name))
    if task and (name in declared or not task.removed_at):
        return task
    if name in declared:
        return Task.new(name, declared[name], tx.now(), in_code=True)
    similar = nearest(name, [*declared, *(one.name for one in schedules.every(tx))])
    advice = f" Did you mean {similar!r}?" if similar and similar != name else ""
    raise ScheduleNotFound(f"No schedule has the name {name!r}.{advice}")


def _in_code(name: str) -> ConfigurationError:
    return ConfigurationError(
        f"The schedule {name!r} is declared in code. Change or remove it there, or pause it."
    )
