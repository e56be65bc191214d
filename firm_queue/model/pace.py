"""How many jobs a worker holds beyond those that it is running."""

from collections.abc import Sequence

from firm_queue.model.outcome import Outcome

#: The seconds of work to hold ahead.
HORIZON = 0.05
#: The most jobs in one claim, and the most held ahead in one lane.
MOST_CLAIMED = 1000
MOST_AHEAD = 1000

_GROWTH = 8


def jobs_ahead(runs: Sequence[Outcome], before: int) -> int:
    """The jobs that the lane would get through in `HORIZON`, at the pace of its latest `runs`.

    The pace is measured over the runs together, not worked out from the number of slots, because
    jobs that compute share one core however many slots there are.
    """
    if sum([run.ended - run.started for run in runs]) >= HORIZON * len(runs):
        return 0  # another worker could be running a spare slow job
    span = max([run.ended for run in runs]) - min([run.started for run in runs])
    at_this_pace = int(len(runs) * HORIZON / max(span, 1e-6))
    return min(at_this_pace, _GROWTH * max(len(runs), before), MOST_AHEAD)
