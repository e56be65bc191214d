"""Random histories of two workers' exchanges, in which no limit is passed and no job is stuck."""

from collections import Counter
from itertools import cycle

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from firm_core import keys
from firm_queue import Limit, LimitReached, Rate
from firm_queue.model.job import THREAD
from firm_queue.model.outcome import Outcome
from firm_queue.model.selection import EVERYTHING
from firm_queue.running.heartbeat import Heartbeat
from firm_queue.running.tenure import Tenure
from firm_queue.schema import members, metadata, semaphores, uniques
from firm_queue.store import recover, review
from firm_queue.store.claim import Request, Want

RUNNING, STARTS, WAITING = {"a": 1, "b": 2}, 4, 6
LIMITS = [
    Limit(lambda labels: "a" if "a" in labels else None, running=RUNNING["a"]),
    Limit(lambda labels: "b" if "b" in labels else None, running=RUNNING["b"], waiting=WAITING),
    Limit(lambda labels: "r" if "r" in labels else None, rate=Rate(STARTS, per=3600)),
]
ENDED = ("finished", "discarded", "cancelled")

plans = st.fixed_dictionaries(
    {
        "labels": st.sampled_from(["", "a", "a", "b", "b", "ab", "r", "ar"]),
        "group": st.sampled_from([None, None, "g", "h"]),
        "unique": st.sampled_from([None, None, None, "u"]),
        "priority": st.integers(0, 1),
    }
)
workers = st.integers(0, 1)
fates = st.sampled_from(["finished", "finished", "failed", "discarded", "ready", "runs on", "back"])


class Machine(RuleBasedStateMachine):
    def __init__(self, queue, engine):
        super().__init__()
        self.queue, self.engine, self.work = queue, engine, queue.by_name("work")
        self.runtime = queue._runtime(queue.settings)
        self.workers = [self.new_worker(), self.new_worker()]
        self.held = [[], []]
        self.labels, self.lines = {}, {"g": [], "h": []}
        self.starts = 0

    def new_worker(self):
        tenure = Tenure(self.runtime, keys.new_key(), Heartbeat(self.runtime), lambda: None)
        tenure.begin()
        return tenure

    def jobs(self):
        return self.queue.jobs(limit=1000)

    @rule(plan=plans, copies=st.integers(1, 3))
    def enqueue(self, plan, copies):
        labels = plan.pop("labels")
        for _ in range(copies):
            before = self.jobs()
            waiting = [one for one in before if one.state in ("ready", "blocked")]
            try:
                job = self.work.using(**plan).enqueue(labels)
            except LimitReached:
                assert sum("b" in one.labels for one in waiting) >= WAITING
                continue
            if job.id in self.labels:
                assert job.id in [one.id for one in waiting if one.unique]
            else:
                self.labels[job.id] = labels
                self.lines.get(job.group, []).append(job.id)

    @rule(
        worker=workers,
        count=st.integers(0, 3),
        spare=st.sampled_from([0, 9]),
        ends=st.lists(fates, min_size=1),
    )
    def exchange(self, worker, count, spare, ends):
        self.trade(worker, count, spare, cycle(ends).__next__)

    def trade(self, worker, count, spare, next_fate):
        outcomes, running = [], []
        for claim in self.held[worker]:
            fate = next_fate()
            if fate == "back" and not claim.started:
                outcomes.append(Outcome(claim, "ready"))
                continue
            self.starts += not claim.started and "r" in self.labels[claim.id]
            claim.started = 1
            if fate in ("runs on", "back"):
                running.append(claim)
            else:
                outcomes.append(Outcome(claim, fate, 1, 2))
                self.leave_line(claim.id, claim.group if fate in ENDED else None)
        tenure, wants = self.workers[worker], [Want(EVERYTHING[0], THREAD, count, spare)]
        code = (self.runtime.lanes(), None, self.runtime.rules(), tenure.rulebook)
        tenure.propose(outcomes, Request(wants, *code, running), stopping=False)
        admission = tenure.settle().admission
        (claims,) = admission.claims
        assert len(claims) <= count
        self.held[worker] = running + claims
        return len(claims) + sum(admission.refused)

    def leave_line(self, job_id, group):
        if group:
            self.lines[group].remove(job_id)

    @rule(worker=workers)
    def crash(self, worker):
        old, self.workers[worker] = self.workers[worker], self.new_worker()
        old.heartbeat.close()
        self.queue._database.write(lambda tx: recover.recover(tx, old._id, "died", 9))
        self.starts += sum(not one.started and one.is_paced for one in self.held[worker])
        self.held[worker] = []

    @rule(verb=st.sampled_from(["cancel", "discard", "retry"]), pick=st.integers(0, 99))
    def operate(self, verb, pick):
        jobs = self.jobs()
        if jobs and getattr(self.queue, verb)(job := jobs[pick % len(jobs)]):
            if verb != "retry":
                self.leave_line(job.id, job.group)
            elif job.group and job.state != "failed":
                self.lines[job.group].append(job.id)

    @invariant()
    def limits_hold(self):
        claims = self.held[0] + self.held[1]
        running = Counter(label for claim in claims for label in self.labels[claim.id])
        assert all(running[label] <= most for label, most in RUNNING.items())
        assert self.starts <= STARTS
        assert all(claim.id == self.lines[claim.group][0] for claim in claims if claim.group)

    def teardown(self):
        """With no timer to help, all must end but those behind the spent rate."""
        try:
            self.queue.retry_all()
            for _ in range(3 * len(self.labels) + 2):
                if not sum(self.trade(worker, 5, 0, lambda: "finished") for worker in (0, 1)):
                    break
                self.limits_hold()
            left = {job.id: job for job in self.jobs() if job.state not in ENDED}
            for job in left.values():
                first = self.lines[job.group][0] if job.group else job.id
                assert ("r" in self.labels[first], self.starts) == (True, STARTS), job
            self.queue.cancel(list(left))
            with self.engine.begin() as conn:
                conn.execute(semaphores.update().values(expires_at=0))
                assert [conn.execute(table.select()).all() for table in (members, uniques)] == [
                    [],
                    [],
                ]
            assert self.queue._database.write(review.review)[1] == 0
        finally:
            for tenure in self.workers:
                tenure.heartbeat.close()
            with self.engine.begin() as conn:
                for table in metadata.tables.values():
                    conn.execute(table.delete())


def test_no_limit_is_broken_and_no_job_is_stuck(kind, queue, engine, monkeypatch):
    monkeypatch.setattr("firm_queue.running.heartbeat.StandIn", lambda *args, **kwargs: None)
    monkeypatch.setattr("firm_queue.model.semaphore.CALL", 10**9)
    queue.job(lambda labels: None, name="work", limits=LIMITS)
    examples = settings(max_examples=150 if kind == "sqlite" else 15, stateful_step_count=25)
    run_state_machine_as_test(lambda: Machine(queue, engine), settings=examples)
