"""Compares the history and the database with the guarantees. Each check yields what is wrong."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate, pairwise

import sqlalchemy as sa

from tests.campaign import shop
from tests.campaign.stage import DEAD_AFTER, SUBSCRIBERS

#: How long before a crash a run can have begun whose outcome is still unwritten, in an outage.
_UNWRITTEN = 5 * DEAD_AFTER


def paged(page, after):
    found = []
    while more := page(after(found[-1]) if found else None):
        found += more
    return found


class Checker:
    def __init__(self, stage):
        self._stage = stage
        self.history = stage.history.read()
        self.jobs = paged(lambda at: stage.queue.jobs(limit=10_000, before=at), lambda job: job)
        self.events = paged(lambda at: stage.audit.history(limit=10_000, before=at), lambda e: e)
        self.messages = paged(
            lambda at: stage.channel.history("orders", limit=10_000, after=at or 0),
            lambda message: message.position,
        )
        with stage.engine.connect() as conn:
            self._orders = Counter(conn.scalars(sa.select(shop.orders)))
            self._effects = Counter(conn.scalars(sa.select(shop.effects)))
        self._starts = defaultdict(list)
        for run in self.history["start"]:
            self._starts[run.name].append(run)
        self._crashes = defaultdict(list)
        for crash in self.history["crash"]:
            for pid in crash.pids:
                self._crashes[pid].append(crash)
        self.repeats = 0

    def breaches(self):
        checks = [name for name in vars(Checker) if name.startswith("check_")]
        found = {name.removeprefix("check_"): list(getattr(self, name)()) for name in checks}
        return {name: some for name, some in found.items() if some}

    def _crashed(self, entry, within=_UNWRITTEN):
        """Whether a crash hit its process at that time, or soon after."""
        return any(c.since - within <= entry.at <= c.at + 1 for c in self._crashes[entry.pid])

    def check_each_write_is_whole_or_absent(self):
        jobs = Counter(job.args[0].partition("/")[0] for job in self.jobs)
        messages = Counter(message.payload for message in self.messages)
        events = Counter(event.data for event in self.events)
        verdicts = {
            one.name: one.what for one in self.history["accepted"] + self.history["withdrawn"]
        }
        for order in self.history["order"]:
            found = [some[order.name] for some in (self._orders, jobs, messages, events)]
            whole = {
                "together": [1, order.jobs, 1, 1],
                "jobs": [0, order.jobs, 0, 0],
                "message": [0, 0, 1, 0],
                "event": [0, 0, 0, 1],
            }[order.how]
            verdict = verdicts.get(order.name, "left open")
            allowed = [whole] * (verdict != "withdrawn") + [[0] * 4] * (verdict != "accepted")
            if found not in allowed:
                yield f"{order.name} was {verdict}, and has {found} rows, jobs, messages and events"

    def check_each_job_ran_and_has_one_final_state(self):
        names = Counter(job.args[0] for job in self.jobs)
        if (states := sum(self._stage.queue.counts().values())) != len(names):
            yield f"{len(names)} jobs have {states} states"
        yield from (f"{name} ran, and is no job" for name in self._starts.keys() - names.keys())
        for job in self.jobs:
            runs = self._starts.get(job.args[0], [])
            is_blamed = job.state == "failed" and job.failures[-1].error.endswith("WorkerCrashed")
            if not (is_blamed or (job.state == "finished" and runs)):
                yield f"{job.args[0]} is {job.state} after {len(runs)} runs: {job.why()}"
            elif job.name == "flaky" and not is_blamed and {run.attempt for run in runs} != {1, 2}:
                yield f"{job.args[0]} had the attempts {[run.attempt for run in runs]}"

    def check_each_repeat_follows_a_crash(self):
        for name, runs in self._starts.items():
            for attempt, count in Counter(run.attempt for run in runs).items():
                same = [run for run in runs if run.attempt == attempt]
                self.repeats += count - 1
                unharmed = [run for run in same if not self._crashed(run)]
                if len(unharmed) > 1 or len({run.worker for run in same}) < count:
                    yield f"{name} ran at {[(run.who, run.pid, round(run.at, 2)) for run in same]}"

    def check_each_effect_happened_once(self):
        wanted = Counter(j.args[0] for j in self.jobs if j.name == "once" and j.state == "finished")
        for name in (wanted - self._effects) + (self._effects - wanted):
            yield f"{name} has left {self._effects[name]} rows"

    def check_no_saved_step_ran_again(self):
        saved = {one.name: one.at for one in reversed(self.history["saved"])}
        for step in self.history["step"]:
            if step.at > saved.get(step.name, step.at) and not self._crashed(step, within=0):
                yield f"{step.name} repeated its step"

    def check_live_workers_kept_the_limits(self):
        held = [one for one in self.history["held"] if not self._crashed(one, within=0)]
        changes = sorted([(one.since, 1) for one in held] + [(one.at, -1) for one in held])
        for (at, _), count in zip(changes, accumulate(step for _, step in changes), strict=True):
            if count > shop.RUNNING:
                yield f"{count} jobs held {shop.RUNNING} slots at {at:.3f}"
        starts = [run for run in self.history["start"] if not self._crashed(run, within=0)]
        paced = sorted(run.at for run in starts if run.job == "paced")
        for first, last in zip(paced, paced[shop.RATE :], strict=False):
            if last - first < 1:
                yield f"{shop.RATE + 1} starts came within {last - first:.3f} s, at {last:.3f}"
        groups = defaultdict(list)
        for run in (run for run in starts if run.job == "grouped"):
            groups[run.group].append(run.name)
        # An enqueue that ended in an error may have committed after the next.
        sure = {one.name for one in self.history["accepted"]}
        for names in groups.values():
            names = [name for name in names if name.partition("/")[0] in sure]
            yield from (
                f"{one} ran before {other}" for one, other in pairwise(names) if one > other
            )

    def check_no_message_was_missed_or_reordered(self):
        log = [(message.position, message.payload) for message in self.messages]
        if [position for position, _ in log] != [*range(1, len(log) + 1)]:
            yield "the positions have a gap"
        for who in SUBSCRIBERS:
            heard = [(one.position, one.name) for one in self.history["heard"] if one.who == who]
            if heard != log:
                yield f"{who} heard {len(heard)} of {len(log)}: {sorted(set(log) ^ set(heard))[:3]}"
        sure, last = {one.name for one in self.history["accepted"]}, {}
        for name in (name for _, name in log if name in sure):
            if name < last.get(sender := name.rpartition(".")[0], ""):
                yield f"{name} came after {last[sender]}"
            last[sender] = name

    def check_the_cache_gave_nothing_stale(self):
        for key in shop.PRODUCERS:
            commits = [one for one in self.history["version"] if one.key == key]
            times = [one.at for one in commits]
            for read in (read for read in self.history["read"] if read.key == key):
                earlier = bisect_left(times, read.since)
                if earlier and read.number < (newest := commits[earlier - 1].number):
                    yield f"{read.who} read version {read.number} of {key} after {newest}"

    def check_each_increment_counted_once(self):
        numbers = Counter(one.number for one in self.history["counted"])
        yield from (f"{count} callers got {n}" for n, count in numbers.items() if count > 1)
        total, tried = self._stage.cache.get("count", 0), len(self.history["counting"])
        if not numbers.total() <= total <= tried:
            yield f"the count is {total}, after {numbers.total()} of {tried} went through"

    def check_the_audit_log_verifies(self):
        audit, kept = self._stage.audit, [one.line for one in self.history["checkpoint"]]
        if not (verification := audit.verify({*kept, audit.checkpoint()})).ok:
            yield str(verification)[:300]

    def check_no_process_ended_by_itself(self):
        for end in self.history["exit"]:
            if (
                "Error: Cannot use " not in end.log
            ):  # a command does not wait for a first connection
                yield f"{end.victim}: {end.log[-600:]}"
