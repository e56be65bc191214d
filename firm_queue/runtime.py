"""What the roles of one queue work with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from firm_core import keys
from firm_core.database import Database
from firm_core.events import Events
from firm_queue.definition import JobDefinition
from firm_queue.middleware import Middleware
from firm_queue.model.job import PreparedJob
from firm_queue.model.schedule import Task
from firm_queue.model.semaphore import Rule
from firm_queue.settings import Settings


@dataclass(frozen=True)
class Runtime:
    database: Database
    definitions: Mapping[str, JobDefinition[..., Any]]
    middleware: Middleware
    events: Events
    settings: Settings
    #: The `Queue`, for what its jobs ask of it.
    queue: Any

    def lanes(self) -> dict[str, int]:
        """The lane of each job name that this process knows."""
        return {name: job.lane for name, job in list(self.definitions.items())}

    def rules(self) -> dict[str, Callable[[str], list[Rule]]]:
        """For each job with a limit on its start, the rules that follow from its arguments."""
        return {name: job.rules_for for name, job, _ in self._limited()}

    def rulebook(self) -> str:
        """A key that is the same wherever those limits are."""
        return keys.hashed(*(f"{name} {summary}" for name, _, summary in self._limited()))

    def _limited(self) -> list[tuple[str, JobDefinition[..., Any], str]]:
        jobs = sorted(self.definitions.items())
        return [
            (name, job, job.limits.summary)
            for name, job in jobs
            if job.limits and job.limits.summary
        ]


def plans_of(definitions: Mapping[str, JobDefinition[..., Any]]) -> dict[str, str]:
    return {name: plan for job in list(definitions.values()) for name, plan in job.plans.items()}


def parameters_of(definitions: Mapping[str, JobDefinition[..., Any]]) -> dict[str, list[str]]:
    return {name: job.arguments.positional_names for name, job in list(definitions.items())}


def job_of(definitions: Mapping[str, JobDefinition[..., Any]], task: Task) -> PreparedJob:
    """One that was added at run time follows later changes to its job's limits."""
    definition = None if task.in_code else definitions.get(task.job.name)
    return definition.under_its_limits(task.job) if definition else task.job
