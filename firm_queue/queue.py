"""The one object that an application holds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

from firm_core import settings as settings_reader
from firm_core.borrowed import Conn
from firm_core.connector import Target
from firm_core.database import Database
from firm_core.errors import ConfigurationError
from firm_core.events import Events, Hook, check_callback
from firm_core.frameworks import INSTANCES
from firm_core.names import checked_name, supersedes
from firm_core.offloading import Offloader, twin
from firm_core.quantities import Duration, count, page_size
from firm_core.urls import Location
from firm_queue import operations, scheduling
from firm_queue.definition import JobDefinition, JobOptions, check_options
from firm_queue.enqueuer import Enqueuer, Recipe
from firm_queue.events import LEVELS
from firm_queue.intake import Intake
from firm_queue.middleware import Middleware
from firm_queue.migrations import MIGRATIONS
from firm_queue.model.arguments import Arguments
from firm_queue.model.batch import Batch, BatchOptions
from firm_queue.model.job import UNSORTED, Job, PreparedJob, State
from firm_queue.model.names import checked_queue
from firm_queue.model.overview import Activity, FailureGroup, LimitInfo, QueueInfo, WorkerInfo
from firm_queue.model.schedule import Schedule
from firm_queue.model.timing import Timing
from firm_queue.operations import Filters, Jobs
from firm_queue.outbox.deliveries import Deliveries
from firm_queue.outbox.outbox import Outbox
from firm_queue.running.embedded import Running
from firm_queue.runtime import Runtime, job_of, parameters_of, plans_of
from firm_queue.settings import Settings
from firm_queue.store import activity as stored_activity
from firm_queue.store import census, change, pause, register, signatures
from firm_queue.waits import Waits

_SUPERVISORS_SETTINGS = ("processes", "max_jobs", "max_memory", "probes")
_CONSTRUCTORS_SETTINGS = ("timeout", "pool_size", "notify")


class Queue:
    """Jobs in your own database. Thread-safe, safe across a fork, and unconnected until used.

    `database` is a URL or an `Engine`. Without one it is `FIRM_DATABASE_URL`, then `DATABASE_URL`,
    then `sqlite:///firm.db`. `on_error` hears of errors that have no caller to be raised to.
    """

    def __init__(
        self,
        database: Target = None,
        *,
        on_error: Callable[[BaseException], object] | None = None,
        **settings: object,
    ) -> None:
        self._given = settings
        self.settings = settings_reader.read(Settings, settings, beside=("database", "on_error"))
        self._events = Events("firm.queue", LEVELS, on_error)
        self._database = Database(
            database,
            MIGRATIONS,
            self._events,
            pool_size=self.settings.connections(working=False),
            timeout=self.settings.timeout,
            stall_timeout=self.settings.stall_timeout,
            notify=self.settings.notify,
        )
        self._definitions: dict[str, JobDefinition[..., Any]] = {}
        self._middleware = Middleware()
        self._intake = Intake(self._database, self._middleware, self)
        self._waits = Waits(self._database, self._definitions)
        self._outboxes: dict[str, Deliveries] = {}
        #: As a command has named it, for the processes of isolated jobs.
        self._app: str | None = None
        settings_reader.report_strays(Settings, self._events.log)
        INSTANCES.add(self)

    @property
    def _offload(self) -> Offloader:
        return self._database.offload

    @property
    def _databases(self) -> list[Database]:
        return [self._database]

    def _move_to(self, target: Target | Location) -> None:
        self._database.move_to(target)

    def __repr__(self) -> str:
        return f"<Queue on {self._database.connector.shown}>"

    # Defining

    @overload
    def job[**P, R](
        self, function: Callable[P, R], /, **options: Unpack[JobOptions]
    ) -> JobDefinition[P, R]: ...
    @overload
    def job[**P, R](
        self, /, **options: Unpack[JobOptions]
    ) -> Callable[[Callable[P, R]], JobDefinition[P, R]]: ...
    def job(
        self, function: Callable[..., Any] | None = None, /, **options: Unpack[JobOptions]
    ) -> Any:
        """Make a `def` or `async def` a job. Its name is `module.function`, or `name=`."""
        if function is None:
            check_options(options)
            return partial(self.job, **options)
        definition = JobDefinition(function, options, self._intake)
        other = self._definitions.get(definition.name)
        if other and not supersedes(function, other.function):
            raise ConfigurationError(
                f"Two jobs have the name {definition.name!r}. Give one of them another with name=."
            )
        self._definitions[definition.name] = definition
        return definition

    def on[H: Hook](self, event: str) -> Callable[[H], H]:
        """Decorate a plain or async function of one `Event`, to be called each time it happens."""
        hooks = self._events.hooks_for(event)

        def add(hook: H) -> H:
            check_callback(f"A hook for {event}", hook, "event")
            hooks.append(hook)
            return hook

        return add

    def around_enqueue[F: Callable[..., Any]](self, middleware: F) -> F:
        """Decorate a generator of a list of `OutgoingJob`. They are written at its `yield`."""
        self._middleware.add_to_enqueue(middleware)
        return middleware

    def around_run[F: Callable[..., Any]](self, middleware: F) -> F:
        """Decorate a generator of a `RunningJob`, which runs at its `yield`.

        An async generator goes round `async def` jobs only.
        """
        self._middleware.add_to_run(middleware)
        return middleware

    # Enqueuing

    def by_name(self, name: str) -> Enqueuer[...]:
        """A job that need not be imported here. If it is, its defaults and checks apply."""
        name = checked_name("job name", name)
        return self._definitions.get(name) or Enqueuer(
            Recipe(name, UNSORTED, Arguments(name), self._intake)
        )

    def enqueue_many(self, jobs: Iterable[PreparedJob], *, conn: Conn = None) -> Sequence[Job]:
        """Add all the jobs or none. Nothing is written until `jobs` has been read to its end."""
        return self._intake.many(jobs, conn)

    async def aenqueue_many(
        self, jobs: Iterable[PreparedJob], *, conn: Conn = None
    ) -> Sequence[Job]:
        """`enqueue_many`, without blocking the event loop. `jobs` is read on another thread."""
        return await self._intake.amany(jobs, conn)

    def batch(
        self, jobs: Iterable[PreparedJob], *, conn: Conn = None, **options: Unpack[BatchOptions]
    ) -> Batch:
        """Add the jobs as one batch. When all have ended, each due callback is enqueued once."""
        return self._intake.batch(jobs, options, conn)

    async def abatch(
        self, jobs: Iterable[PreparedJob], *, conn: Conn = None, **options: Unpack[BatchOptions]
    ) -> Batch:
        """`batch`, without blocking the event loop."""
        return await self._intake.abatch(jobs, options, conn)

    # Running

    def running(self, **settings: object) -> Running:
        """All the roles in this process, for the length of a `with` or `async with`."""
        for name in settings:
            if name in _SUPERVISORS_SETTINGS:
                raise ConfigurationError(f"{name} needs child processes: use `firm queue start`.")
            if name in _CONSTRUCTORS_SETTINGS:
                raise ConfigurationError(f"{name} belongs to the connections: pass it to Queue().")
        chosen = settings_reader.read(Settings, self._given | settings)
        return Running(self._runtime(replace(chosen, max_jobs=None, max_memory=None)))

    def drain(self, **settings: object) -> int:
        """Run a worker here until nothing that it serves is ready or claimed. Counts the runs."""
        return self.running(**settings).drain()

    async def adrain(self, **settings: object) -> int:
        """`drain`, with async jobs on the caller's event loop."""
        return await self.running(**settings).adrain()

    def _runtime(self, settings: Settings) -> Runtime:
        Outbox(self)  # every worker delivers requests, even if only a web process adds them
        self._database.pool.grow_to(settings.connections(working=True))
        parts = self._database, self._definitions, self._middleware, self._events
        return Runtime(*parts, settings, self)

    # Looking

    def get(self, job: Job | str) -> Job:
        """The job with this id as it is now. Raises `JobNotFound`."""
        return operations.get(self._database, job)._bind(self)

    def get_many(self, jobs: Iterable[Job | str]) -> list[Job]:
        """Those of them that exist, newest first."""
        return [job._bind(self) for job in operations.get_many(self._database, jobs)]

    def result(self, job: Job | str, timeout: Duration | None = None) -> Any:
        """Wait for the job to end, through its retries, and return what it returned.

        Raises `JobFailed` with its error, `JobCancelled`, or `TimeoutError`.
        """
        return self._waits.for_result(job, timeout).run()

    async def aresult(self, job: Job | str, timeout: Duration | None = None) -> Any:
        """`result`, without blocking the event loop."""
        return await self._waits.for_result(job, timeout).arun()

    def jobs(
        self, *, limit: int = 100, before: Job | str | None = None, **filters: Unpack[Filters]
    ) -> list[Job]:
        """Matching jobs, newest first. For the next page, pass the last one as `before`."""
        return [
            job._bind(self) for job in operations.search(self._database, filters, limit, before)
        ]

    def get_batch(self, batch: Batch | str) -> Batch:
        """The batch with this id as it is now. Raises `BatchNotFound`."""
        return operations.get_batch(self._database, batch)._bind(self)

    def batches(self, *, limit: int = 100, before: Batch | str | None = None) -> list[Batch]:
        """Newest first."""
        return [one._bind(self) for one in operations.list_batches(self._database, limit, before)]

    def why(self, job: Job | str) -> str:
        """Why the job is not running now, in sentences. Raises `JobNotFound`."""
        return operations.why(self._database, job)

    def counts(self, *, most: int | None = None) -> dict[State, int]:
        """The number of jobs in each state, all from one instant. It stops counting at `most`."""
        most = None if most is None else count("most", most)
        return self._database.read(partial(census.counts, most=most))

    def queues(self) -> list[QueueInfo]:
        return self._database.read(census.queues)

    def workers(self) -> list[WorkerInfo]:
        return self._database.read(register.workers)

    def parameters(self) -> dict[str, list[str]]:
        """The names of the positional parameters of each job that is here, or that a worker had."""
        return self._database.read(signatures.read) | parameters_of(self._definitions)

    def failure_groups(self) -> list[FailureGroup]:
        """The failed jobs by name and last error, the largest group first."""
        return self._database.read(census.failure_groups)

    def limits(self, *, limit: int = 100) -> list[LimitInfo]:
        """The labels and groups that are in use, those with the most waiters first."""
        return self._database.read(partial(census.limits, limit=page_size(limit, "")))

    def activity(
        self, span: Duration = 3600, *, step: Duration = 60, queue: str | None = None
    ) -> list[Activity]:
        """The runs that ended in each `step` of the last `span`, oldest first."""
        return operations.over_time(self._database, span, step, queue)

    def totals(self) -> list[Activity]:
        """The runs so far, for each queue and job name that has had one in the last 30 days."""
        return self._database.read(stored_activity.by_name)

    # Operating. Each returns how many jobs it changed; those in another state are left alone.

    def retry(self, jobs: Jobs) -> int:
        """Make failed, discarded or cancelled jobs ready, with all their attempts back."""
        return operations.change_listed(self._database, change.RETRY, jobs)

    def discard(self, jobs: Jobs) -> int:
        """Give up on failed or waiting jobs."""
        return operations.change_listed(self._database, change.DISCARD, jobs)

    def cancel(self, jobs: Jobs) -> int:
        """Keep waiting jobs from running, and stop claimed ones, unless they finish first."""
        return operations.change_listed(self._database, change.CANCEL, jobs)

    def retry_all(self, **filters: Unpack[Filters]) -> int:
        """`retry` the matching jobs: failed ones, unless `state` says otherwise."""
        return operations.change_matching(self._database, change.RETRY, filters, ["failed"])

    def discard_all(self, **filters: Unpack[Filters]) -> int:
        """`discard` the matching jobs: failed ones, unless `state` says otherwise."""
        return operations.change_matching(self._database, change.DISCARD, filters, ["failed"])

    def cancel_all(self, **filters: Unpack[Filters]) -> int:
        """`cancel` the matching jobs."""
        how = change.CANCEL
        return operations.change_matching(self._database, how, filters, how.sources)

    def pause(self, queue: str = "default") -> None:
        """Stop workers from starting this queue's jobs. Enqueues and running jobs go on."""
        self._database.write(partial(pause.pause, queue=checked_queue(queue)))

    def resume(self, queue: str = "default") -> None:
        self._database.write(partial(pause.resume, queue=checked_queue(queue)), wake=True)

    # Schedules, of which those in code can be listed, paused and run too

    def schedule(
        self, name: str, timing: Timing, job: PreparedJob, *, conn: Conn = None
    ) -> Schedule:
        """Add a schedule, or change the one of this name. With the same times, no tick is lost."""
        work = scheduling.setting(self._plans, name, timing, job)
        return self._database.write(work, conn=self._database.joined(conn))

    async def aschedule(
        self, name: str, timing: Timing, job: PreparedJob, *, conn: Conn = None
    ) -> Schedule:
        """`schedule`, without blocking the event loop."""
        work = scheduling.setting(self._plans, name, timing, job)
        return await self._database.awrite(work, conn=await self._database.ajoined(conn))

    def unschedule(self, name: str, *, conn: Conn = None) -> bool:
        """Remove a schedule, and say whether there was one. The jobs that it has made stay."""
        work = scheduling.removing(self._plans, name)
        return self._database.write(work, conn=self._database.joined(conn))

    async def aunschedule(self, name: str, *, conn: Conn = None) -> bool:
        """`unschedule`, without blocking the event loop."""
        work = scheduling.removing(self._plans, name)
        return await self._database.awrite(work, conn=await self._database.ajoined(conn))

    def schedules(self) -> list[Schedule]:
        return self._database.read(partial(scheduling.listed, declared=self._plans))

    def pause_schedule(self, name: str) -> Schedule:
        """It stays paused through deploys. Raises `ScheduleNotFound`, as do the next two."""
        return self._database.write(scheduling.pausing(self._plans, name, paused=True))

    def resume_schedule(self, name: str) -> Schedule:
        """Go on from the next tick."""
        return self._database.write(scheduling.pausing(self._plans, name, paused=False))

    def run_schedule(self, name: str) -> Job:
        """Enqueue its job now, even if it is paused. Its ticks stay as they are."""
        task = self._database.read(partial(scheduling.find, declared=self._plans, name=name))
        return self._intake.one(job_of(self._definitions, task), None)

    @property
    def _plans(self) -> dict[str, str]:
        return plans_of(self._definitions)

    # Setting up

    def migrate(self) -> list[str]:
        """Create or update the tables, and return the revisions applied. Safe to run at once."""
        return self._database.migrate()

    def close(self) -> None:
        """Close the idle connections and threads. An engine of yours is left as it is."""
        self._database.close()

    aget = twin(get)
    aget_many = twin(get_many)
    ajobs = twin(jobs)
    aget_batch = twin(get_batch)
    abatches = twin(batches)
    acounts = twin(counts)
    aqueues = twin(queues)
    aworkers = twin(workers)
    awhy = twin(why)
    afailure_groups = twin(failure_groups)
    aparameters = twin(parameters)
    alimits = twin(limits)
    aactivity = twin(activity)
    atotals = twin(totals)
    aretry = twin(retry)
    adiscard = twin(discard)
    acancel = twin(cancel)
    aretry_all = twin(retry_all)
    adiscard_all = twin(discard_all)
    acancel_all = twin(cancel_all)
    apause = twin(pause)
    aresume = twin(resume)
    aschedules = twin(schedules)
    apause_schedule = twin(pause_schedule)
    aresume_schedule = twin(resume_schedule)
    arun_schedule = twin(run_schedule)
    amigrate = twin(migrate)
