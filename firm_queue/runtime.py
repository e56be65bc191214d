"""What the roles of one queue work with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from firm_core.database import Database
from firm_core.events import Events
from firm_queue.definition import JobDefinition
from firm_queue.middleware import Middleware
from firm_queue.settings import Settings


@dataclass(frozen=True)
class Runtime:
    database: Database
    definitions: Mapping[str, JobDefinition[..., Any]]
    middleware: Middleware
    events: Events
    settings: Settings

    def lanes(self) -> dict[str, int]:
        """The lane of each job name that this process knows."""
        return {name: job.lane for name, job in list(self.definitions.items())}
