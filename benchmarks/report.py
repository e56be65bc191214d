"""Rows and their figures as Markdown."""

import os
import platform
from collections.abc import Mapping

from benchmarks.tables import Row
from benchmarks.trials import Figures, Trial

Results = Mapping[Trial, Figures]


def table(title: str, other_heading: str, rows: list[Row], results: Results) -> str:
    headings = ["Row", "Work", "Database", "firm", other_heading, "Ratio", "Target", "Result"]
    lines = [headings, ["---"] * len(headings), *(_cells(row, results) for row in rows)]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def conditions(rows: list[Row], runs: int, backlog_runs: int) -> str:
    trials = [trial for row in rows for trial in row.trials]
    databases = dict.fromkeys(trial.database for trial in trials)
    contenders = dict.fromkeys((trial.contender.title, trial.contender.setting) for trial in trials)
    backlog = (
        ""
        if all(trial.repeats for trial in trials)
        else f" (backlog and crowded rows: {backlog_runs})"
    )
    lines = [
        f"Medians of alternating runs: {runs}{backlog}",
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}",
        ", ".join(f"{database.title} {database.version()}" for database in databases),
        "A drain is timed from worker start, imports done, until the last job is recorded as "
        "finished; on PostgreSQL both sides run after ANALYZE, and a crowded cache, channel or "
        "audit log after VACUUM",
        "A cache is read and written at random keys, and its values are markup that compresses to "
        "about a third",
        *(f"{title}: {setting}" for title, setting in contenders),
    ]
    return "## Conditions\n\n" + "".join(f"- {line}.\n" for line in lines)


def number(value: float) -> str:
    decimals = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def _cells(row: Row, results: Results) -> list[str]:
    subject = [row.name, row.work, row.ours.trial.database.title]
    target = ""
    if row.target:
        target = f"{row.target.words} {row.target.bound:,g}{'x' if row.other else row.unit}"
    if any(trial not in results for trial in row.trials):
        return [*subject, "", "", "", target, "**failed**"]
    ours = results[row.ours.trial][row.ours.name]
    more = [f"{one.label} {number(results[one.trial][one.name])}{row.unit}" for one in row.beside]
    judged, comparison = ours, [", ".join(more), ""]
    if row.other:
        other = results[row.other.trial][row.other.name]
        judged = ours / other
        comparison = [f"{number(other)}{row.unit} ({row.other.label})", f"{number(judged)}x"]
    verdict = "" if not row.target else "met" if row.target.is_met(judged) else "**missed**"
    return [*subject, f"{number(ours)}{row.unit}", *comparison, target, verdict]
