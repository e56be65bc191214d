"""How many jobs a worker holds beyond those that it is running."""

from collections.abc import Sequence

from firm_queue.model.outcome import Outcome

#: The seconds of work to hold ahead.
HORIZON = 0.05
#: The most jobs in one claim, and the most held ahead in one lane.
MOST_CLAIMED = 1000
MOST_AHEAD = 2000

_GROWTH = 8
_MOST_BYTES_AHEAD = 4 * 2**20
#: On a slow network no claim is quick, and a smaller one than this would only cost more trips.
_FEWEST_CLAIMED = 250


def jobs_ahead(runs: Sequence[Outcome], before: int) -> int:
    """The jobs that the lane would get through in `HORIZON`, at the pace of its latest `runs`.

    The pace is measured over the runs together, not worked out from the number of slots, because
    jobs that compute share one core however many slots there are.
    """
    if sum([run.ended - run.started for run in runs]) >= HORIZON * len(runs):
        return 0  # another worker could be running a spare slow job
    span = max([run.ended for run in runs]) - min([run.started for run in runs])
    at_this_pace = int(len(runs) * HORIZON / max(span, 1e-6))
    size = sum([len(run.claim.arguments or "") for run in runs]) // len(runs) + 1
    return min(
        at_this_pace, _GROWTH * max(len(runs), before), _MOST_BYTES_AHEAD // size, MOST_AHEAD
    )


def claim_limit(before: int, took: float) -> int:
    """The largest next claim, when the last exchange `took` so long. Outcomes wait for one."""
    fitting = int(before * min(0.8 * HORIZON / max(took, 1e-6), 2))
    return max(_FEWEST_CLAIMED, min(fitting, MOST_CLAIMED))


def should_overlap(claimed: int, took: float) -> bool:
    """Whether to run a claim during the next exchange, not before it, so that both cores work.

    Its outcomes then wait for two exchanges, so those must be quick.
    """
    return claimed >= _FEWEST_CLAIMED and took < HORIZON / 2
