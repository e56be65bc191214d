"""The events that `Queue.on` can hook, and the level at which each is logged."""

from logging import DEBUG, ERROR, INFO, WARNING

LEVELS = {
    "supervisor_started": INFO,
    "supervisor_stopped": INFO,
    "worker_started": INFO,
    "worker_stopping": INFO,
    "worker_stopped": INFO,
    "worker_died": ERROR,
    "worker_lost": ERROR,
    "jobs_recovered": WARNING,
    "job_finished": DEBUG,
    "job_snoozed": INFO,
    "job_cancelled": INFO,
    "job_blocked": WARNING,
    "job_retrying": WARNING,
    "job_discarded": WARNING,
    "job_failed": ERROR,
}
