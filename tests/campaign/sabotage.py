"""A build with a fault in each package, to show that the checker finds them."""

import random
from contextlib import contextmanager

from firm_audit.model.keyring import Keyring
from firm_cache import Cache
from firm_channel import Subscription
from firm_queue import Queue, RunningJob
from firm_queue.definition import JobDefinition
from firm_queue.running.attempt import Attempts


def replace(owner, name):
    def decorate(broken):
        sound = getattr(owner, name)
        setattr(owner, name, lambda *args, **kwargs: broken(sound, *args, **kwargs))

    return decorate


def break_the_build():
    @replace(Attempts, "run")
    def skips_a_job_and_repeats_another(run, attempts, claim):
        chance = random.random()
        if claim.name == "plain" and chance < 0.02:
            return attempts._end(claim, None, None)
        if claim.name == "plain" and chance < 0.04:
            run(attempts, claim)
        return run(attempts, claim)

    @replace(JobDefinition, "rules_for")
    def forgets_limits(rules_for, definition, arguments):
        return []

    @replace(Queue, "enqueue_many")
    def leaves_the_callers_transaction(enqueue_many, queue, jobs, conn=None):
        return enqueue_many(queue, jobs)

    @replace(RunningJob, "transaction")
    @contextmanager
    def loses_a_jobs_writes(transaction, job):
        with transaction(job) as conn, conn.begin_nested() as savepoint:
            yield conn
            savepoint.rollback()

    @replace(Subscription, "get")
    def drops_a_message(get, subscription):
        return (
            get(subscription) if random.random() > 0.1 else get(subscription) and get(subscription)
        )

    @replace(Cache, "invalidate")
    def never_invalidates(invalidate, cache, *tags, conn):
        pass

    @replace(Keyring, "sign")
    def signs_something_else(sign, keyring, content):
        return sign(keyring, content + b"?" * (random.random() < 0.1))
