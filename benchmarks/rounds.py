"""Run trials in alternating rounds, so that a noisy spell falls on both sides of a ratio."""

import sys
import time
from collections.abc import Iterable
from statistics import median

from benchmarks.ledger import RunFailed
from benchmarks.report import number
from benchmarks.trials import Figures, Trial


def medians(trials: Iterable[Trial], runs: int) -> dict[Trial, Figures]:
    """Return each trial's median figures. A trial that fails once is reported and left out."""
    samples: dict[Trial, list[Figures]] = {trial: [] for trial in trials}
    for run in range(runs):
        for trial in [trial for trial in samples if trial.repeats or run == 0]:
            print(f"[{run + 1}/{runs}] {trial}: ", end="", file=sys.stderr, flush=True)
            started = time.monotonic()
            try:
                figures = trial.run()
            except RunFailed as failure:
                print(f"failed. {failure}", file=sys.stderr)
                del samples[trial]
            else:
                shown = ", ".join(f"{name} {number(value)}" for name, value in figures.items())
                print(f"{shown} ({time.monotonic() - started:.0f} s)", file=sys.stderr)
                samples[trial].append(figures)
    return {
        trial: {name: median(figures[name] for figures in results) for name in results[0]}
        for trial, results in samples.items()
    }
