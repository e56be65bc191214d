"""Every tuning setting of the queue."""

from dataclasses import dataclass
from typing import ClassVar

from firm_core.errors import ConfigurationError
from firm_core.quantities import address, count, interval, seconds, size, switch
from firm_core.settings import optional, setting
from firm_queue.model.selection import EVERYTHING, Pool, parse_pools

_CONNECTIONS_FOR_CALLS = 8
_CONNECTIONS_FOR_ROLES = 2


@dataclass(frozen=True)
class Settings:
    prefix: ClassVar[str] = "FIRM_QUEUE_"

    queues: tuple[Pool, ...] = setting(
        EVERYTHING, parse_pools, "Queues to serve, such as 'mail,report*' or 'serial:1;-serial:5'."
    )
    threads: int = setting(5, count, "`def` jobs that a pool runs at once.")
    concurrency: int = setting(100, count, "`async def` jobs that a pool runs at once.")
    processes: int = setting(1, count, "Worker processes under the supervisor.")
    max_jobs: int | None = setting(
        None, optional(count), "Replace a worker process after this many jobs."
    )
    max_memory: int | None = setting(
        None, optional(size), "Replace a worker process that grows past this size, such as 512MB."
    )
    poll_interval: float = setting(0.08, interval, "How often an idle worker looks for jobs.")
    dispatch_interval: float = setting(0.25, interval, "How often to look for new delayed jobs.")
    heartbeat_interval: float = setting(5, interval, "How often a worker says that it is alive.")
    dead_after: float = setting(30, interval, "Silence after which a worker is presumed dead.")
    crash_limit: int = setting(3, count, "Crashes in a row after which a job is failed.")
    shutdown_grace: float = setting(25, seconds, "How long running jobs get to end at shutdown.")
    retention: float | None = setting(
        86400, optional(seconds), "How long finished, discarded and cancelled jobs are kept."
    )
    unknown_job_timeout: float = setting(
        3600, seconds, "How long a job waits for a worker that knows its name."
    )
    isolation: bool = setting(True, switch, "Run isolated jobs in child processes, not on threads.")
    scheduler: bool = setting(True, switch, "Make the jobs of schedules here.")
    probes: tuple[str, int] | None = setting(
        None, optional(address), "Answer /live and /ready at this port, or host and port."
    )
    timeout: float = setting(10, interval, "How long a call retries a locked or lost database.")
    pool_size: int | None = setting(
        None, optional(count), "Most connections of a process. By default, worked out."
    )
    notify: bool = setting(True, switch, "Wake idle workers at a commit, ahead of their next poll.")

    def __post_init__(self) -> None:
        if self.dead_after < 3 * self.heartbeat_interval - 1e-9:
            raise ConfigurationError(
                f"dead_after ({self.dead_after:g} s) must be at least three times "
                f"heartbeat_interval ({self.heartbeat_interval:g} s), or one late heartbeat "
                "would make a live worker look dead."
            )

    @property
    def stall_timeout(self) -> float:
        """How long a silent process keeps its locks, and how long a claim is safe to start."""
        return self.dead_after / 2

    def connections(self, *, working: bool) -> int:
        """The most that a process may open. It opens only those that it comes to need."""
        if self.pool_size is not None:
            return self.pool_size
        threads = sum(pool.threads or self.threads for pool in self.queues)
        return _CONNECTIONS_FOR_CALLS + (threads + _CONNECTIONS_FOR_ROLES if working else 0)
