"""The methods that put a job in the queue."""

from typing import Unpack

from msgspec import Struct
from msgspec.structs import replace

from firm_core.borrowed import Conn
from firm_core.errors import ConfigurationError
from firm_queue.intake import Intake
from firm_queue.model.arguments import Arguments
from firm_queue.model.job import Job, PreparedJob, Ties
from firm_queue.model.limit import Limits
from firm_queue.model.names import checked_labels
from firm_queue.model.options import Options, Using


class Recipe(Struct, frozen=True):
    """All that goes into a job but its arguments."""

    name: str
    lane: int
    arguments: Arguments
    intake: Intake
    options: Options = Options()
    limits: Limits | None = None

    def prepare(
        self, args: tuple[object, ...], kwargs: dict[str, object], text: str | None = None
    ) -> PreparedJob:
        """`text` is the arguments, if they are encoded already."""
        o, text = self.options, text or self.arguments.encode(args, kwargs)
        labels, ties = o.labels, None
        if self.limits or o.group or o.unique or o.after:
            more, caps = self.limits.at_enqueue(args, kwargs) if self.limits else ([], ())
            labels = checked_labels([*labels, *more]) if labels else tuple(dict.fromkeys(more))
            if o.group or o.unique or caps or o.after:
                ties = Ties(o.group, o.unique, o.replace, caps, o.after)
        return PreparedJob(
            self.name, text, self.lane, o.queue, o.priority, labels, o.delay, o.at, None, ties
        )


class Enqueuer[**P]:
    """Enqueues one kind of job. Bad arguments are refused before anything is written."""

    def __init__(self, recipe: Recipe, conn: Conn = None) -> None:
        self._recipe = recipe
        self._conn = conn

    @property
    def name(self) -> str:
        return self._recipe.name

    def using(self, *, conn: Conn = None, **options: Unpack[Using]) -> Enqueuer[P]:
        """The same job with other options. With `conn`, it joins that transaction."""
        recipe = self._recipe
        if options:
            recipe = replace(recipe, options=recipe.options.changed(options))
        return Enqueuer(recipe, self._conn if conn is None else conn)

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        """Add the job. Without `conn`, it is committed and synced when this returns."""
        return self._recipe.intake.one(self._recipe.prepare(args, kwargs), self._conn)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        """`enqueue`, without blocking the event loop."""
        return await self._recipe.intake.aone(self._recipe.prepare(args, kwargs), self._conn)

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> PreparedJob:
        """Check and encode the job now, for `Queue.enqueue_many`."""
        if self._conn is not None:
            raise ConfigurationError(
                "A prepared job has no transaction of its own: pass conn= to enqueue_many."
            )
        return self._recipe.prepare(args, kwargs)

    def __repr__(self) -> str:
        return f"<job {self.name}>"
