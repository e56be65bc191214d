"""Random histories of a real queue, checked after each step against a small model."""

from collections import Counter
from dataclasses import dataclass

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    multiple,
    rule,
    run_state_machine_as_test,
)

from firm_queue import Retry, current_job
from firm_queue.schema import metadata
from tests.queue.states import census

ATTEMPTS = 2
CHANGES = {
    "cancel": ({"scheduled", "ready"}, "cancelled"),
    "discard": ({"scheduled", "ready", "failed"}, "discarded"),
    "retry": ({"failed", "discarded", "cancelled"}, "ready"),
}

queue_names = st.sampled_from(["a", "b"])
plans = st.fixed_dictionaries(
    {
        "behaviour": st.sampled_from(["works", "flaky", "fails", "gives up"]),
        "queue": queue_names,
        "priority": st.integers(0, 1),
        "delay": st.sampled_from([0, 0, 0, 3600]),
    }
)


@dataclass
class Expected:
    behaviour: str
    queue: str
    priority: int
    state: str
    attempts: int = 0
    failures: int = 0

    def run(self):
        """Returns the number of runs that it takes to come to an end."""
        runs, failures, self.state = {
            "works": (1, 0, "finished"),
            "flaky": (2, 1, "finished"),
            "fails": (ATTEMPTS, ATTEMPTS, "failed"),
            "gives up": (1, 1, "discarded"),
        }[self.behaviour]
        self.attempts = runs
        self.failures += failures
        return runs


class Machine(RuleBasedStateMachine):
    ids = Bundle("ids")

    def __init__(self, queue, engine, runs):
        super().__init__()
        self.queue, self.engine, self.runs = queue, engine, runs
        self.job = queue.by_name("behave")
        self.expected = {}
        self.paused = set()

    def teardown(self):
        with self.engine.begin() as conn:
            for table in metadata.tables.values():
                conn.execute(table.delete())

    def prepared(self, behaviour, **options):
        return self.job.using(**options).prepare(behaviour)

    def expect(self, jobs, plans):
        for job, plan in zip(jobs, plans, strict=True):
            state = "scheduled" if plan["delay"] else "ready"
            self.expected[job.id] = Expected(
                plan["behaviour"], plan["queue"], plan["priority"], state
            )
        return multiple(*(job.id for job in jobs))

    @rule(target=ids, plan=plans)
    def enqueue(self, plan):
        options = {name: plan[name] for name in ("queue", "priority", "delay")}
        return self.expect([self.job.using(**options).enqueue(plan["behaviour"])], [plan])

    @rule(target=ids, plans=st.lists(plans, min_size=1, max_size=5), commit=st.booleans())
    def enqueue_in_a_transaction(self, plans, commit):
        with self.engine.connect() as conn:
            jobs = self.queue.enqueue_many([self.prepared(**plan) for plan in plans], conn=conn)
            if not commit:
                return multiple()
            conn.commit()
        return self.expect(jobs, plans)

    @rule(served=st.sampled_from(["a", "b", "*", "b,a"]))
    def drain(self, served):
        names = {"a", "b"} if served == "*" else set(served.split(","))
        due = {
            job_id: job
            for job_id, job in self.expected.items()
            if job.state == "ready" and job.queue in names - self.paused
        }
        self.runs.clear()
        assert self.queue.drain(queues=served, threads=1) == len(self.runs)
        assert Counter(self.runs) == {job_id: job.run() for job_id, job in due.items()}
        firsts = [due[job_id] for job_id in dict.fromkeys(self.runs)]
        ranks = [(served.find(job.queue), job.priority) for job in firsts]
        assert ranks == sorted(ranks)

    def move(self, jobs, sources, target):
        moved = [job for job in jobs if job.state in sources]
        for job in moved:
            job.state = target
            job.attempts = 0 if target == "ready" else job.attempts
        return len(moved)

    @rule(verb=st.sampled_from(list(CHANGES)), ids=st.lists(ids, min_size=1, max_size=4))
    def change(self, verb, ids):
        jobs = [self.expected[job_id] for job_id in set(ids)]
        assert getattr(self.queue, verb)(ids) == self.move(jobs, *CHANGES[verb])

    @rule(verb=st.sampled_from(list(CHANGES)), name=queue_names)
    def change_all(self, verb, name):
        sources, target = CHANGES[verb]
        jobs = [job for job in self.expected.values() if job.queue == name]
        moved = self.move(jobs, sources if verb == "cancel" else {"failed"}, target)
        assert getattr(self.queue, f"{verb}_all")(queue=name) == moved

    @rule(name=queue_names)
    def pause_or_resume(self, name):
        (self.queue.resume if name in self.paused else self.queue.pause)(name)
        self.paused ^= {name}

    @invariant()
    def the_queue_is_as_the_model_says(self):
        assert self.expected == {
            job.id: Expected(
                *job.args, job.queue, job.priority, job.state, job.attempts, len(job.failures)
            )
            for job in self.queue.jobs(limit=1000)
        }
        assert census(self.queue) == Counter(job.state for job in self.expected.values())
        assert {one.name for one in self.queue.queues() if one.paused} == self.paused


def test_any_history_of_operations_ends_as_the_model_says(queue, engine):
    runs = []

    @queue.job(name="behave", retry=Retry(ATTEMPTS, backoff=0), discard_on=KeyError)
    def behave(behaviour):
        runs.append(current_job().id)
        if behaviour == "gives up":
            raise KeyError
        if behaviour == "fails" or (behaviour == "flaky" and current_job().attempt == 1):
            raise ValueError

    run_state_machine_as_test(
        lambda: Machine(queue, engine, runs),
        settings=settings(max_examples=10, stateful_step_count=30),
    )
