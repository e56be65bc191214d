"""One campaign, from an empty database to the checker's verdict."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from tests.campaign import faults, shop
from tests.campaign.checker import Checker
from tests.campaign.stage import CAST, SUBSCRIBERS, Stage
from tests.harness.waiting import wait_until

_BETWEEN_FAULTS = 0.8
_LONGEST_STANDSTILL = 60


@dataclass(frozen=True)
class Plan:
    kind: str
    jobs: int
    faults: int
    seed: int
    hosts: bool = False
    broken: bool = False

    @property
    def rate(self):
        """Jobs a second, to spread them over the faults. A producer loses time to those too."""
        return 1.6 * self.jobs / max(self.faults * _BETWEEN_FAULTS, 5)


@dataclass(frozen=True)
class Report:
    #: For each guarantee that did not hold, the cases.
    breaches: dict[str, list[str]]
    figures: dict[str, int]
    faults: Counter


def run(plan, directory):
    with Stage(plan, directory) as stage:
        stage.open()
        wait_until(lambda: len(stage.queue.workers()) == 3, 90)
        _shake(stage)
        _settle(stage)
        checker = Checker(stage)
        breaches, history = checker.breaches(), checker.history
    figures = {
        "jobs": len(checker.jobs),
        "failed for crashes": sum(job.state == "failed" for job in checker.jobs),
        "repeats": checker.repeats,
        "messages": len(checker.messages),
        "events": len(checker.events),
        "cache reads": len(history["read"]),
    }
    return Report(breaches, figures, Counter(fault.kind for fault in history["fault"]))


def _shake(stage):
    """The faults overlap, but for those on one actor."""
    with ThreadPoolExecutor(100) as pool:
        begun = []
        for fault in faults.schedule(stage.plan):
            time.sleep(_BETWEEN_FAULTS)
            begun.append(pool.submit(faults.inflict, stage, *fault))
            _revive(stage)
        for fault in begun:
            fault.result()


def _revive(stage):
    for who in CAST:
        if not stage.actors[who].busy.locked():
            faults.inflict(stage, None, who, 0)


def _settle(stage):
    def accepted():
        _revive(stage)
        time.sleep(0.5)
        return sum(one.jobs for one in stage.history.read("accepted")["accepted"])

    def unfinished():
        time.sleep(0.5)
        counts = stage.queue.counts()
        return sum(counts[state] for state in ("scheduled", "ready", "blocked", "claimed"))

    def all_have_heard():
        last = {one.who: one.position for one in stage.history.read("heard")["heard"]}
        return all(last.get(who) == stage.channel.position() for who in SUBSCRIBERS)

    wait_until(lambda: accepted() >= stage.plan.jobs, 3600)
    (stage.directory / "enough").touch()
    for who in shop.PRODUCERS:
        stage.actors[who].process.wait()
    with suppress(AssertionError):  # the checker says what is missing
        while left := unfinished():
            wait_until(lambda: unfinished() < left, _LONGEST_STANDSTILL)
        wait_until(all_have_heard, 2 if stage.plan.broken else 30)
    for actor in stage.actors.values():
        actor.close()
