"""Who is to blame when a worker dies holding several jobs.

Nobody knows which of them killed it, so each counts a crash, but only up to one short of the
limit. A job that is one short runs alone, and only a crash then can fail it.
"""


def runs_alone_at(limit: int) -> int:
    return max(1, limit - 1)


def after_crash(crashes: int, *, was_alone: bool, limit: int) -> tuple[int, bool]:
    """A job's new count of crashes, and whether that fails it."""
    if was_alone:
        return crashes + 1, crashes + 1 >= limit
    return min(crashes + 1, runs_alone_at(limit)), False
